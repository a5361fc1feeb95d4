"""An op from a PyTorch function and example inputs. docs/own-ops.md says what is worked out from them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.search.cases import Case, Tensor
from triton_mutate.search.drawing import draw
from triton_mutate.search.values import Values
from triton_mutate.seeds.pytorch.contract import contract
from triton_mutate.seeds.pytorch.inputs import FunctionInputs, dtype_name
from triton_mutate.seeds.pytorch.shapes import Example, Stated, outline
from triton_mutate.seeds.pytorch.tracking import bounded_outputs
from triton_mutate.seeds.spec import Expected, Host, Spec

_LOOSEST = 0.05  # of the size of an output's elements


def from_torch(
    function: Callable[..., Any],
    *examples: Callable[[], Any],
    sizes: Stated | None = None,
    values: Mapping[str, Values | Sequence[float]] | None = None,
    contiguous: bool = False,
    launcher: str | None = None,
    family: str | None = None,
    host: Host = Host.COPY,
) -> Spec:
    """The spec of the op that `function` computes.

    Each example returns the arguments of one call, such as `lambda: (torch.randn(64, 1000), 1e-5)`. Give one for each
    dtype. `sizes` has the largest length of an axis, or all its lengths: `{("x", 1): 32768, ("q", -1): (64, 128)}`.
    `values` says how to draw a tensor, or lists the values of a scalar: `{"p": Uniform(0, 1), "slope": (0.1, 2.0)}`.
    """
    if not inspect.isfunction(function) or not function.__name__.isidentifier():
        raise ValueError("the function must be written with `def`, since its text becomes the contract")
    made = _made(function, examples)
    for name, stated in (values or {}).items():
        if name not in made[0] or callable(stated) != isinstance(made[0][name], torch.Tensor) or not stated:
            raise ValueError(
                f"`values` must give a way to draw a tensor, or a scalar's values, but has {name}={stated}"
            )
    inputs = FunctionInputs(function, made, sizes or {}, values or {}, contiguous)
    launcher = launcher or f"launch_{function.__name__}"
    _require_a_tolerance(function, inputs.first)
    return Spec(
        launcher=launcher,
        contract=contract(inputs, launcher),
        reference=partial(_reference, function),
        reference_takes_case=True,
        cases=inputs.cases,
        timing=[inputs.example(number) for number in range(len(made))],
        limits=inputs.limits(),
        sweep=inputs.sweep(),
        domain=inputs.domain,
        family=family,
        host=host,
        torch_equivalent=lambda torch, *arguments: function(*arguments),
    )


def _made(function: Callable[..., Any], examples: Sequence[Callable[[], Any]]) -> list[Example]:
    """They are drawn from a fixed seed, so that the op is the same each time that it is loaded."""
    if not examples or not all(map(callable, examples)):
        raise ValueError(
            "give each example as a function that returns the arguments: `lambda: (torch.randn(64, 100),)`"
        )
    made: list[Example] = []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for number, make in enumerate(examples, 1):
            arguments = make()
            try:
                made.append(_named(function, arguments if isinstance(arguments, tuple | list) else [arguments]))
                outline(function, made[-1], {})
            except Exception as error:
                hint = " (it may use only its arguments, and no size or branch may depend on their values)"
                raise ValueError(f"example {number}: {error}{hint * ('meta' in str(error).lower())}") from error
    if len({tuple((name, getattr(value, "ndim", None)) for name, value in one.items()) for one in made}) > 1:
        raise ValueError("all the examples must have the same arguments, with the same numbers of axes")
    return made


def _named(function: Callable[..., Any], arguments: Sequence[Any]) -> Example:
    named = inspect.signature(function).bind(*arguments).arguments
    for name, value in named.items():
        if not isinstance(value, torch.Tensor | int | float):
            raise ValueError(f"`{name}` is a {type(value).__name__}, but arguments must be tensors or numbers")
        if isinstance(value, torch.Tensor):
            if dtype_name(value.dtype) not in ITEM_SIZES.keys() - {"float64"}:
                raise ValueError(f"`{name}` is {value.dtype}, which is not supported")
            if not value.numel() or value.is_meta:
                raise ValueError(f"`{name}` holds no values")
    if not any(isinstance(value, torch.Tensor) for value in named.values()):
        raise ValueError("no argument is a tensor")
    return {name: value.cpu() if isinstance(value, torch.Tensor) else value for name, value in named.items()}


def _reference(function: Callable[..., Any], *arguments: Any, case: Case) -> tuple[Expected, ...]:
    given = [
        torch.from_numpy(np.array(value, order="C")).to(getattr(torch, form.dtype))
        if isinstance(form, Tensor)
        else value
        for value, form in zip(arguments, case.arguments.values(), strict=True)
    ]
    return tuple(
        Expected(output.value.contiguous().numpy(), output.error.contiguous().numpy(), dtype_name(dtype))
        for dtype, output in bounded_outputs(function, given)
    )


def _require_a_tolerance(function: Callable[..., Any], case: Case) -> None:
    """An op that would pass almost anything is refused."""
    rng = np.random.default_rng(0)

    def drawn(tensor: Tensor) -> np.ndarray:
        return draw(tensor, rng).astype(np.float64 if "float" in tensor.dtype else tensor.dtype)

    arguments = [drawn(value) if isinstance(value, Tensor) else value for value in case.arguments.values()]
    for number, output in enumerate(_reference(function, *arguments, case=case)):
        if output.dtype == "float64":
            raise ValueError(f"output {number} is float64, which is not supported")
        sizes = np.abs(np.nan_to_num(output.value.astype(np.float64), posinf=0, neginf=0))
        if np.mean(output.slack > _LOOSEST * (sizes + sizes.mean())) > 0.5:
            raise ValueError(
                f"most of output {number} is NaN or hangs on rounding, so a kernel cannot be checked against it, on "
                f"{case}. Say with `values` which inputs the function is for"
            )
