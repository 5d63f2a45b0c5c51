"""How kernels see a part: as a pointer to a header of 8-byte words.

A number takes one word, a child part one (its header's address), and an array its address and
then its shape. So a part costs one register to pass, however much it holds.
"""

from functools import cache, partial
from typing import Any, NamedTuple

from numba.core import types
from numba.core.datamodel import models
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, register_model, unbox

from feint.compiled.arrays import WORD, array_at
from feint.compiled.fields import ArrayKind
from feint.compiled.linking import call_signature, emit_call

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


class Field(NamedTuple):
    word: int
    kind: Any  # int, float, bool, an ArrayKind, or a class of parts
    scratch: bool


class PartType(types.Type):  # type: ignore[misc]
    """A class of parts with the types of its children, so each recipe compiles to its own code."""

    def __init__(self, owner: Any, children: dict[str, "PartType"]) -> None:
        self.owner, self.children = owner, children
        super().__init__(f"{owner.__name__}[{','.join(map(str, children.values()))}]")

    def field_type(self, name: str) -> Any:
        kind = self.owner.fields[name].kind
        if isinstance(kind, ArrayKind):
            return types.Array(getattr(types, kind.dtype), kind.dimensions, "C")
        return _NUMBERS.get(kind) or self.children[name]


@cache
def part_type(owner: Any, children: tuple[tuple[str, PartType], ...]) -> PartType:
    return PartType(owner, dict(children))


@register_model(PartType)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, part: PartType) -> None:
        super().__init__(manager, part, WORD.as_pointer())


@unbox(PartType)  # type: ignore[untyped-decorator]
def _unbox(part: PartType, value: Any, c: Any) -> Any:
    """As a size, since CPython converts a large `long long` byte by byte."""
    address = c.pyapi.number_as_ssize_t(value)
    return NativeValue(c.builder.inttoptr(address, WORD.as_pointer()), c.pyapi.c_api_error())


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        if name in part.owner.fields:
            return part.field_type(name)
        function = getattr(getattr(part.owner, name, None), "__wrapped__", None)
        return function and types.BoundFunction(_method(function), part)


@cache
def _method(function: Any) -> Any:
    class Call(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            signature = call_signature(function, (self.this, *arguments))
            method = signature.replace(args=signature.args[1:], recvr=self.this)
            return None if keywords else method

    lower_builtin(function, types.VarArg(types.Any))(partial(emit_call, function))
    return Call


def _word(builder: Any, header: Any, index: int, kind: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(header, [WORD(index)]), kind.as_pointer())


def _fixed(builder: Any, word: Any) -> Any:
    """Load a word that only Python changes, so that no store makes the kernel read it again."""
    value = builder.load(word)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(PartType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, part: PartType, header: Any, name: str) -> Any:
    kind, index = part.field_type(name), part.owner.fields[name].word
    if isinstance(kind, PartType):
        return _fixed(builder, _word(builder, header, index, WORD.as_pointer()))
    if not isinstance(kind, types.Array):
        word = _word(builder, header, index, context.get_data_type(kind))
        return context.unpack_value(builder, kind, word)
    element = context.get_data_type(kind.dtype)
    shape = [_fixed(builder, _word(builder, header, index + 1 + axis)) for axis in range(kind.ndim)]
    data = _fixed(builder, _word(builder, header, index, element.as_pointer()))
    return array_at(context, builder, kind, data, shape)


@lower_setattr_generic(PartType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (part, given), (header, value) = signature.args, values
    kind = _NUMBERS[part.owner.fields[name].kind]
    word = _word(builder, header, part.owner.fields[name].word, context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, value, given, kind), word)
