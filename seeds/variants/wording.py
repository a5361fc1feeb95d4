"""A variant's written contract. The op's own stands in it word for word, so nothing of that can get lost."""

import re
import textwrap
from collections.abc import Iterator

from triton_mutate.seeds.spec import Spec
from triton_mutate.seeds.variants.inputs import LARGEST_HALF
from triton_mutate.seeds.variants.steps import SCALARS
from triton_mutate.seeds.variants.traits import Traits
from triton_mutate.seeds.variants.variation import Action, Input, Step, Variation

_WIDTH = 120
_SHORT = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


def permuting(axes: tuple[int, ...]) -> str:
    return "" if not axes else ".T" if axes == (1, 0) else f".permute({', '.join(map(str, axes))})"


def operand_text(step: Step, traits: Traits) -> str:
    return step.argument or str(float(step.constant) if traits.gives_floats else int(step.constant))


def summary(spec: Spec, variation: Variation) -> str:
    inputs, steps = variation.inputs, variation.steps
    features = {
        "permuted axes": any(given.axes for given in inputs) or variation.transposed,
        "a negated input": any(given.negated for given in inputs),
        "an input rounded to fp16": any(given.halved for given in inputs),
        **{_feature(step): True for step in steps},
        f"{_SHORT.get(variation.dtype or '', variation.dtype)} output": variation.dtype,
    }
    found = [feature for feature, holds in features.items() if holds]
    listed = " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))
    return spec.contract.partition("\n")[0].rstrip(".") + f", with {listed}" * bool(found) + "."


def _feature(step: Step) -> str:
    if step.is_tensor:
        return "a gate" if step.action is Action.SCALE else "a residual"
    return {Action.SCALE: "a scale", Action.SHIFT: "a shift", Action.LEAK: "a leaky ReLU"}[step.action]


def contract(spec: Spec, traits: Traits, variation: Variation) -> str:
    function = spec.launcher.removeprefix("launch_")
    result = next(
        name for name in ("y", "r", "result", "result_") if name not in (*variation.parameters, *traits.parameters)
    )
    others = "".join(f", {result}{number}" for number in range(1, traits.results))
    passed = (f"{name}={_passed(given)}" for name, given in zip(traits.parameters, variation.inputs, strict=True))
    lines = [f"{result}{others} = {function}({', '.join(passed)})"]
    lines += [f"{result} = {result}.T"] * variation.transposed
    for step in variation.steps:
        operand = operand_text(step, traits)
        formulas = {
            Action.SCALE: f"{result} * {operand}",
            Action.SHIFT: f"{result} + {operand}".replace("+ -", "- "),
            Action.LEAK: f"where({result} < 0, {result} * {operand}, {result})",
        }
        lines.append(f"{result} = {formulas[step.action]}")
    lines.append(f"return {result}" + f".to({variation.dtype})" * bool(variation.dtype) + others)
    own = re.sub(rf"\b{spec.launcher}\b", function, spec.contract)
    paragraphs = [
        summary(spec, variation),
        f"`{variation.launcher}({', '.join(variation.parameters)})` returns what this does:",
        textwrap.indent("\n".join(lines), "    "),
        textwrap.fill(" ".join(_remarks(traits, variation, function, result)), _WIDTH, break_on_hyphens=False),
        f"`{function}` is no library call, but the operation below. Its rules hold for the values passed to it.",
        own,
    ]
    return "\n\n".join(filter(None, paragraphs))


def _passed(given: Input) -> str:
    text = given.name + permuting(given.axes)
    return "-" * given.negated + (f"round_to_fp16({text})" if given.halved else text)


def _remarks(traits: Traits, variation: Variation, function: str, result: str) -> Iterator[str]:
    own = dict(zip(traits.parameters, variation.inputs, strict=True))
    leader = own[next(iter(traits.ranks))].name
    for given in (given for given in variation.inputs if given.halved):
        yield (
            f"`round_to_fp16` rounds each element to the nearest fp16 value, and keeps the dtype. "
            f"No element of `{given.name}` is larger than {LARGEST_HALF:,} in magnitude."
        )
    for step in (step for step in variation.steps if step.argument):
        values = SCALARS[step.action]
        if step.is_tensor:
            layout = "is contiguous" if variation.no_copies else "has any strides, with offsets below 2^31"
            yield f"`{step.argument}` is finite, has `{result}`'s shape and `{leader}`'s dtype, and {layout}."
        elif step.action is Action.SCALE:
            sizes = [abs(value) for value in values]
            yield f"`{step.argument}` is a float of either sign, from {min(sizes):g} to {max(sizes):g} in magnitude."
        else:
            yield f"`{step.argument}` is a float from {min(values):g} to {max(values):g}."
    if variation.changes_result and traits.gives_floats:
        final = _SHORT[variation.dtype] if variation.dtype else f"the dtype that `{function}` gives"
        yield f"`{result}` is held in fp32 throughout, and is rounded only at the end, to {final}."
        if variation.steps:
            yield "An element that overflows fp32 on the way may come out as anything."
    elif variation.steps:
        yield f"`{result}` is held in {variation.dtype or min(traits.dtypes)} throughout, and wraps round on overflow."
    if variation.transposed:
        yield "The result may have any strides."
