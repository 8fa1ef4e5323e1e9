"""Finding the jobs that ask for the same thing."""

import numpy as np

from queuewright.jit import ONE, kernel, unsigned
from queuewright.records import Indices, Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def group(columns: list[Ints], rows: int) -> tuple[Indices, Indices]:
    """Number the distinct rows as they first appear. Return each row's number, and each number's
    first row. Polars takes several times as long, which would be felt in a replay."""
    number, first_row, count = np.zeros(rows, np.uint32), np.zeros(rows, np.uint32), min(rows, 1)
    for column in columns:
        column = column.view()
        column.flags.writeable = False  # to Numba a writable array is another type
        table = np.zeros(2 << rows.bit_length(), np.uint32)
        count = _split(number, column, table, first_row, np.empty_like(number))
    return number, first_row[:count]


@kernel
def _split(number: Indices, column: Ints, table: Indices, first_row: Indices, was: Indices) -> int:
    """Split the groups by one more column. `table` is open-addressed, and counts from 1."""
    count, mask = 0, unsigned(len(table) - 1)
    for row in range(len(number)):
        at = (unsigned(column[row]) * _GOLDEN + unsigned(number[row])) * _GOLDEN >> unsigned(32)
        while True:
            at &= mask
            if table[at] == 0:
                first_row[count], was[count] = row, number[row]
                count += 1
                table[at] = count
            found = unsigned(table[at] - 1)
            if was[found] == number[row] and column[first_row[found]] == column[row]:
                break
            at += ONE
        number[row] = found
    return count
