"""Draws variants of an op at random: a variation of its contract, and a seed that should meet it."""

import ast
import contextlib
import random
import re
import textwrap
from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from triton_mutate.mutator.variants import names, printing
from triton_mutate.mutator.variants.contract import meet
from triton_mutate.mutator.variants.program import Inapplicable, Program, parameters, statement, stores_to
from triton_mutate.mutator.variants.structure import restructure
from triton_mutate.seeds import Host, Op
from triton_mutate.seeds.variants.traits import Traits, some_arguments, traits_of
from triton_mutate.seeds.variants.variation import Action, Input, Step, Variation
from triton_mutate.seeds.variants.varied_op import VariedOp, varied
from triton_mutate.seeds.variants.wording import summary

_MOST_MISSES = 200  # draws in a row that give nothing new, before the op is taken to have no more
_TILE = 16
_COPYING = re.compile(r"\.(contiguous|to|reshape|clone|copy_|float|flatten)\(|\b(pad|cat|stack)\(")
_FACTORS = [number / 20 for number in range(2, 161) if abs(number - 20) > 2]
_SLOPES = [number / 100 for number in range(2, 60)]
_OPERANDS = {
    (Action.SCALE, False): ("alpha", "scale", "factor", "multiplier", "out_scale"),
    (Action.SHIFT, False): ("shift", "delta", "addend", "level"),
    (Action.LEAK, False): ("slope", "negative_slope", "leak"),
    (Action.SCALE, True): ("gate", "gating", "modulation", "factors"),
    (Action.SHIFT, True): ("residual", "skip", "shortcut"),
}


def can_vary(op: Op) -> bool:
    """Whether the op's launcher is the answer's to write, and is a plain function of its seed."""
    if op.harvested:
        return False
    return not op.source or bool(re.search(rf"^def {op.spec.launcher}\(", op.source, re.MULTILINE))


def variants_of(op: Op, rng: random.Random, known: Collection[Variation] = ()) -> Iterator[VariedOp]:
    """None is proven yet. No two have the same meaning, nor has any that of the op itself or of one that is `known`."""
    traits, misses = traits_of(op), 0
    meanings = {variation.meaning for variation in known}
    while misses < _MOST_MISSES:
        variation, misses = _variation(op, traits, rng), misses + 1
        if variation.meaning in meanings or traits.misfit(variation, op.spec):
            continue
        with contextlib.suppress(Inapplicable):
            variant = varied(op, variation, op.source and adapted(op.source, op, variation, rng))
            meanings.add(variation.meaning)
            if _differs_from_its_op(variant):
                misses = 0
                yield variant


def _differs_from_its_op(variant: VariedOp) -> bool:
    """A change may come to nothing, as `abs(-x)` does. One of rounding alone is too small to count."""
    variation, own = variant.variation, variant.base.spec
    if any(step.action is not Action.LEAK for step in variation.steps):
        return True
    case = variant.spec.cases(_TILE)[0]
    arguments = some_arguments(case)
    with np.errstate(all="ignore"):
        wanted = variant.spec.expected(case, [*arguments.values()])[0].value
        try:
            found = own.expected(own.cases(_TILE)[0], [arguments[given.name] for given in variation.inputs])[0].value
        except (ValueError, IndexError, RuntimeError):  # the op does not even take these shapes
            return True
    return wanted.shape != found.shape or not np.allclose(wanted, found, rtol=0.05, atol=0.05 * abs(wanted).mean())


def adapted(source: str, op: Op, variation: Variation, rng: random.Random, restyled: bool = True) -> str:
    """An answer to the op, made into one to its variant. Raises `Inapplicable` if the passes find no hold."""
    if variation.no_copies and op.spec.host and _copies(source, op):
        raise Inapplicable
    program = Program(source, op.spec.launcher)
    required = dict(zip(parameters(program.launcher), (given.name for given in variation.inputs), strict=False))
    if program.names & {variation.launcher, *variation.parameters} - {old for old in required if required[old] == old}:
        raise Inapplicable
    program.reserve([variation.launcher, *variation.parameters])
    traits, reassigned = traits_of(op), stores_to(program.launcher)
    ranks = {name: traits.ranks.get(own, 0) for name, own in zip(required, traits.parameters, strict=False)}
    program.spell_out_launches({name: rank for name, rank in ranks.items() if name not in reassigned})
    meet(program, traits, variation, rng)
    if restyled:
        restructure(program, rng)
    names.rename(program, required | {op.spec.launcher: variation.launcher}, rng)
    docstring = textwrap.fill(summary(op.spec, variation), printing.WIDTH - 6)
    body = program.tree.body
    body[: ast.get_docstring(program.tree) is not None] = [statement(repr(docstring))]
    if "torch" in program.names and "import torch" not in map(ast.unparse, body):
        printing.remarks(body[1]).above = []
        body.insert(1, statement("import torch"))
    printing.remarks(body[1]).above = [""]
    return str(program)


def _copies(source: str, op: Op) -> bool:
    return bool(_COPYING.search(source.partition(f"def {op.spec.launcher}(")[2]))


def _variation(op: Op, traits: Traits, rng: random.Random) -> Variation:
    taken = {*re.findall(r"\w+", op.source), *traits.parameters, "y"}
    inputs = []
    for name in traits.parameters:
        taken.add(new := names.argument_name(name, traits.ranks.get(name, 0), taken, rng))
        inputs.append(Input(new))
    inputs = _changed(inputs, traits, rng)
    steps: list[Step] = []
    for action in rng.sample(list(Action), rng.choices([0, 1, 2, 3], [2, 5, 4, 1])[0]):
        step = _step(action, traits, taken, rng)
        may_be_negative = (traits.result.value < 0).any() or any(one.argument or one.constant < 0 for one in steps)
        steps += [step] * bool(traits.allows(step) and (may_be_negative or action is not Action.LEAK))
        taken.add(step.argument or "")
    order = [given.name for given in inputs] + [step.argument for step in steps if step.argument]
    tensors = {given.name for name, given in zip(traits.parameters, inputs, strict=True) if name in traits.ranks}
    tensors |= {step.argument for step in steps if step.argument and step.is_tensor}
    if rng.random() < 0.6:
        rng.shuffle(order)
    if rng.random() < 0.8:
        order.sort(key=lambda name: name not in tensors)
    needs_no_copies = op.spec.host is Host.COPY and bool(op.source) and not _copies(op.source, op)
    return Variation(
        version=1,
        launcher=names.launcher_name(op.spec.launcher, taken, rng),
        parameters=tuple(order),
        inputs=tuple(inputs),
        steps=tuple(steps),
        transposed=traits.can_transpose and rng.random() < (0.6 if inputs[0].axes else 0.05),
        dtype=rng.choice(traits.other_dtypes) if traits.other_dtypes and rng.random() < 0.3 else None,  # type: ignore[arg-type]
        no_copies=not op.spec.host or (needs_no_copies and rng.random() < 0.7),
    )


def _changed(inputs: list[Input], traits: Traits, rng: random.Random) -> list[Input]:
    """At most one argument is negated, since two signs may cancel, and one rounded."""
    by_name = dict(zip(traits.parameters, inputs, strict=True))
    for change, candidates, share in (("negated", traits.floats, 0.25), ("halved", traits.wide, 0.35)):
        if candidates and rng.random() < share:
            name = rng.choice(sorted(candidates))
            by_name[name] = msgspec.structs.replace(by_name[name], **{change: True})
    for name in sorted(traits.strided):
        axes = list(range(traits.ranks[name]))
        source, target = rng.sample(axes, 2)
        axes.insert(target, axes.pop(source))  # one axis moves, as from channels first to channels last
        if rng.random() < 0.4 / len(traits.strided) ** 0.5 and not traits.result.contiguous:
            by_name[name] = msgspec.structs.replace(by_name[name], axes=tuple(axes))
    return list(by_name.values())


def _step(action: Action, traits: Traits, taken: Collection[str], rng: random.Random) -> Step:
    if not traits.gives_floats:
        return Step(action, float(rng.choice([-1, 1]) * rng.randint(2 if action is Action.SCALE else 1, 99)))
    if action is not Action.SHIFT and rng.random() < 0.55:
        is_scale = action is Action.SCALE
        return Step(action, rng.choice(_FACTORS) * rng.choice([1, 1, -1]) if is_scale else rng.choice(_SLOPES))
    is_tensor = action is not Action.LEAK and traits.takes_tensors and rng.random() < 0.5
    free = [name for name in _OPERANDS[action, is_tensor] if name not in taken] or [f"{action}_by"]
    return Step(action, argument=rng.choice(free), is_tensor=is_tensor)
