"""The functions of CUDA's libdevice. The accurate ones are worked out in fp64 and rounded once."""

import re
from functools import partial, reduce

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import bits, is_float
from triton_mutate.ir.module import Operation
from triton_mutate.simulator import floats, integers
from triton_mutate.simulator.floats import approximate, double, flushed, to_integer
from triton_mutate.simulator.frame import Run, implements
from triton_mutate.simulator.ops.arithmetic import Function, special, unsigned


def _round(x: np.ndarray) -> np.ndarray:
    """Halves go away from zero."""
    return np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x)


def _sine_of_half_turns(x: np.ndarray) -> np.ndarray:
    whole = np.rint(x)
    return np.where(x == whole, x * 0, np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2)))


def _remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    rest = np.fmod(x, 2 * y)
    return np.where(np.isinf(y) | (rest == 0), rest, rest - y * np.rint(rest / y))


def _exponent(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log(abs(x)))


def _norm(*sides: np.ndarray) -> np.ndarray:
    return reduce(np.hypot, sides)


def _average(a: np.ndarray, b: np.ndarray, up: int = 0) -> np.ndarray:
    return a.astype(np.int64) + b + up >> 1


def _bessel(name: str, at_infinity: Function = np.zeros_like) -> Function:
    """SciPy gives NaN at infinity. The last operand is the point, after any order."""

    def run(*operands: np.ndarray) -> np.ndarray:
        x = operands[-1]
        return np.where(x == np.inf if name[0] == "y" else np.isinf(x), at_infinity(x), special(name)(*operands))

    return run


_AS_IN_NUMPY = (
    "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh atan2 exp exp2 expm1 log log2 log10 log1p sqrt cbrt "
    "floor ceil trunc rint fabs abs fmin fmax fmod hypot copysign isnan isinf signbit ldexp"
)
_AS_IN_SCIPY = "erf erfc erfcx erfinv erfcinv"
_IN_FP64: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: special(name) for name in _AS_IN_SCIPY.split()},
    **{name: _bessel(name) for name in "j0 j1 y0 y1 yn".split()},
    **dict.fromkeys(["nearbyint", "llrint"], np.rint),
    **dict.fromkeys(["round", "llround"], _round),
    **dict.fromkeys(["pow", "powi"], np.power),
    **dict.fromkeys(["finite", "isfinited"], np.isfinite),
    **dict.fromkeys(["divide", "fdivide"], np.divide),
    **dict.fromkeys(["rsqrt", "frsqrt_rn"], lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(["norm3d", "norm4d"], _norm),
    **dict.fromkeys(["rhypot", "rnorm3d", "rnorm4d"], lambda *sides: 1 / _norm(*sides)),
    "isnand": np.isnan,
    "isinfd": np.isinf,
    "signbitd": np.signbit,
    "fma": floats.fused_multiply_add,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10.0**x,
    "sinpi": _sine_of_half_turns,
    "cospi": lambda x: _sine_of_half_turns(0.5 - abs(x) % 2) + 0.0,
    "saturate": floats.unit_interval,
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "remainder": _remainder,
    "scalbn": np.ldexp,
    "logb": _exponent,
    "ilogb": lambda x: np.where(np.isnan(x), -np.inf, _exponent(x)),
    "jn": lambda order, x: np.where(order < 0, np.nan, _bessel("jv")(order, x)),
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, special("gammaln")(x)),
    "tgamma": special("gamma"),
    "normcdf": special("ndtr"),
    "normcdfinv": special("ndtri"),
    "cyl_bessel_i0": _bessel("i0", np.abs),
    "cyl_bessel_i1": _bessel("i1", np.positive),
}
_IN_OWN_TYPE: dict[str, Function] = {
    **dict.fromkeys(["nextafter", "nextafterf"], np.nextafter),
    **dict.fromkeys(["mulhi", "mul64hi"], integers.multiply_high),
    **dict.fromkeys(["umulhi", "umul64hi"], unsigned(integers.multiply_high)),
    **dict.fromkeys(["popc", "popcll"], integers.count_ones),
    **dict.fromkeys(["ffs", "ffsll"], lambda x: integers.count_ones(x ^ (x - 1)) * (x != 0)),
    **dict.fromkeys(["clz", "clzll"], integers.leading_zeros),
    **dict.fromkeys(["brev", "brevll"], integers.reverse),
    "llabs": np.abs,
    "byte_perm": lambda low, high, selectors: integers.permute_bytes(low, high, selectors & 0x7777),
    "mul24": integers.multiply_24,
    "umul24": unsigned(integers.multiply_24),
    "sad": integers.add_difference,
    "usad": unsigned(integers.add_difference),
    "hadd": _average,
    "uhadd": unsigned(_average),
    "rhadd": partial(_average, up=1),
    "urhadd": unsigned(partial(_average, up=1)),
    "double2hiint": lambda x: bits(x) >> 32,
    "double2loint": bits,
    "hiloint2double": lambda high, low: integers.join(low, high).view(np.float64),
    "rcp64h": lambda x: (bits(1 / (bits(x) >> 32 << 32).view(np.float64)) >> 32 << 32).view(np.float64),
    "fast_sinf": partial(approximate, "sin"),
    "fast_cosf": partial(approximate, "cos"),
    "fast_tanf": lambda x: floats.divide_fast(approximate("sin", x), approximate("cos", x)),
    "fast_log2f": partial(approximate, "lg2"),
    "fast_logf": lambda x: approximate("lg2", x) * np.float32(np.log(2)),
    "fast_log10f": lambda x: approximate("lg2", x) * np.float32(np.log10(2)),
    "fast_expf": lambda x: approximate("ex2", x * floats.LOG2_E),
    "fast_exp10f": lambda x: approximate("ex2", x * np.float32(np.log2(10))),
    "fast_powf": lambda x, y: approximate("ex2", y * approximate("lg2", x)),
    "fast_fdividef": floats.divide_fast,
}
_ROUNDED = re.compile(r"(?:[fd](add|sub|mul|div|rcp|sqrt)|(fma)f?)_(r[nzdu])")
_CONVERSION = re.compile(r"(u?)(?:float|double|int|ll)2(u?)(?:float|double|int|ll)_(r[nzdu])")
_ON_AMD = re.compile(r"__ocml_(\w+)_f\d+|__triton_hip_(?:fast_)?(\w+)")


def _conversion(from_unsigned: bool, to_unsigned: bool, mode: str, dtype: np.dtype) -> Function:
    if is_float(dtype):
        return lambda x: floats.round_to(bits(x) if from_unsigned else x, dtype, mode)
    return lambda x: to_integer(floats.TO_WHOLE[mode](x), np.dtype(f"u{dtype.itemsize}") if to_unsigned else dtype)


def _through_fp64(function: Function, dtype: np.dtype) -> Function:
    def run(*operands: np.ndarray) -> np.ndarray:
        result = function(*(double(x) if is_float(x.dtype) else x for x in operands))
        return to_integer(result, dtype) if result.dtype.kind == "f" and dtype.kind == "i" else result

    return run


def _find(symbol: str, dtype: np.dtype) -> Function:
    name = _ON_AMD.sub(r"\1\2", symbol.removeprefix("__nv_"))
    if name != symbol:
        if name in _IN_OWN_TYPE:
            return _IN_OWN_TYPE[name]
        if found := _ROUNDED.fullmatch(name):
            return partial(floats.rounded_once, found[1] or found[2], found[3])
        if found := _CONVERSION.fullmatch(name):
            return _conversion(bool(found[1]), bool(found[2]), found[3], dtype)
        if function := _IN_FP64.get(name) or _IN_FP64.get(name.removesuffix("f")):
            return _through_fp64(function, dtype)
    raise Unsupported(f"the simulator lacks the external function `{symbol}`")


@implements("tt.extern_elementwise")
def _extern(op: Operation) -> Run:
    symbol, dtype = op.attributes["symbol"], op.types[-1].dtype
    if "_as_" in symbol:
        return lambda frame, x: x.view(dtype)
    function = _find(symbol, dtype)

    flushes = symbol.startswith("__nv_") and symbol not in ("__nv_logf", "__nv_log2f", "__nv_log10f")

    def flush(x: np.ndarray) -> np.ndarray:
        """Triton builds libdevice to take denormals of fp32 for zero, though its logarithms scale them first."""
        return flushed(x) if x.dtype == floats.FLOAT32 and flushes else x

    return lambda frame, *operands: flush(function(*map(flush, operands)).astype(dtype, copy=False))
