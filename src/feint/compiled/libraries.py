"""The LLVM side of compiling: callees stay as they were emitted until an entry point needs them."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen

# LLVM simplifies a function again in each caller that takes it in, which for a long one costs
# more in compiling than a call ever will in running.
_MOST_INSTRUCTIONS_INLINED = 500


class Callee(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into an entry point, and is optimised once, there."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if (
                sum(len(block.instructions) for block in function.blocks)
                > _MOST_INSTRUCTIONS_INLINED
            ):
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class Program(Callee):
    """An entry point with all its callees, which are made private so that they can be inlined."""

    def finalize(self) -> None:
        module, needed = self._final_module, _needed_by(self, {})
        public = {function.name for function in module.functions if not function.is_declaration}
        _linked([module, *(one._final_module.clone() for one in needed if isinstance(one, Callee))])
        for library in needed:
            if not isinstance(library, Callee):  # One of numba's own functions.
                module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in public:
                function.linkage = llvm.Linkage.internal
        self._optimize_final_module()
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """The cache keeps this beside the machine code, and each start parses it. Nothing links
        to an entry point, so the names of its functions are enough."""
        names = ir.Module()
        for function in self.get_defined_functions():
            stub = ir.Function(names, ir.FunctionType(ir.VoidType(), []), function.name)
            ir.IRBuilder(stub.append_basic_block()).ret_void()
        return llvm.parse_assembly(str(names))

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _needed_by(caller: Callee, found: dict[Any, None]) -> dict[Any, None]:
    for library in caller._linking_libraries:
        if library not in found:
            found[library] = None
            if isinstance(library, Callee):
                _needed_by(library, found)
    return found


def _linked(modules: list[Any]) -> Any:
    """The first module with the rest linked in. By halves, since each link scans all its target."""
    if half := len(modules) // 2:
        _linked(modules[:half]).link_in(_linked(modules[half:]))
    return modules[0]
