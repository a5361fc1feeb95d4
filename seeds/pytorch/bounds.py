"""How far an honest kernel's result of one torch op may lie from the exact one, given how far its operands may.

Most ops are run again with each operand moved up and down by its error. That needs no derivative, and it is right at
a step too: `x > 0` is open where x may have either sign, and `where` then allows both of its branches.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from triton_mutate.seeds.spec import EPSILON, summation_slack

_FP32 = torch.finfo(torch.float32)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Elementwise ops that round nothing, and those that round once. Any other is a function that errs by a few units.
_EXACT = _names(
    "abs neg sign sgn copysign maximum minimum fmax fmin clamp clamp_min clamp_max relu hardtanh threshold where "
    "masked_fill floor ceil round trunc clone copy fill _to_copy convert_element_type nan_to_num"
)
_ARITHMETIC = _names("add sub rsub mul")
# The usual ways to write these add to 1 or take from it, as `2 * sigmoid(2 * x) - 1` does, so they err absolutely.
_NEAR_ONE = _names("tanh sigmoid erf erfc expm1 log1p log log2 log10 sin cos sinh asinh atanh")
# Elementwise, but made of steps whose errors count.
_COMPOSITE = _names("gelu silu mish softplus elu celu hardswish hardsigmoid lerp addcmul addcdiv logit logaddexp xlogy")
# Ops whose every result rises, or stays, as an operand rises.
_MOVES = _names(
    "cat flip roll repeat tril triu constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d "
    "replication_pad2d slice_scatter select_scatter diagonal_scatter im2col amax amin any all zero"
)
_GATHERS = _names("gather index _unsafe_index index_select embedding")
_SUMS = _names(
    "sum mean cumsum avg_pool2d avg_pool3d _adaptive_avg_pool2d col2im scatter scatter_add index_add index_put "
    "_unsafe_index_put index_copy index_fill"
)
_ORDERS = _names("argmax argmin max min topk sort cummax cummin max_pool2d_with_indices max_pool3d_with_indices")
_PRODUCTS = _names("mm bmm convolution _int_mm")
_FACTORIES = _names(
    "zeros ones full arange iota linspace eye scalar_tensor zeros_like ones_like full_like new_zeros new_ones new_full"
)


@dataclass(frozen=True)
class Bounded:
    value: torch.Tensor  # with floats as float64
    error: torch.Tensor  # float64; infinite where the value is open


@dataclass(frozen=True)
class Step:
    """One call of an op."""

    name: str  # with no trailing underscore
    arguments: Mapping[str, Any]  # by name
    operands: Sequence[Bounded]  # its tensors, in order
    indices: frozenset[int]  # the operands that say where, and not what
    run: Callable[[Sequence[torch.Tensor]], list[torch.Tensor]]  # in float64, on other operands
    product_dtype: torch.dtype | None  # what the operands of a matrix product may be rounded to

    @property
    def values(self) -> list[torch.Tensor]:
        return [operand.value for operand in self.operands]

    def run_with(self, changed: Mapping[int, torch.Tensor]) -> list[torch.Tensor]:
        return self.run([changed.get(number, value) for number, value in enumerate(self.values)])


Rule = Callable[[Step, list[torch.Tensor]], list[torch.Tensor]]  # from the results to their errors


def rule_for(name: str, is_elementwise: bool) -> Rule | None:
    """None for an op that must be taken apart."""
    if name in _COMPOSITE or name.endswith("_backward"):
        return None
    if is_elementwise or name in _EXACT | _ARITHMETIC:
        return _equality if name in ("eq", "ne") else _elementwise
    rules: list[tuple[frozenset[str], Rule]] = [
        (_MOVES | _GATHERS, _moved),
        (_SUMS, _sum),
        (_ORDERS, _order),
        (_PRODUCTS, _matrix_product),
        (_names("prod cumprod"), _running_product),
        (_FACTORIES, lambda step, results: [torch.zeros(results[0].shape)]),
    ]
    return next((rule for names, rule in rules if name in names), None)


def settled(value: torch.Tensor, error: torch.Tensor) -> Bounded:
    """NaN is open, and so is a number that overflows fp32. An exact infinity, as of a mask, is not."""
    error = error.nan_to_num(math.inf, math.inf)
    if value.is_floating_point() and not (value.abs() <= _FP32.max).all():
        is_open = ~(value.abs() <= _FP32.max) & ~value.isinf()
        value, error = value.masked_fill(is_open, 0), error.masked_fill(is_open, math.inf)
    return Bounded(value, error)


def maybe_rounded(x: Bounded, dtype: torch.dtype) -> Bounded:
    """A kernel may round it to a narrow dtype, or keep it in fp32."""
    info, size = torch.finfo(dtype), _size(x.value)
    rounding = (info.eps / 2 * size.clamp(min=info.tiny)).masked_fill(size > info.max, math.inf)
    return Bounded(x.value, x.error + rounding * ((x.error > 0) | (x.value.to(dtype) != x.value)))


def _size(value: torch.Tensor) -> torch.Tensor:
    return value.abs().nan_to_num(posinf=0)


def _shifted(value: torch.Tensor, error: torch.Tensor) -> list[torch.Tensor]:
    if value.is_floating_point():
        return [value + error, value - error]
    if value.dtype == torch.bool:
        return [value | (error > 0), value & (error == 0)]
    info = torch.iinfo(value.dtype)
    ends = ((value + sign * error.ceil()).clamp(max(info.min, -(2**52)), min(info.max, 2**52)) for sign in (1, -1))
    return [torch.where(error > 0, end.to(value.dtype), value) for end in ends]


def _distance(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return (one.double() - other.double()).abs_().masked_fill_(one == other, 0)


def _carried(step: Step, result: torch.Tensor, rounding: float = 0) -> torch.Tensor:
    """The error that the operands hand on to the first result, if each is also off by this share of its size."""
    total = torch.zeros(result.shape)
    for number, operand in enumerate(step.operands):
        error = operand.error
        if rounding and operand.value.is_floating_point():
            error = error + rounding * _size(operand.value)
        if not error.any():
            continue
        if number not in step.indices:
            up, down = (step.run_with({number: value})[0] for value in _shifted(operand.value, error))
            total += torch.maximum(_distance(up, result), _distance(down, result))
        elif step.name in _GATHERS and operand.value.dtype != torch.bool:
            elsewhere = torch.where(error > 0, operand.value == 0, operand.value)
            total.masked_fill_(step.run_with({number: elsewhere})[0] != result, math.inf)
        else:
            total += math.inf
    return total


def _moved(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    return [_carried(step, results[0])]


def _elementwise(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """Rounding each operand once more covers other ways to write it, such as `exp2(x * log2(e))`."""
    result, name = results[0], step.name
    if name in _EXACT or not result.is_floating_point():
        return _moved(step, results)
    error, size = _carried(step, result, EPSILON), _size(result)
    error += (0.5 if name in _ARITHMETIC else 3) * EPSILON * size + _FP32.tiny * (size > 0)
    first, last = step.operands[0], step.operands[-1]
    if name in _NEAR_ONE:
        error += 2 * EPSILON
    if name in ("sin", "cos"):  # moved by a whole turn, they come back
        error = torch.maximum(error, first.error.clamp(max=2))
    if name == "mul" and len(step.operands) == 2:
        error += (first.error * last.error).nan_to_num(0, math.inf)
    exponent = step.arguments.get("exponent")
    is_inverse = name == "reciprocal" or (isinstance(exponent, int | float) and exponent < 0)
    if is_inverse or (name == "div" and len(step.operands) == 2):  # the divisor may be zero
        error.masked_fill_((last.error > 0) & (last.error >= last.value.abs()), math.inf)
    return [error]


def _equality(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    first, *others = step.operands
    other = others[0] if others else Bounded(torch.tensor(step.arguments["other"]), torch.zeros(()))
    reach = first.error + other.error
    return [((reach > 0) & (_distance(first.value, other.value) <= reach)).double()]


def _sum(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    result, error = results[0], _carried(step, results[0])
    if result.is_floating_point():
        floats = {number: value for number, value in enumerate(step.values) if value.is_floating_point()}
        terms = step.run_with({number: _size(value) for number, value in floats.items()})[0].abs()
        counts = step.run_with({number: torch.ones_like(value) for number, value in floats.items()})[0]
        length = max(int(counts.max()), step.values[0].numel() // result.numel(), 1)
        error += summation_slack(terms, length)
    return [error]


def _running_product(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    result, (x,) = results[0], step.operands
    if not result.is_floating_point():
        return [torch.zeros(result.shape) + (math.inf if x.error.any() else 0)]
    return [step.run([x.value.abs() * (1 + EPSILON) + x.error])[0] - result.abs() + _FP32.tiny]


def _matrix_product(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """The errors of many terms mostly cancel, but for a part that all of them share, as after dividing by a sum."""
    result, (a, b, *bias) = results[0], step.operands
    if not result.is_floating_point():
        return [torch.zeros(result.shape) + (math.inf if a.error.any() or b.error.any() else 0)]

    def times(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return step.run([left, right, *(torch.zeros_like(one.value) for one in bias)])[0]

    def handed_on(x: Bounded, product: Callable[[torch.Tensor, torch.Tensor], torch.Tensor], y: torch.Tensor) -> Any:
        error = maybe_rounded(x, step.product_dtype).error if step.product_dtype else x.error
        if not error.any():
            return 0
        shared = product(x.error, y).abs().maximum(product(x.error * x.value.sign(), y).abs())
        return product(error, y.abs()).minimum(shared.maximum(3 * product(error**2, y**2).sqrt()))

    depth = b.value.numel() // result.shape[1] if step.name == "convolution" else a.value.shape[-1]
    terms = step.run([value.abs() for value in step.values])[0]
    error = summation_slack(terms, depth) + _FP32.tiny * (terms > 0)
    error += handed_on(a, times, b.value) + handed_on(b, lambda right, left: times(left, right), a.value)
    return [error + sum(one.error.max() for one in bias)]


def _order(step: Step, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """A position is open if another element may be as large. torch breaks exact ties only in some of these ops."""
    x, has_values = step.operands[0], not step.name.startswith("arg")
    errors = [_carried(step, results[0])] if has_values else []
    if len(results) == len(errors):
        return errors
    if not step.arguments.get("sorted", True):
        raise ValueError("`topk` with sorted=False leaves the order open, so no kernel could be checked against it")
    places = results[-1]
    if "pool" in step.name:
        return [*errors, torch.zeros(places.shape) + (math.inf if x.error.any() else 0)]
    dim = step.arguments.get("dim", -1 if has_values else None)
    value, error = (part.flatten() if dim is None else part.movedim(dim, -1) for part in (x.value.double(), x.error))
    has_axis = dim is not None and places.dim() == x.value.dim()
    picked = value.gather(-1, places.movedim(dim or 0, -1) if has_axis else places.reshape(*value.shape[:-1], 1))
    reach, ranked = 2 * error.amax(-1, keepdim=True), value.sort(-1).values.contiguous()
    low, high = (torch.searchsorted(ranked, (picked + sign * reach).contiguous(), right=sign > 0) for sign in (-1, 1))
    breaks_ties = step.name not in ("topk", "sort") or bool(step.arguments.get("stable"))
    open_ones = torch.where((high - low > 1) & ((reach > 0) | (not breaks_ties)), math.inf, 0)
    return [*errors, open_ones.movedim(-1, dim or 0) if has_axis else open_ones.reshape(places.shape)]
