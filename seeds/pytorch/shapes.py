"""Works out which sizes of a function's arguments may vary, and which must vary together, by trying it on others."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from triton_mutate.base.views import Shape
from triton_mutate.capture import torch_api
from triton_mutate.seeds.pytorch.tracking import outputs_of

Axis = tuple[str, int]  # of an argument
Example = Mapping[str, Any]  # the arguments by name
Stated = Mapping[Axis, int | Sequence[int]]

_LONGEST_FIRST, _LONGEST, _LONGEST_LOOP = 2**24, 8192, 256
_SMALL = 4  # such as the colours of an image, or the side of a filter
_MOST_TOGETHER = 4
_WORK_PER_OP = 2048
_NAMES = "MNKLPQRSTUVWXYZ"


@dataclass(frozen=True)
class Size:
    factors: Mapping[Axis, int]  # each of these axes is so many times as long
    seen: tuple[int, ...]  # in each example
    largest: int = 0
    choices: tuple[int, ...] = ()  # if it takes only these
    name: str = ""


@dataclass(frozen=True)
class Outline:
    """What a call does, as far as shapes tell."""

    outputs: list[torch.Tensor]  # with no values
    ops: int
    work: int  # in elements


class _Counter(torch_api.DispatchMode):
    ops = work = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned, name = op(*args, **kwargs or {}), op.overloadpacket.__name__
        if not torch_api.leaves_values_alone(op):
            elements, tensors = sum(one.numel() for one in torch_api.tensors_in(returned)), torch_api.tensors_in(args)
            depth = tensors[-1].shape[-2] if name.endswith("mm") else 0
            depth = tensors[1][0].numel() if name == "convolution" else depth
            self.ops += 1
            self.work += _WORK_PER_OP + elements + elements * depth // 64
        return returned


def outline(function: Callable[..., Any], example: Example, lengths: Mapping[Axis, int]) -> Outline:
    """Call it with some axes of other lengths, on tensors that hold no values."""
    arguments = [
        torch.empty(shape_with(name, value, lengths), dtype=value.dtype, device="meta")
        if isinstance(value, torch.Tensor)
        else value
        for name, value in example.items()
    ]
    with torch.device("meta"), torch_api.dispatch_mode(counter := _Counter()):
        outputs = outputs_of(function(*arguments))
    return Outline(outputs, counter.ops, counter.work)


def try_outline(function: Callable[..., Any], example: Example, lengths: Mapping[Axis, int]) -> Outline | None:
    """None if the function refuses these lengths, or then has nothing to return."""
    try:
        found = outline(function, example, lengths)
    except Exception:
        return None
    return found if all(output.numel() for output in found.outputs) else None


def shape_with(name: str, tensor: torch.Tensor, lengths: Mapping[Axis, int]) -> Shape:
    return tuple(lengths.get((name, axis), length) for axis, length in enumerate(tensor.shape))


def infer_sizes(function: Callable[..., Any], examples: Sequence[Example], stated: Stated) -> list[Size]:
    """The sizes that vary. Any other axis keeps the length that it has in each example.

    Axes that are equally long in every example stay so. A size that cannot grow by one may grow in steps, as the
    columns of `x.chunk(2, 1)` do, or along with others, as those of `cos` do with those of `x` in a rotary embedding.
    """
    lengths: dict[Axis, list[int]] = defaultdict(list)
    for example in examples:
        for name, value in example.items():
            for axis, length in enumerate(getattr(value, "shape", ())):
                lengths[name, axis].append(length)
    stated = {_normalised(axis, examples[0]): wanted for axis, wanted in stated.items()}
    first = next(iter(lengths), None)

    def runs(changed: Mapping[Axis, int]) -> Outline | None:
        return try_outline(function, examples[0], changed)

    def may_vary(group: Sequence[Axis]) -> bool:
        seen = lengths[group[0]]
        is_large = max(seen) > (1 if first in group else _SMALL)
        return is_large or len(set(seen)) > 1 or not stated.keys().isdisjoint(group)

    equal: dict[tuple[int, ...], list[Axis]] = defaultdict(list)
    for place, seen in lengths.items():
        equal[tuple(seen)].append(place)
    groups = [part for seen, group in equal.items() if may_vary(group) for part in _split(group, seen[0], runs)]
    groups, sizes = list(filter(may_vary, groups)), []
    for count in range(1, _MOST_TOGETHER + 1):
        for some in itertools.combinations(list(groups), count):
            together = {axis: lengths[axis] for group in some for axis in group}
            if all(group in groups for group in some) and (size := _as_one_size(together, runs)):
                groups = [group for group in groups if group not in some]
                sizes.append(size)
    if stuck := [axis for group in groups for axis in group if isinstance(stated.get(axis), int)]:
        raise ValueError(f"`sizes` lets {stuck[0]} vary, but the function takes no other length for it")
    sizes.sort(key=lambda size: min(map(list(lengths).index, size.factors)))
    if len(sizes) > len(_NAMES):
        raise ValueError(f"the arguments have {len(sizes)} sizes that vary; the limit is {len(_NAMES)}")
    usual = outline(function, examples[0], {}).ops

    def longest(size: Size) -> int:
        doubled = runs({axis: 2 * lengths[axis][0] for axis in size.factors})
        if doubled and doubled.ops > usual:  # the function loops over it in Python
            return _LONGEST_LOOP
        return _LONGEST_FIRST if first in size.factors else _LONGEST

    named = zip(sizes, _NAMES, strict=False)
    return [replace(_bounded(size, longest(size), stated), name=name) for size, name in named]


def _normalised(axis: Axis, example: Example) -> Axis:
    name, number = axis if isinstance(axis, tuple) and len(axis) == 2 else ("", 0)
    rank = len(getattr(example.get(name), "shape", ()))
    if not -rank <= number < rank:
        raise ValueError(f"`sizes` names {axis!r}, which is no argument and axis, such as {(next(iter(example)), -1)}")
    return name, number % rank


def _split(group: list[Axis], length: int, runs: Callable[[Mapping[Axis, int]], Any]) -> Iterator[list[Axis]]:
    """A square example says nothing of which axes belong together, so they part wherever the function allows."""
    if len({name for name, _ in group}) < len(group):
        for count in range(1, min(len(group) // 2, _MOST_TOGETHER) + 1):
            for some in itertools.combinations(list(group), count):
                if set(some) < set(group) and runs(dict.fromkeys(some, 2 * length)):
                    group = [axis for axis in group if axis not in some]
                    yield list(some)
    yield group


def _as_one_size(lengths: Mapping[Axis, list[int]], runs: Callable[[Mapping[Axis, int]], Any]) -> Size | None:
    """The finest steps in which these axes can grow together, in the proportions that all examples have."""
    commons = [math.gcd(*column) for column in zip(*lengths.values(), strict=True)]
    ratios = {axis: seen[0] // commons[0] for axis, seen in lengths.items()}
    if any(seen != [ratios[axis] * common for common in commons] for axis, seen in lengths.items()):
        return None
    most = math.gcd(*commons)
    for step in (step for step in range(1, min(most, 1024) + 1) if most % step == 0):
        if all(runs({axis: (commons[0] + more * step) * ratio for axis, ratio in ratios.items()}) for more in (1, 2)):
            factors = {axis: step * ratio for axis, ratio in ratios.items()}
            return Size(factors, tuple(common // step for common in commons))
    return None


def _bounded(size: Size, longest: int, stated: Stated) -> Size:
    axis = next((axis for axis in size.factors if axis in stated), None)
    if axis is None:
        return replace(size, largest=max(longest // max(size.factors.values()), *size.seen))
    wanted, factor = stated[axis], size.factors[axis]
    allowed = range(1, wanted + 1) if isinstance(wanted, int) else wanted
    if outside := [seen * factor for seen in size.seen if seen * factor not in allowed]:
        raise ValueError(f"an example has a length of {outside[0]} for {axis}, which `sizes` does not allow")
    if isinstance(wanted, int):
        return replace(size, largest=wanted // factor)
    if any(length < 1 or length % factor for length in wanted):
        raise ValueError(f"the function needs a positive multiple of {factor} for {axis}, but `sizes` has {wanted}")
    return replace(size, choices=tuple(length // factor for length in wanted))
