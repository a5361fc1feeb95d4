"""A kernel's autotune decorator and the configs in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from triton_mutate.mutator.syntax.function import CallSite, Function, children
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit, apply_edits

_BUCKET = re.compile(r"(triton\.cdiv\()?\w+( //|,)[\d *()]+")  # a size over a constant, which cannot raise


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


def changes_only_a_key(source: Source, edits: Sequence[Edit]) -> bool:
    """Whether a launcher's edit is to a count that no kernel reads, and that only tells the autotuner when to tune."""
    for host in source.launchers:
        for name, found in host.assignments.items():
            statement, value = found[0]
            start, end = source.span(value)
            if (
                len(found) == 1
                and isinstance(statement, cst.Assign)
                and start <= edits[0].start <= edits[-1].end <= end
            ):
                moved = (Edit(edit.start - start, edit.end - start, edit.text) for edit in edits)
                passed = [
                    argument.value
                    for launch in source.launches
                    for parameter, argument in launch.arguments.items()
                    if launch.kernel and _is_only_a_key(launch.kernel, parameter)
                ]
                is_safe = _BUCKET.fullmatch(apply_edits(source.of(value), moved))
                return bool(is_safe) and all(use in passed for use in host.uses(name))
    return False


def _is_only_a_key(kernel: Function, parameter: str) -> bool:
    source, decorators = kernel.source, "".join(map(kernel.source.of, kernel.node.decorators))
    keys = [key for tuner in tuners(source) if tuner.kernel is kernel and (key := tuner.call.value("key", 1))]
    mentions = [len(re.findall(rf"\b{parameter}\b", text)) for text in (decorators, "".join(map(source.of, keys)))]
    return mentions == [1, 1] and not kernel.uses(parameter) and not re.search("prune|hook|heuristics", decorators)
