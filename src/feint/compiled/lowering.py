"""Shorter instructions for what kernels do most: index arrays and loop over ranges.

Numba passes each array and iterator through the stack, which more than doubles the code that LLVM
must read and then remove. Anything that is not handled here is left to numba.
"""

import operator
from typing import Any

from numba.core import cgutils, lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass

from feint.compiled.arrays import WORD, array_at, locate, member, record

_NUMBERS = types.real_domain | types.integer_domain


class _Lower(lowering.Lower):  # type: ignore[misc]
    def delvar(self, name: str) -> None:
        """Kernels count no references."""

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]] | None:
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        several = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if several else [index_kind]
        if self.context.enable_boundscheck or not (
            isinstance(kind, types.Array)
            and kind.layout == "C"
            and kinds
            and all(isinstance(one, types.Integer) for one in kinds)
        ):
            return None
        context, builder, value = self.context, self.builder, self.loadvar(index.name)
        values = cgutils.unpack_tuple(builder, value, len(kinds)) if several else [value]
        indices = [
            (context.cast(builder, value, one, types.int64), one.signed)
            for value, one in zip(values, kinds, strict=True)
        ]
        return locate(context, builder, kind, self.loadvar(array.name), indices)

    def lower_getitem(self, wanted: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if not (found := self._locate(array, index)):
            return super().lower_getitem(wanted, expr, array, index, signature)
        context, builder, kind = self.context, self.builder, signature.return_type
        address, shape = found
        if shape:
            value = array_at(context, builder, kind, address, shape)
        else:
            value = context.unpack_value(builder, kind, address)
        return context.cast(builder, value, kind, wanted)

    def lower_setitem(self, array: Any, index: Any, given: Any, signature: Any) -> Any:
        found = self._locate(array, index)
        if not found or found[1]:
            return super().lower_setitem(array, index, given, signature)
        context, builder, kind = self.context, self.builder, signature.args[0].dtype
        value = self._cast_var(given, kind)
        return context.pack_value(builder, kind, value, found[0])

    def lower_binop(self, wanted: Any, expr: Any, operation: Any) -> Any:
        """Numba first looks for a special case for constants, which only powers have."""
        signature, context = self.fndesc.calltypes[expr], self.context
        if operation is operator.pow or not _NUMBERS.issuperset(signature.args):
            return super().lower_binop(wanted, expr, operation)
        values = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        result = context.get_function(operation, signature)(self.builder, values)
        return context.cast(self.builder, result, signature.return_type, wanted)

    def lower_expr(self, wanted: Any, expr: Any) -> Any:
        if expr.op in ("getiter", "iternext", "pair_first", "pair_second"):
            kind, value = self.typeof(expr.value.name), self.loadvar(expr.value.name)
            if isinstance(kind, types.Pair):
                return self.builder.extract_value(value, int(expr.op == "pair_second"))
            if kind == types.range_state64_type:
                return self._start_range(kind, value)
            if kind == types.range_iter64_type and expr.op == "iternext":
                return self._next_in_range(kind, value, wanted)
        return super().lower_expr(wanted, expr)

    def _start_range(self, kind: Any, bounds: Any) -> Any:
        """As everywhere in kernels, nothing is checked: the step must not be 0."""
        builder = self.builder
        start, stop, step = cgutils.unpack_tuple(builder, bounds, 3)
        sign = builder.select(builder.icmp_signed("<", step, WORD(0)), WORD(-1), WORD(1))
        span = builder.add(builder.sub(stop, start), builder.sub(step, sign))
        following = cgutils.alloca_once_value(builder, start)
        left = cgutils.alloca_once_value(builder, builder.sdiv(span, step))
        return record(
            self.context, builder, kind.iterator_type, iter=following, step=step, count=left
        )

    def _next_in_range(self, kind: Any, iterator: Any, pair: Any) -> Any:
        context, builder = self.context, self.builder
        following, step, left = (
            member(context, builder, kind, iterator, name) for name in ("iter", "step", "count")
        )
        value, count = builder.load(following), builder.load(left)
        builder.store(builder.add(value, step, flags=["nsw"]), following)
        builder.store(builder.sub(count, WORD(1), flags=["nsw"]), left)
        valid = builder.icmp_signed(">", count, WORD(0))
        return record(context, builder, pair, first=value, second=valid)


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "feint_lowering"
    lowering_class = _Lower
