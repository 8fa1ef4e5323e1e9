"""NumPy record types, declared as classes so that mypy checks the fields that kernels use.

A kernel reads `line.job`. Python, which holds the plain NumPy objects, reads `line["job"]`.
"""

from inspect import get_annotations
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

I64 = Annotated[int, "i8"]
U32 = Annotated[int, "u4"]
U8 = Annotated[int, "u1"]
F64 = Annotated[float, "f8"]
Flag = Annotated[bool, "?"]

Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]


class Record:
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        fields = [(name, hint.__metadata__[0]) for name, hint in get_annotations(cls).items()]
        cls.dtype = np.dtype(fields, align=True)

    if TYPE_CHECKING:

        def __getitem__(self, field: str) -> Any: ...
        def __setitem__(self, field: str, value: Any) -> None: ...


_R = TypeVar("_R", bound=Record)


class Table(Protocol[_R]):
    """An array of records."""

    @overload
    def __getitem__(self, key: int) -> _R: ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any]) -> "Table[_R]": ...
    def __setitem__(self, key: int | str | slice, value: Any) -> None: ...
    def __len__(self) -> int: ...


def zeros(kind: type[_R], count: int) -> Table[_R]:
    return cast(Table[_R], np.zeros(count, kind.dtype))


def empty(kind: type[_R], count: int) -> Table[_R]:
    """For tables sized for the worst case: pages that are never used cost nothing."""
    return cast(Table[_R], np.empty(count, kind.dtype))


def joined(*tables: Table[_R]) -> Table[_R]:
    first = cast(NDArray[Any], tables[0])  # without its dtype, NumPy would drop the padding
    return cast(Table[_R], np.concatenate(cast(Any, tables), dtype=first.dtype))
