"""Eight numbers at a time. The order of every sum is fixed, so results are exactly repeatable.

Lanes add, subtract, multiply and divide with the usual operators. `load` and `store` touch eight
elements of a contiguous row with no check, so rows are `padded`.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.typing import templates
from numba.extending import lower_builtin, register_model

from feint.compiled.arrays import member
from feint.compiled.kernels import kernel, primitive

LANES = 8
_INDEX = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"lanes[{element}]")


@register_model(LanesType)
class _Vector(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = signature.args[0]
    data = member(context, builder, row, values[0], "data")
    vector = context.get_value_type(LanesType(row.dtype))
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


def _shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        lanes, lanes, ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    )


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=4)
    return context.get_dummy_value()


def _emit_broadcast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    empty = context.get_value_type(signature.return_type)(None)
    return _shuffle(builder, builder.insert_element(empty, values[0], _INDEX(0)), [0] * LANES)


def _emit_total(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = values[0]
    for half in (4, 2, 1):
        low, high = list(range(half)), list(range(half, 2 * half))
        lanes = builder.fadd(_shuffle(builder, lanes, low), _shuffle(builder, lanes, high))
    return builder.extract_element(lanes, _INDEX(0))


def _emit_is_below(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    one, zero = (values[0].type([number] * LANES) for number in (1.0, 0.0))
    return builder.select(builder.fcmp_ordered("<", *values), one, zero)


def _instruction(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0].type
        shape = ir.FunctionType(vector, [vector] * len(values))
        full_name = f"llvm.{name}.v{LANES}f{signature.return_type.element.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, shape, full_name), values
        )

    return emit


def _same(*lanes: Any) -> Any:
    return lanes[0](*lanes) if isinstance(lanes[0], LanesType) and len(set(lanes)) == 1 else None


@primitive(lambda row, start: LanesType(row.dtype)(row, types.int64), _emit_load)
def load(row: Any, start: int) -> Any:
    return row[np.arange(start, start + LANES)]


@primitive(
    lambda row, start, lanes: types.none(row, types.int64, LanesType(row.dtype)), _emit_store
)
def store(row: Any, start: int, lanes: Any) -> None:
    row[np.arange(start, start + LANES)] = lanes


@primitive(lambda number, like: LanesType(like.dtype)(like.dtype, like), _emit_broadcast)
def broadcast(number: Any, like: Any) -> Any:
    """`number` in every lane, at the precision of the array `like`."""
    return np.full(LANES, number, like.dtype)


@primitive(lambda lanes: lanes.element(lanes), _emit_total)
def total(lanes: Any) -> Any:
    return lanes.sum()


@primitive(_same, _instruction("fmuladd"))
def multiply_add(left: Any, right: Any, addend: Any) -> Any:
    return left * right + addend


@primitive(_same, _instruction("maxnum"))
def larger(left: Any, right: Any) -> Any:
    return np.fmax(left, right)


@primitive(_same, _emit_is_below)
def is_below(left: Any, right: Any) -> Any:
    """1 where `left < right`, and 0 elsewhere."""
    return (left < right).astype(left.dtype)


@primitive(_same, _instruction("sqrt"))
def root(lanes: Any) -> Any:
    return np.sqrt(lanes)


def _define_operator(operation: Any, instruction: str) -> None:
    class Operation(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return _same(*arguments)

    templates.infer_global(operation)(Operation)
    lower_builtin(operation, LanesType, LanesType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@primitive(
    lambda size: types.int64(types.int64),
    lambda context, builder, signature, values: builder.and_(
        builder.add(values[0], values[0].type(LANES - 1)), values[0].type(-LANES)
    ),
)
def padded(size: int) -> int:
    """`size`, rounded up to whole lanes."""
    return (size + LANES - 1) & -LANES


@kernel
def dot(left: Any, right: Any, size: int) -> Any:
    """The dot product of the first `padded(size)` elements."""
    sums = broadcast(0.0, left)
    for i in range(0, size, LANES):
        sums = multiply_add(load(left, i), load(right, i), sums)
    return total(sums)


@kernel
def add_scaled(target: Any, source: Any, factor: Any, size: int) -> None:
    """`target += factor * source` on the first `padded(size)` elements."""
    factors = broadcast(factor, target)
    for i in range(0, size, LANES):
        store(target, i, multiply_add(factors, load(source, i), load(target, i)))


@kernel
def clear(target: Any, size: int) -> None:
    """Zero the first `padded(size)` elements."""
    zeros = broadcast(0.0, target)
    for i in range(0, size, LANES):
        store(target, i, zeros)
