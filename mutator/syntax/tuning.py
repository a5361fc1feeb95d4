"""A kernel's autotune decorator and the configs in it."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from triton_mutate.mutator.syntax.function import CallSite, Function, children
from triton_mutate.mutator.syntax.source import Source


@dataclass(frozen=True)
class Tuner:
    kernel: Function
    decorator: cst.Decorator
    call: CallSite

    @property
    def nodes(self) -> list[cst.CSTNode]:
        """All of the `configs` argument, and of the module's lists and functions that it names."""
        found: dict[cst.CSTNode, None] = {}
        pending: list[cst.CSTNode] = [*filter(None, [self.call.value("configs", 0)])]
        while pending:
            if (node := pending.pop()) not in found:
                found[node] = None
                named = self.kernel.source.globals.get(node.value) if isinstance(node, cst.Name) else None
                pending += [named] if named else reversed(list(children(node)))
        return list(found)

    @property
    def configs(self) -> list[CallSite]:
        resolve = self.kernel.source.resolve
        return [
            CallSite(node, "triton.Config")
            for node in self.nodes
            if isinstance(node, cst.Call) and resolve(node.func).endswith("Config")
        ]

    @property
    def settings(self) -> dict[str, list[cst.BaseExpression]]:
        """The expressions that the configs give each of the kernel's constants."""
        found: dict[str, list[cst.BaseExpression]] = {}
        for config in self.configs:
            for entry in getattr(config.value("kwargs", 0), "elements", ()):
                if isinstance(entry, cst.DictElement) and isinstance(entry.key, cst.SimpleString):
                    found.setdefault(entry.key.raw_value, []).append(entry.value)
        return found


def tuners(source: Source) -> Iterator[Tuner]:
    """Triton's autotuner, or a library's wrapper of it, which takes `configs` too."""
    for kernel in source.kernels:
        for decorator in kernel.node.decorators:
            if isinstance(decorator.decorator, cst.Call):
                call = CallSite(decorator.decorator, source.resolve(decorator.decorator.func))
                if call.name.endswith("autotune") or call.argument("configs"):
                    yield Tuner(kernel, decorator, call)
