"""Python's own objects inside kernels, through CPython's stable C interface.

An object is known by its address. Nothing here counts references for you, and a kernel that uses
these must be called through `bind`, which keeps the interpreter's lock.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from feint.compiled.arrays import WORD, array_at, member
from feint.compiled.fields import Floats, Ints
from feint.compiled.kernels import OBJECT, kernel, primitive

HEADER = object.__basicsize__  # Every object starts with this many bytes, the last 8 its type.
_KINDS: dict[str, tuple[Any, Any]] = {
    "word": (types.int64, ctypes.c_int64),
    "int": (types.int32, ctypes.c_int32),
    "double": (types.float64, ctypes.c_double),
    "void": (types.none, None),
}


def _call(builder: Any, name: str, result: Any, values: Any) -> Any:
    # Numba declares some of these too, with pointers, and two declarations cannot differ.
    pointer = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(ir.VoidType(), []), name
    )
    shape = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.bitcast(pointer, shape.as_pointer()), values)


def _function(name: str, arguments: int, result: str = "word", failed: Any = 0) -> Any:
    """A C function of addresses and sizes. Run as Python, it gives `failed` for an error."""
    kind, c_kind = _KINDS[result]
    native = ctypes.PYFUNCTYPE(c_kind, *[ctypes.c_int64] * arguments)((name, ctypes.pythonapi))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if kind is not types.none:
            return _call(builder, name, context.get_value_type(kind), values)
        _call(builder, name, ir.VoidType(), values)
        return context.get_dummy_value()

    @primitive(lambda *given: kind(*[types.int64] * arguments), emit)
    def call(*words: int) -> Any:
        try:
            return native(*words)
        except (OverflowError, ValueError):
            return failed

    return call


copy_dict = _function("PyDict_Copy", 1)
next_in_dict = _function("PyDict_Next", 4, "int")
set_in_dict = _function("PyDict_SetItem", 3, "int")
copy_to_list = _function("PySequence_List", 1)
copy_array = _function("PyNumber_Positive", 1)
new_tuple = _function("PyTuple_New", 1)
tuple_item = _function("PyTuple_GetItem", 2)
give_to_tuple = _function("PyTuple_SetItem", 3, "int")
new_bytes = _function("PyBytes_FromStringAndSize", 2)
bytes_start = _function("PyBytes_AsString", 1)
list_item = _function("PyList_GetItem", 2)
give_to_list = _function("PyList_SetItem", 3, "int")
length_of = _function("PyObject_Size", 1)
text_of = _function("PyObject_Str", 1)
utf8_of = _function("PyUnicode_AsUTF8AndSize", 2)
float_value = _function("PyFloat_AsDouble", 1, "double")
int_value = _function("PyLong_AsDouble", 1, "double", failed=np.nan)
retain = _function("Py_IncRef", 1, "void")
release = _function("Py_DecRef", 1, "void")
error_raised = _function("PyErr_Occurred", 0)
clear_error = _function("PyErr_Clear", 0, "void")


def _unchanged(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


def _emit_start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = member(context, builder, signature.args[0], values[0], "data")
    return builder.ptrtoint(data, WORD)


def _emit_word(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.inttoptr(values[0], WORD.as_pointer()))


@primitive(lambda value: types.int64(OBJECT), _unchanged)
def address_of(value: object) -> int:
    return id(value)


@primitive(lambda address: OBJECT(types.int64), _unchanged)
def hand_over(address: int) -> Any:
    """The object, for a kernel to return. The caller's reference goes with it."""
    value = ctypes.cast(int(address), ctypes.py_object).value
    release(address)
    return value


@primitive(lambda array: types.int64(array), _emit_start)
def start_of(array: Any) -> int:
    return array.ctypes.data  # type: ignore[no-any-return]


@primitive(lambda address: types.int64(types.int64), _emit_word)
def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(int(address)).value


@kernel
def type_of(address: int) -> int:
    return word_at(address + HEADER - 8)


@kernel
def array_start(address: int) -> int:
    """Where the elements of a NumPy array are."""
    return word_at(address + HEADER)


@kernel
def vector_type(address: int) -> int:
    """The address of a NumPy array's dtype, or 0 unless it has one axis."""
    return word_at(address + HEADER + 40) if word_at(address + HEADER + 8) & 0xFF == 1 else 0


@kernel
def vector_stride(address: int) -> int:
    return word_at(word_at(address + HEADER + 24))


def _array(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    data = builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer())
    return array_at(context, builder, kind, data, [length])


def _memory(dtype: str) -> Callable[[int, int], Any]:
    kind = types.Array(getattr(types, dtype), 1, "C")

    @primitive(
        lambda address, length: kind(types.int64, types.int64),
        lambda context, builder, signature, values: _array(context, builder, kind, *values),
    )
    def view(address: int, length: int) -> Any:
        size = int(length) * np.dtype(dtype).itemsize
        return np.frombuffer(ctypes.string_at(int(address), size), dtype)

    return view


bytes_at, ints_at = _memory("uint8"), _memory("int64")
singles_at, floats_at = _memory("float32"), _memory("float64")


def _contents(element: Any) -> Any:
    kind = types.Array(element, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        length = builder.ashr(_call(builder, "PyBytes_Size", WORD, values), WORD(3))
        address = _call(builder, "PyBytes_AsString", WORD, values)
        return _array(context, builder, kind, address, length)

    return primitive(lambda data: kind(OBJECT), emit)


@_contents(types.float64)  # type: ignore[untyped-decorator]
def as_floats(data: bytes) -> Floats:
    return np.frombuffer(data, np.float64)


@_contents(types.int64)  # type: ignore[untyped-decorator]
def as_ints(data: bytes) -> Ints:
    return np.frombuffer(data, np.int64)


@primitive(
    lambda items, index: OBJECT(OBJECT, types.int64),
    lambda context, builder, signature, values: _call(builder, "PyTuple_GetItem", WORD, values),
)
def item_of(items: tuple[Any, ...], index: int) -> Any:
    return items[index]


def _emit_bytes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span = [_emit_start(context, builder, signature, values), builder.shl(values[1], WORD(3))]
    return _call(builder, "PyBytes_FromStringAndSize", WORD, span)


@primitive(lambda array, count: OBJECT(array, types.int64), _emit_bytes)
def as_bytes(array: Any, count: int) -> bytes:
    """A copy of the first `count` 8-byte elements, which the kernel must return."""
    return array[:count].tobytes()  # type: ignore[no-any-return]
