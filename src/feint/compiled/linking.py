"""Compile a kernel for its callers: other kernels, or Python. Numba's options are set here alone.

Kernels run without numba's runtime. They cannot allocate, and in return count no references.
`fastmath` is off, so a kernel gives the same bits wherever it is inlined.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import compiler, registry, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager

from feint.collector import no_collections
from feint.compiled.cache import KernelCache
from feint.compiled.libraries import Callee, Program
from feint.compiled.lowering import KernelLowering

JIT = not numba.config.DISABLE_JIT


# Numba's passes without those for closures, array expressions, `with` and its own inlining.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    KernelLowering,
    typed_passes.NoPythonBackend,
)


class _Typing:
    """Numba's typing context, which here tries the templates only once for each kind of call."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = (function, tuple(arguments), tuple(dict(keywords).items()))
        if call not in self._signatures:
            self._signatures[call] = self._context.resolve_function_type(
                function, arguments, keywords
            )
        return self._signatures[call]


_TYPING = _Typing(registry.cpu_target.typing_context)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _TYPING
        manager = PassManager("nopython")
        for one in _PASSES:
            manager.add_pass(one)
        manager.finalize()
        return [manager]


class _EntryCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = Program(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with no_collections():
            return super().compile_extra(function)


@cache
def _callee(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"
    flags.boundscheck = bool(numba.config.BOUNDSCHECK)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    target = registry.cpu_target
    library = Callee(target.target_context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        target.typing_context,
        target.target_context,
        function,
        arguments,
        None,
        flags,
        {},
        library,
        _Compiler,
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
