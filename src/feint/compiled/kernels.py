"""`@kernel`, for functions and methods that run compiled, and `@primitive`, for instructions."""

from collections.abc import Callable
from functools import partial, wraps
from types import MethodType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.core.typing import templates
from numba.extending import NativeValue, box, lower_builtin, register_model, unbox

from feint.compiled.linking import JIT, call_signature, emit_call, entry_point

Function = TypeVar("Function", bound=Callable[..., Any])


class ObjectType(types.Type):  # type: ignore[misc]
    """Any Python object, passed as its address. See `feint.compiled.objects`."""


@register_model(ObjectType)
class _Address(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: ObjectType) -> None:
        super().__init__(manager, kind, ir.IntType(64))


unbox(ObjectType)(lambda kind, value, c: NativeValue(c.builder.ptrtoint(value, ir.IntType(64))))
box(ObjectType)(lambda kind, value, c: c.builder.inttoptr(value, c.pyapi.pyobj))
OBJECT = ObjectType("object")

_TYPES: dict[Any, Any] = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    np.int64: types.int64,
    np.float64: types.float64,
    bytes: OBJECT,
    object: OBJECT,
}


def _type_of(value: Any) -> Any:
    """As `numba.typeof`, but quick, and None for a part that is plain Python."""
    if type(value) is tuple and value:
        return types.BaseTuple.from_types(list(map(_type_of, value)))
    if type(value) is not np.ndarray:
        return _TYPES.get(type(value)) or getattr(value, "compiled_type", 0) or _slow_type(value)
    flags = value.flags
    layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
    kind = (value.dtype, value.ndim, layout, not flags.writeable)
    if kind not in _TYPES:  # `numba.typeof` would take 20 ms to import masked arrays.
        _TYPES[kind] = types.Array(numba.from_dtype(value.dtype), *kind[1:])
    return _TYPES[kind]


def _slow_type(value: Any) -> Any:
    return None if hasattr(value, "compiled_type") else numba.typeof(value)


def register(key: Any, signature_of: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `key`, given how to type a call and how to emit one."""

    class Call(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else signature_of(arguments)

    Call.key = key
    templates.infer_global(key, types.Function(Call))
    lower_builtin(key, types.VarArg(types.Any))(emit)


def kernel(function: Function) -> Function:
    """Compile a function or a part's method on first use, for Python and other kernels alike.

    Arguments are numbers, arrays and parts, passed by position. It returns numbers or nothing, and
    cannot allocate. Given a part that is plain Python, it runs as plain Python.
    """

    # By the types' addresses, since numba hashes and compares its types in Python.
    known: dict[tuple[int, ...], tuple[Callable[..., Any], list[Any]]] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not JIT or (arguments and getattr(arguments[0], "compiled_type", 0) is None):
            return function(*arguments)
        kinds = [_TYPES.get(type(one)) or _type_of(one) for one in arguments]
        if (key := (*map(id, kinds),)) not in known:
            plain = None in kinds
            run = function if plain else entry_point(function, tuple(kinds), release_gil=True)
            known[key] = run, kinds  # Kept, so that no other type takes an address.
        return known[key][0](*arguments)

    register(call, partial(call_signature, function), partial(emit_call, function))
    return cast(Function, call)


def bind(method: Any, *examples: Any) -> Callable[..., Any]:
    """A part's kernel, at the least cost per call, for arguments typed exactly as `examples`."""
    part, function = method.__self__, method.__wrapped__
    if not JIT or part.compiled_type is None:
        return partial(function, part)
    arguments = (part.compiled_type, *map(_type_of, examples))
    return MethodType(entry_point(function, arguments, release_gil=False), part.__index__())


def primitive(
    signature_of: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Pair a Python function with the instructions that stand for it in kernels."""

    def decorate(function: Function) -> Function:
        register(function, lambda arguments: signature_of(*arguments), emit)
        return function

    return decorate
