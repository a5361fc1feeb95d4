"""Floating-point arithmetic as NVIDIA's GPUs do it, for the IR's ops, libdevice and inline PTX alike."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import bits, is_narrow, widen

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
SMALLEST_NORMAL = np.float32(2.0**-126)
LOG2_E = np.float32(np.log2(np.e))
TO_WHOLE: dict[str, Callable[..., np.ndarray]] = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
COMPARISONS: dict[str, Callable[..., np.ndarray]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
# A result in fp64, and a number with the sign of what that lacks of the true result.
Exact = tuple[np.ndarray, Any]


def double(x: np.ndarray) -> np.ndarray:
    return widen(x).astype(np.float64, copy=False)


def flushed(x: np.ndarray) -> np.ndarray:
    """With zeros in place of denormals."""
    return (x * (abs(widen(x)) >= ml_dtypes.finfo(x.dtype).smallest_normal)).astype(x.dtype, copy=False)


def saturated(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Within the finite range of `dtype`. NaN stays."""
    largest = float(ml_dtypes.finfo(dtype).max)
    return x.clip(-largest, largest)


def unit_interval(x: np.ndarray) -> np.ndarray:
    """Between 0 and 1. NaN gives 0."""
    return np.where(x > 0, np.minimum(x, 1), 0)


def compare(predicate: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With LLVM's predicates: `olt` is false for NaN, and `ult` true."""
    a, b = widen(a), widen(b)
    if predicate in ("oeq", "une", "olt", "ole", "ogt", "oge"):  # as NumPy treats NaN
        return COMPARISONS[predicate[1:]](a, b)
    unordered = np.isnan(a) | np.isnan(b)
    if predicate in ("ord", "uno"):
        return unordered ^ (predicate == "ord")
    compared = COMPARISONS[predicate[1:]](a, b)
    return compared | unordered if predicate[0] == "u" else compared & ~unordered


def extreme(name: str, a: np.ndarray, b: np.ndarray, keeps_nan: bool) -> np.ndarray:
    """The `min` or the `max`, for which -0 is less than 0."""
    if name == "min":
        return -extreme("max", -a, -b, keeps_nan)
    return np.where(a == b, (bits(a) & bits(b)).view(a.dtype), (np.maximum if keeps_nan else np.fmax)(a, b))


def to_integer(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Towards zero, and saturating. NaN gives zero, or the top bit alone if either type has 64 bits."""
    bounds, wide = np.iinfo(dtype), double(x)
    nan = (bounds.min or bounds.max // 2 + 1) if 8 in (x.itemsize, dtype.itemsize) else 0
    inside = np.where(np.isnan(wide), float(nan), wide).clip(bounds.min, np.nextafter(bounds.max + 1.0, 0))
    return np.where(wide >= bounds.max, dtype.type(bounds.max), inside.astype(dtype))


def _sum(a: np.ndarray, b: np.ndarray) -> Exact:
    """Knuth's two-sum."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _product(a: np.ndarray, b: np.ndarray) -> Exact:
    """Dekker's two-product."""
    a_high, b_high = ((bits(x) + 2**26 & 2**64 - 2**27).view(np.float64) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Exact:
    product, product_error = _product(a, b)
    total, total_error = _sum(product, c)
    error = total_error + product_error
    better, rest = _sum(total, error)
    return np.where(np.isfinite(error) & (error != 0), better, total), rest


def _quotient(a: np.ndarray, b: np.ndarray) -> Exact:
    quotient = a / b
    return quotient, _multiply_add(-quotient, b, a)[0] * np.sign(b)


def _root(a: np.ndarray) -> Exact:
    root = np.sqrt(a)
    return root, _multiply_add(-root, root, a)[0]


EXACT: dict[str, Callable[..., Exact]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, -b),
    "mul": _product,
    "fma": _multiply_add,
    "div": _quotient,
    "rcp": lambda a: _quotient(np.ones_like(a), a),
    "sqrt": _root,
}


def round_to(value: np.ndarray, dtype: np.dtype, mode: str, rest: Any = 0) -> np.ndarray:
    """Round to nearest (`rn`), towards zero (`rz`), down (`rd`) or up (`ru`)."""
    value = value.astype(np.longdouble) if value.dtype.kind in "iu" else widen(value)
    nearest = (value.astype(np.float64) if is_narrow(dtype) else value).astype(dtype)
    if mode == "rn":
        return nearest
    lacking = np.where(value == widen(nearest), rest, value - widen(nearest))
    direction = {"rd": -1, "ru": 1}.get(mode) or -np.sign(widen(nearest))
    beyond = np.asarray(direction * np.inf).astype(dtype)
    return np.where(lacking * direction > 0, np.nextafter(nearest, beyond), nearest)


def rounded_once(name: str, mode: str, *operands: np.ndarray) -> np.ndarray:
    """One of the operations in `EXACT`, in its operands' type."""
    if mode == "rd" and name in ("add", "sub", "fma"):  # so that what cancels gives -0
        *factors, a, b = operands
        return -rounded_once(name, "ru", *factors, -a, -b)
    value, rest = EXACT[name](*map(double, operands))
    return round_to(value, operands[0].dtype, mode, rest)


def fused_multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The next wider float holds the product exactly."""
    if a.dtype == FLOAT64:
        return _multiply_add(a, b, c)[0]
    if a.dtype != FLOAT32:
        return (widen(a) * widen(b) + widen(c)).astype(a.dtype)
    a, b = (a, b) if a.size >= b.size else (b, a)
    wide = a.astype(np.float64)
    for step, operand in ((np.multiply, b), (np.add, c)):
        fits = operand.size == 1 or all(mine >= its for mine, its in zip(wide.shape, operand.shape, strict=True))
        wide = step(wide, operand if operand.size == wide.size else double(operand), out=wide if fits else None)
    return wide.astype(np.float32)


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What `/` compiles to. In fp32 it multiplies by the reciprocal, so 41 / 41 is less than 1."""
    if b.dtype != FLOAT32:
        return a / b
    quotient, size = a * np.reciprocal(b), abs(b)
    if size.min() >= SMALLEST_NORMAL and size.max() <= 2.0**126:
        return quotient
    return np.where((size >= SMALLEST_NORMAL) & (size <= 2.0**126), quotient, a / b)


def divide_fast(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`div.approx`, which gives zero for a divisor above 2**126."""
    return np.where(abs(b) > 2.0**126, a * np.copysign(np.float32(0), b), divide(a, b))


# Each approximate instruction, with the bound on its error in fp32 that the PTX manual gives for x and the result y.
_APPROXIMATE: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "tanh": (np.tanh, lambda x, y: 2**-11 * abs(y)),
    "ex2": (np.exp2, lambda x, y: 2**-22 * y * (x != np.rint(x))),
    "lg2": (np.log2, lambda x, y: 2**-22 * np.maximum(abs(y), 1)),
    "sin": (np.sin, lambda x, y: 2**-21 + 2**-24 * abs(x)),
    "cos": (np.cos, lambda x, y: 2**-21 + 2**-24 * abs(x)),
    "rcp": (np.reciprocal, lambda x, y: 2**-23 * abs(y)),
    "sqrt": (np.sqrt, lambda x, y: 2**-23 * y),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda x, y: 2**-23 * y),
}
APPROXIMATE = frozenset(_APPROXIMATE)


def approximate(name: str, x: np.ndarray) -> np.ndarray:
    """An `.approx` instruction. Its error is spread over what the manual allows, and is the same for the same input.

    A result that fp32 holds exactly has none, as on the hardware: the root of 4, or the tanh of a large number.
    """
    function, bound = _APPROXIMATE[name]
    wide = double(x)
    true = function(wide)
    if x.dtype == FLOAT64:
        return true
    nearest = true.astype(np.float32)
    noise = (bits(wide.astype(np.float32)) * np.uint32(0x9E3779B1)).view(np.int32) / 2**31
    error = np.maximum(bound(wide, true) - 2**-24 * abs(true), 0) * noise  # rounding adds the rest
    is_exact = (nearest == true) | ~np.isfinite(error) | (name == "tanh") & (abs(nearest) == 1)
    result = np.where(is_exact, true, true + error)
    return (result.clip(-1, 1) if name in ("tanh", "sin", "cos") else result).astype(x.dtype)
