import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from queuewright.engine.grouping import group

value = st.sampled_from([0, 1, -1, 2**32, 2**62]) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(value, value, value), min_size=1, max_size=200))
def test_rows_are_numbered_as_a_dict_would(rows):
    numbers = {}
    expected = [numbers.setdefault(row, len(numbers)) for row in rows]
    number, first = group([np.array(column) for column in zip(*rows, strict=True)], len(rows))
    assert number.tolist() == expected
    assert first.tolist() == [rows.index(row) for row in numbers]
