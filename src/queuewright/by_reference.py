"""Passing a large named tuple by its address.

Numba passes a tuple as all its words, and a replay's state has hundreds. Each function would
then be mostly code to hand them on, which doubles the time to compile. Once all is inlined, the
address is optimised away.
"""

from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    overload,
    register_model,
)

_T = TypeVar("_T")


def by_reference(state: _T) -> _T:
    """The same fields, for use until the calling kernel returns."""
    return state


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        field = kind.target[kind.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, address, 0, index)
    return field if isinstance(kind.target[index], types.BaseNamedTuple) else builder.load(field)


@intrinsic  # type: ignore[untyped-decorator]
def _address(typing: Any, state: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(state)(state), lower


@overload(by_reference, inline="always")  # type: ignore[untyped-decorator]
def _by_reference(state: Any) -> Any:
    def in_the_callers_frame(state: Any) -> Any:
        return _address(state)

    return in_the_callers_frame


class CalleeCompiler(Compiler):  # type: ignore[misc]
    """Leaves a function that takes a reference to be optimised as part of its kernel.

    Alone, it would have to assume that every store may change the tuple. Its loops would not
    become vector code, and would be unrolled so that later they no longer could.
    """

    def compile_extra(self, function: Any) -> Any:
        if any(isinstance(argument, _Reference) for argument in self.state.args):
            self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass
