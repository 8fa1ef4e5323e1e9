"""A check for settings, whose numbers reach compiled code that checks nothing."""

from collections.abc import Mapping
from typing import ClassVar

from queuewright.errors import InputError

MAX_SETTING = 10**15


class Bounded:
    """A dataclass whose numbers all lie between 0 and `MAX_SETTING`."""

    POSITIVE: ClassVar[tuple[str, ...]] = ()
    """The fields that are at least 1."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = int(name in self.POSITIVE)
            for number in value.values() if isinstance(value, Mapping) else [value]:
                if isinstance(number, int | float) and not least <= number <= MAX_SETTING:
                    raise InputError(f"{name} must be from {least} to {MAX_SETTING:.0e}: {number}.")
