"""A source file: what its names refer to, and which of its functions are kernels or launch them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst
from libcst.helpers import get_full_name_for_node

from triton_mutate.mutator.syntax.function import CallSite, Function, Node, children
from triton_mutate.mutator.syntax.text import Text

_TRITON_LANGUAGE = re.compile(r"triton\.language\.(?:(?:core|standard|math|extra|cuda|libdevice)\.)*")
_JIT = ("triton.jit", "triton.runtime.jit", "triton.runtime.jit.jit", "triton.experimental.gluon.jit")
# Libraries wrap these and import them by their bare names. In a kernel they mean what Triton's do.
_OFTEN_WRAPPED = frozenset("exp exp2 log log2 sqrt rsqrt tanh program_id num_programs".split())


@dataclass(frozen=True)
class LaunchSite:
    """`kernel[grid](...)`, with the kernel's definition if it is in the same file."""

    call: CallSite
    grid: cst.BaseExpression
    host: Function
    kernel: Function | None

    @cached_property
    def arguments(self) -> dict[str, cst.Arg]:
        """The arguments by the names of their parameters, as far as those are known."""
        bound = {argument.keyword.value: argument for argument in self.call.node.args if argument.keyword}
        for name, argument in zip(self.kernel.parameters if self.kernel else (), self.call.node.args, strict=False):
            if argument.keyword or argument.star:
                break
            bound[name] = argument
        return bound

    @property
    def grid_sizes(self) -> list[cst.BaseExpression]:
        grid = self.host.definition(self.grid)
        grid = grid.body if isinstance(grid, cst.Lambda) else grid
        if isinstance(grid, cst.Name):  # a nested `def`
            nested = (function for function in self.host.find(cst.FunctionDef) if function.name.value == grid.value)
            returns = [
                node for function in nested for node in self.host.within(function) if isinstance(node, cst.Return)
            ]
            return _elements(returns[-1].value) if returns else []
        return _elements(grid)


def _elements(node: cst.CSTNode | None) -> list[cst.BaseExpression]:
    return [element.value for element in node.elements] if isinstance(node, cst.Tuple | cst.List) else []


class Source(Text):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self._names: dict[str, str] = {}
        self._jitted: set[str] = set()  # by a call, as in `kernel = triton.jit(kernel)`
        self.globals: dict[str, cst.CSTNode] = {}
        definitions = list(self._read(self.module))
        self.functions = [Function(self, node, self._is_kernel(node)) for node in definitions]
        self.kernels = [function for function in self.functions if function.is_kernel]

    def resolve(self, node: cst.CSTNode, in_kernel: bool = False) -> str:
        """The dotted name of an expression, with imports followed and `triton.language` as `tl`. Else ""."""
        if isinstance(node, cst.Name):
            name = self._names.get(node.value, node.value)
        elif isinstance(node, cst.Attribute) and (owner := self.resolve(node.value)):
            name = f"{owner}.{node.attr.value}"
        else:
            return ""
        name = _TRITON_LANGUAGE.sub("tl.", name.replace("tl.", "triton.language.", name.startswith("tl.")))
        last = name.rpartition(".")[2]
        imported = (get_full_name_for_node(node) or "").partition(".")[0] in self._names
        return f"tl.{last}" if in_kernel and imported and last in _OFTEN_WRAPPED else name

    @cached_property
    def tl(self) -> str:
        """How this file spells `triton.language`."""
        return next((name for name, meaning in self._names.items() if meaning == "triton.language"), "triton.language")

    @cached_property
    def launches(self) -> list[LaunchSite]:
        by_name = {kernel.name: kernel for kernel in self.kernels}
        launches = []
        for host in (function for function in self.functions if not function.is_kernel):
            for call in host.calls():
                target = call.node.func
                if isinstance(target, cst.Subscript) and isinstance(index := target.slice[0].slice, cst.Index):
                    inner = (
                        target.value.args[0].value
                        if isinstance(target.value, cst.Call) and target.value.args
                        else target.value
                    )
                    kernel = by_name.get(self.resolve(inner).rpartition(".")[2])
                    is_grid = isinstance(host.definition(index.value), cst.Tuple | cst.Lambda)
                    if kernel or is_grid:
                        launches.append(LaunchSite(call, index.value, host, kernel))
        return launches

    @cached_property
    def launchers(self) -> list[Function]:
        return list(dict.fromkeys(launch.host for launch in self.launches))

    @cached_property
    def hosts(self) -> list[Function]:
        """The launchers, the functions that call them, and the passes of autograd's functions."""
        others = [function for function in self.functions if not function.is_kernel]
        names = {launcher.name for launcher in self.launchers}
        return [
            function
            for function in others
            if function in self.launchers
            or next(iter(function.parameters), "") == "ctx"
            or any(call.name in names for call in function.calls())
        ]

    def is_imported(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.Name) and node.value in self._names

    def launches_of(self, kernel: Function) -> list[LaunchSite]:
        return [launch for launch in self.launches if launch.kernel is kernel]

    def calls(self, *names: str) -> Iterator[tuple[Function, CallSite]]:
        """The calls of these functions in all kernels."""
        return ((kernel, call) for kernel in self.kernels for call in kernel.calls(*names))

    def host_calls(self, *names: str) -> Iterator[tuple[Function, CallSite]]:
        return ((host, call) for host in self.launchers for call in host.calls(*names))

    def find(self, kind: type[Node]) -> Iterator[tuple[Function, Node]]:
        """The nodes of one kind in all kernels."""
        return ((kernel, node) for kernel in self.kernels for node in kernel.find(kind))

    def _is_kernel(self, node: cst.FunctionDef) -> bool:
        decorators = (
            line.decorator.func if isinstance(line.decorator, cst.Call) else line.decorator for line in node.decorators
        )
        return node.name.value in self._jitted or any(self.resolve(decorator) in _JIT for decorator in decorators)

    def _read(self, node: cst.CSTNode, in_function: bool = False) -> Iterator[cst.FunctionDef]:
        """Note imports and aliases, and yield the outermost functions and any decorated ones within them."""
        if isinstance(node, cst.Import | cst.ImportFrom):
            self._note_import(node)
        elif isinstance(node, cst.Assign):
            self._note_assignment(node, in_function)
        elif isinstance(node, cst.FunctionDef):
            if not in_function:
                self.globals[node.name.value] = node
            if not in_function or node.decorators:
                yield node
            yield from self._read(node.body, True)
        elif not isinstance(node, cst.BaseExpression | cst.BaseSmallStatement):
            for child in children(node):
                yield from self._read(child, in_function)

    def _note_import(self, node: cst.Import | cst.ImportFrom) -> None:
        prefix = (
            f"{get_full_name_for_node(node.module) if node.module else ''}." if isinstance(node, cst.ImportFrom) else ""
        )
        for alias in () if isinstance(node.names, cst.ImportStar) else node.names:
            if alias.evaluated_alias or prefix:
                self._names[alias.evaluated_alias or alias.evaluated_name] = prefix + alias.evaluated_name

    def _note_assignment(self, node: cst.Assign, in_function: bool) -> None:
        target, value = node.targets[0].target, node.value
        if not isinstance(target, cst.Name):
            return
        if isinstance(value, cst.Call) and value.args:
            applied = value.func.func if isinstance(value.func, cst.Call) else value.func
            if self.resolve(applied) in _JIT and isinstance(function := value.args[0].value, cst.Name):
                self._jitted.add(function.value)
                self._names[target.value] = function.value
        if not in_function:
            self.globals[target.value] = value
            if (meaning := self.resolve(value)).startswith(("tl.", "triton.")):
                self._names[target.value] = meaning
