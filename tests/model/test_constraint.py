import numpy as np
import pytest

from queuewright.model.constraint import features_required, satisfying

NODES = ["a", "b", "ac", "bc", ""]


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("a", "a ac"),
        ("a&c", "ac"),
        ("a,c", "ac"),
        ("a|b", "a b ac bc"),
        ("a|b&c", "ac bc"),
        ("c&(a|b)", "ac bc"),
        ("a|(b&c)", "a ac bc"),
        ("[a|b]", "a b ac bc"),
        ("c&[a|b]", "ac bc"),
        ("[a*2&b*4]", "a b ac bc"),
        ("d", ""),
        ("a)", "a ac"),
    ],
)
def test_a_constraint_picks_nodes(constraint, expected):
    picked = satisfying(constraint, lambda f: np.array([f in set(node) for node in NODES]))
    assert np.array(NODES)[picked].tolist() == expected.split()


def test_only_a_plain_conjunction_says_which_features_a_node_has():
    assert features_required("ib&(fast&new)") == {"ib", "fast", "new"}
    assert features_required("a|b") == features_required("a*2") == set()
