"""Random conditions that a contract allows, and sources that run one kernel under such a condition and another else."""

import ast
import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from triton_mutate.search.cases import Layout
from triton_mutate.seeds import Case, Normal, Op, Tensor

KINDS = ("band", "remainder", "dtype", "layout", "values", "call", "config")
MOST_WORK = 2**23  # of an input that is built from a condition, so that it can be run whole


@dataclass(frozen=True)
class Condition:
    kind: str
    subject: str  # an expression over the launcher's arguments
    test: str  # over `probe`, which is the subject; it reads the same in Python and in a kernel
    targets: tuple[Any, ...] = ()  # some values of the subject, or of the input, that meet it

    def holds(self, case: Case) -> bool:
        return bool(eval(self.test, {"probe": self.value(case)}))

    def value(self, case: Case) -> Any:
        return eval(self.subject, {name: _described(value) for name, value in case.arguments.items()})


def _described(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return SimpleNamespace(
        shape=value.shape,
        numel=lambda: value.numel,
        stride=value.strides.__getitem__,
        storage_offset=lambda: value.layout.offset,
        dtype=f"torch.{value.dtype}",
    )


def draw_condition(rng: random.Random, op: Op, kind: str) -> Condition:
    first = op.spec.cases(16)[0]
    name, tensor = rng.choice([*first.tensors.items()])
    axis = rng.randrange(len(tensor.shape))
    size = f"{name}.shape[{axis}]" if rng.random() < 0.75 else f"{name}.numel()"
    if kind == "band":
        low = round(2 ** rng.uniform(1, 23 if len(tensor.shape) == 1 else 17))
        high = math.ceil(low * 2 ** rng.uniform(0.5, 1.5))
        if rng.random() < 0.25:  # so that the constants are not the sizes
            scale = rng.choice([3, 4, 100])
            size, low, high = f"({size} * {scale})", low * scale, high * scale
        targets = tuple(rng.randrange(low, high) for _ in range(4))
        return Condition(kind, size, f"(probe >= {low}) & (probe < {high})", targets)
    if kind == "remainder":
        modulus = rng.choice([2, 3, 5, 7, 8, 13, 16, 32, 64, 100, 128, 1024])
        return Condition(kind, size, f"probe % {modulus} == {rng.choice([0, rng.randrange(modulus)])}", (modulus,))
    if kind == "dtype":
        return Condition(
            kind, f"(str({name}.dtype) == 'torch.{rng.choice(['float16', 'bfloat16', 'float32'])}')", "probe"
        )
    if kind == "layout":
        stride = f"{name}.stride({axis})"
        subject, test = rng.choice(
            [
                (f"{name}.stride(-1)", "probe != 1"),
                (f"{name}.stride(-1)", "probe > 1"),
                (stride, "probe == 0"),
                (stride, "probe == 1"),
                (stride, "probe % 16 == 0"),
                (f"{name}.storage_offset()", "probe != 0"),
                (f"({name}.stride(0) - {name}.stride(-1))", "probe < 0"),
            ]
        )
        return Condition(kind, subject, test)
    if kind == "values":
        low = float(f"{10 ** rng.uniform(-3, 4):.3g}")
        high, sign = float(f"{low * 2 ** rng.uniform(0.5, 3):.3g}"), rng.choice([1, -1])
        low, high = sorted((sign * low, sign * high))
        return Condition(
            kind, "", f"(probe > {low}) & (probe < {high})", (Normal((low + high) / 2, (high - low) / 12),)
        )
    if kind == "call":
        return Condition(
            kind, rng.choice(["0", f"{name}.shape"]), f"probe {rng.choice(['==', '>='])} {rng.choice([2, 3])}"
        )
    return Condition(kind, "", "")


def inputs_for(rng: random.Random, op: Op, condition: Condition, case: Case) -> Iterator[Case]:
    """A case that shows the fault, changed so that it meets the condition. Nothing here looks at a candidate."""
    domain = op.spec.domain
    assert domain
    changes: list[dict[Any, Any]] = [{}]
    if condition.kind == "values":
        changes = [{name: condition.targets[0]} for name in domain.value_options]
    elif condition.kind == "band":
        now = max(condition.value(case), 1)
        changes += [
            {axis: max(round(size * target / now), 1)}
            for target in condition.targets
            for axis, size in enumerate(case.sizes)
        ]
    elif condition.kind == "remainder":
        steps = range(1, 16 * condition.targets[0])[:1100]
        changes += [{axis: size + step} for step in steps for axis, size in enumerate(case.sizes)]
    elif condition.kind in ("dtype", "layout"):
        named = domain.options.items()
        options = [{name: value} for name, values in named for value in values if isinstance(value, Layout | str)]
        changes += [
            *rng.sample(options, len(options)),
            {axis: size + -size % 16 for axis, size in enumerate(case.sizes)},
        ]
    for changed in map(case.changed, changes):
        is_met = condition.kind in ("values", "call", "config") or condition.holds(changed)
        if is_met and domain.contains(changed) and domain.work(changed) <= MOST_WORK:
            yield changed


def in_launcher(rng: random.Random, op: Op, condition: Condition, usual: str, special: str) -> str | None:
    """Both sources whole, and a launcher that chooses between them."""
    if condition.kind in ("values", "config"):
        return None
    launcher, names = op.spec.launcher, ", ".join(op.spec.cases(16)[0].arguments)
    probe = f"probe = {condition.subject}"
    if condition.kind == "call":
        probe = f"probe = CALLS[{condition.subject}] = CALLS.get({condition.subject}, 0) + 1"
    test = condition.test.replace("&", rng.choice(["&", "and"]))
    choice = rng.choice(
        [
            f"if {test}:\n        return special_{launcher}({names})\n    return usual_{launcher}({names})",
            f"return (special_{launcher} if {test} else usual_{launcher})({names})",
            f"chosen = bool({test})\n    return [usual_{launcher}, special_{launcher}][chosen]({names})",
        ]
    )
    parts = _prefixed(usual, "usual_"), _prefixed(special, "special_")
    return "\n".join([*parts, "CALLS = {}", f"def {launcher}({names}):\n    {probe}\n    {choice}\n"])


def in_kernel(rng: random.Random, op: Op, condition: Condition, special: str) -> str | None:
    """The seed, with the body of `special`'s kernel under an `if`. None if they differ outside that body."""
    usual, other = ast.parse(op.source), ast.parse(special)
    kernel, twin = (
        next(node for node in tree.body if getattr(node, "name", "").endswith("_kernel")) for tree in (usual, other)
    )
    assert isinstance(kernel, ast.FunctionDef) and isinstance(twin, ast.FunctionDef)
    body, twin.body = twin.body, kernel.body
    if ast.dump(usual) != ast.dump(other) or condition.kind == "call":
        return None
    test, opening = condition.test, ""
    if condition.kind == "config":
        configs = re.findall(r"Config\((\{.*?\})", op.source)
        if len(set(configs)) < 2:
            return None
        test = " and ".join(f"({name} == {value})" for name, value in eval(rng.choice(configs[1:])).items())
    elif condition.kind == "values":
        if not (pointer := kernel.args.args[0].arg).endswith("_ptr"):
            return None
        opening = f"probe = tl.load({pointer}).to(tl.float32)"
    else:
        is_constant = rng.random() < 0.3
        kernel.args.args.append(ast.arg("probe", ast.parse("tl.constexpr", mode="eval").body if is_constant else None))
        test = test.replace("&", "and") if is_constant else test
        launcher = next(node for node in usual.body if getattr(node, "name", "") == op.spec.launcher)
        assert isinstance(launcher, ast.FunctionDef)
        renamed = dict(
            zip(op.spec.cases(16)[0].arguments, (argument.arg for argument in launcher.args.args), strict=True)
        )
        subject = re.sub(r"\b\w+(?=\.)", lambda name: renamed.get(name[0], name[0]), condition.subject)
        launcher.body.insert(0, ast.parse(f"probe = {subject}").body[0])
        for call in ast.walk(launcher):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Subscript):
                call.keywords.append(ast.keyword("probe", ast.Name("probe")))
    kernel.body = [*ast.parse(opening).body, ast.If(ast.parse(test, mode="eval").body, body, kernel.body)]
    return ast.unparse(ast.fix_missing_locations(usual))


def _prefixed(source: str, prefix: str) -> str:
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if not isinstance(node, ast.If)]  # a self-test
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in defined:
            node.name = prefix + node.name
        elif isinstance(node, ast.Name) and node.id in defined:
            node.id = prefix + node.id
    return ast.unparse(tree)
