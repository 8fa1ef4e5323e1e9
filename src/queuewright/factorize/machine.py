"""What kernels need and Numba lacks: rows as vectors, prefetching, and ordered loads and stores.

All of it is generic LLVM, which each processor's back end turns into its own instructions.
Each instruction takes its arguments' types, and gives its result's type and a writer of its code.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

CACHE_LINE_BYTES = 64
_ANY_ORDER = ("reassoc", "contract", "nsz")
_F32, _I32 = ir.FloatType(), ir.IntType(32)

_Typed = tuple[Any, Callable[..., Any]]


class _Vector(types.Type):  # type: ignore[misc]
    """A whole row of factors as one value, which stays in registers if there are enough."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_F32, vector.width))


def _instruction(define: Callable[..., _Typed]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def _address(context: Any, builder: Any, signature: Any, values: Any, of: Any) -> Any:
    """Of `values[0][values[1]]`, in a contiguous array."""
    table = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(table.data, [index]), of.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **flags)


@_instruction
def load(_: Any, rows: Any, index: Any) -> _Typed:
    vector = _Vector(rows.dtype.size // 4)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        return builder.load(_address(context, builder, signature, values, kind), align=4)

    return vector(rows, index), write


@_instruction
def store(_: Any, rows: Any, index: Any, vector: Any) -> _Typed:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, values[2].type)
        builder.store(values[2], address, align=4)

    return types.none(rows, index, vector), write


@_instruction
def dot(_: Any, x: Any, y: Any) -> _Typed:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        products = builder.fmul(*values, flags=_ANY_ORDER)
        add_up = f"llvm.vector.reduce.fadd.v{x.width}f32"
        return _call(builder, add_up, _F32, _F32(-0.0), products, fastmath=_ANY_ORDER)

    return types.float32(x, y), write


@_instruction
def add(_: Any, x: Any, y: Any) -> _Typed:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*values, flags=("contract",))

    return x(x, y), write


@_instruction
def times(_: Any, number: Any, x: Any) -> _Typed:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(values[1].type(ir.Undefined), values[0], _I32(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(_I32, x.width)(None))
        return builder.fmul(values[1], everywhere, flags=("contract",))

    return x(types.float32, x), write


@_instruction
def prefetch(_: Any, table: Any, index: Any) -> _Typed:
    """Start to fetch the whole of a record, for writing. No index can fault."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature, values, ir.IntType(8))
        for_writing, into_nearest_cache, of_data = _I32(1), _I32(3), _I32(1)
        for offset in range(0, table.dtype.size, CACHE_LINE_BYTES):
            hints = builder.gep(start, [_I32(offset)]), for_writing, into_nearest_cache, of_data
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), *hints)

    return types.none(table, index), write


@_instruction
def load_acquire(_: Any, counters: Any, index: Any) -> _Typed:
    """Whatever was written before this value was released can be seen from here on."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, ir.IntType(64))
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(counters, index), write


@_instruction
def store_release(_: Any, counters: Any, index: Any, count: Any) -> _Typed:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, ir.IntType(64))
        builder.store_atomic(values[2], address, "release", align=8)

    return types.none(counters, index, types.int64), write
