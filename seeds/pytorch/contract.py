"""Puts into words what was worked out about an op that is given as a torch function."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from triton_mutate.search.values import Independent
from triton_mutate.seeds.pytorch.contents import Along, AnyFloats
from triton_mutate.seeds.pytorch.inputs import FunctionInputs, dtype_name
from triton_mutate.seeds.pytorch.shapes import Axis
from triton_mutate.seeds.pytorch.tracking import HALVES


def contract(inputs: FunctionInputs, launcher: str) -> str:
    function, examples = inputs.function, inputs.examples
    summary = (inspect.getdoc(function) or f"Compute `{function.__name__}`.").partition("\n")[0]
    code = textwrap.indent("\n\n".join(dict.fromkeys(_sources(function, set()))), "    ")
    has_halves = any(getattr(value, "dtype", None) in HALVES for example in examples for value in example.values())
    accuracy = "Results are as accurate as computing in fp32, so not TF32." + has_halves * (
        " Only the operands of a matrix product, and what the function itself casts, may be rounded to half precision."
    )
    layouts = "Tensors are contiguous" if inputs.contiguous else "Tensors have any strides"
    sizes = [
        f"{size.name} is {_either(size.choices) if size.choices else f'from 1 to {size.largest:,}'}"
        for size in inputs.sizes
    ]
    rules = f"{'; '.join(sizes)}, wherever the function takes them. " * bool(sizes)
    rules += f"{layouts}, and offsets stay below 2^31. {accuracy}"
    return "\n\n".join(
        [
            summary,
            f"`{launcher}({', '.join(examples[0])})` returns what this function does, in new tensors:",
            code,
            "\n".join(f"- `{name}` is {_described(inputs, name)}." for name in examples[0]),
            textwrap.fill(rules, 120),
        ]
    )


def _sources(function: Callable[..., Any], seen: set[Any]) -> Iterator[str]:
    """The function, after the constants and the other functions of its file that it uses."""
    seen.add(function)
    used = inspect.getclosurevars(function)
    for name, value in sorted({**used.globals, **used.nonlocals}.items()):
        if isinstance(value, int | float | str | tuple | list | torch.dtype):
            yield f"{name} = {value!r}"
        elif inspect.isfunction(value) and value not in seen and value.__globals__ is function.__globals__:
            yield from _sources(value, seen)
    yield textwrap.dedent(inspect.getsource(function)).rstrip()


def _described(inputs: FunctionInputs, name: str) -> str:
    given = [example[name] for example in inputs.examples]
    if name not in inputs.contents:
        return _either(inputs.scalars.get(name, given))
    shape = ", ".join(_length(inputs, (name, axis)) for axis in range(given[0].dim()))
    form = f"{_either(dtype_name(tensor.dtype) for tensor in given)} of shape ({shape})"
    match inputs.contents[name]:
        case AnyFloats():
            return f"{form}, with any values of magnitude up to {inputs.domain.magnitude:g}"
        case Along(axis, low, is_count, special):
            others = "".join(f", or {value}" for value in special)
            return f"{form}, with values from {low} to {_length(inputs, axis)}{' - 1' * (not is_count)}{others}"
        case Independent() as values if str(values) and given[0].dtype != torch.bool:
            return f"{form}, with values {values}"
    return form


def _length(inputs: FunctionInputs, axis: Axis) -> str:
    for size in inputs.sizes:
        if factor := size.factors.get(axis):
            return size.name if factor == 1 else f"{factor} * {size.name}"
    return _either(example[axis[0]].shape[axis[1]] for example in inputs.examples)


def _either(values: Iterable[Any]) -> str:
    *others, last = dict.fromkeys(map(str, values))
    return f"{', '.join(others)} or {last}" if others else last
