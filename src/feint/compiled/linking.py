"""Compile a kernel for its callers: other kernels, or Python. Numba's options are set here alone.

Kernels run without numba's runtime. They cannot allocate, and in return count no references.
`fastmath` is off, so a kernel gives the same bits wherever it is inlined.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import codegen, compiler, registry, types

from feint.compiled.cache import KernelCache

JIT = not numba.config.DISABLE_JIT


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout


class _Unoptimised(_Library):
    """Code that is only ever linked into an entry point, and is optimised once, there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(_Library):
    """An entry point with all its callees, which are made private so that they can be inlined."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _EntryCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


@cache
def _callee(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"
    flags.boundscheck = bool(numba.config.BOUNDSCHECK)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    target = registry.cpu_target
    library = _Unoptimised(target.target_context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        target.typing_context, target.target_context, function, arguments, None, flags, {}, library
    )


def call_signature(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return _callee(function, tuple(map(types.unliteral, arguments))).signature


def emit_call(
    function: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    callee = _callee(function, tuple(signature.args))
    context.add_linking_libs([callee.library])
    return context.call_internal(builder, callee.fndesc, callee.signature, values)


@cache
def entry_point(
    function: Callable[..., Any], arguments: tuple[Any, ...], *, release_gil: bool
) -> Callable[..., Any]:
    """`function`, callable from Python on exactly these types. Nothing checks them."""
    dispatcher = numba.njit(
        function,
        _nrt=False,
        error_model="numpy",
        nogil=release_gil,
        no_cfunc_wrapper=True,
        pipeline_class=_EntryCompiler,
    )
    dispatcher._cache = KernelCache(function, (*arguments, release_gil, numba.config.BOUNDSCHECK))
    _DISPATCHERS.append(dispatcher)
    compiled: Callable[..., Any] = dispatcher.compile(arguments)
    return compiled


_DISPATCHERS: list[Any] = []  # A collected dispatcher would take its code with it.
