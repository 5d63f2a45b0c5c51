"""Instructions for C-ordered arrays, which stay in registers from first to last."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

WORD = ir.IntType(64)


def member(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """An array's `data` or `shape`."""
    return context.data_model_manager[kind].get(builder, array, name)


def record(context: Any, builder: Any, kind: Any, **members: Any) -> Any:
    """A value of one of numba's structures. Members that are not given are zero."""
    model = context.data_model_manager[kind]
    value = model.get_value_type()(None)
    for name, given in members.items():
        value = model.set(builder, value, given, name)
    return value


def array_at(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """An array over memory that Python owns."""
    item_size = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides, count = [item_size], shape[-1]
    for axis in reversed(range(1, len(shape))):
        strides.insert(0, builder.mul(strides[0], shape[axis]))
        count = builder.mul(count, shape[axis - 1], flags=["nsw"])
    lengths, steps = cgutils.pack_array(builder, shape), cgutils.pack_array(builder, strides)
    members = {"nitems": count, "itemsize": item_size, "shape": lengths, "strides": steps}
    return record(context, builder, kind, data=data, **members)


def locate(
    context: Any, builder: Any, kind: Any, array: Any, indices: list[tuple[Any, bool]]
) -> tuple[Any, list[Any]]:
    """The address at the leading `indices`, and the shape that is left.

    Each index comes with whether it is signed, and so may count from the end.
    """
    shape = cgutils.unpack_tuple(builder, member(context, builder, kind, array, "shape"))
    offset = None
    for axis, length in enumerate(shape):
        offset = offset and builder.mul(offset, length, flags=["nsw"])
        if axis < len(indices):
            index, signed = indices[axis]
            if signed:
                negative = builder.icmp_signed("<", index, WORD(0))
                index = builder.select(negative, builder.add(index, length), index)
            offset = builder.add(offset, index, flags=["nsw"]) if offset else index
    data = member(context, builder, kind, array, "data")
    return builder.gep(data, [offset], inbounds=True), shape[len(indices) :]
