"""Functions of CUDA's libdevice, and the single instructions of inline PTX that mean the same as one."""

import re

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import bits, is_float, widen
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.floats import fused_multiply_add, to_integer
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ops.arithmetic import Function, multiply_high, special, unsigned

_AS_IN_NUMPY = (
    "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh atan2 exp exp2 expm1 log log2 log10 log1p sqrt cbrt "
    "floor ceil trunc rint fabs abs fmin fmax fmod hypot copysign isnan isinf signbit ldexp"
)
_AS_IN_SCIPY = "erf erfc erfcx erfinv erfcinv j0 j1 y0 y1"
_FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: special(name) for name in _AS_IN_SCIPY.split()},
    **dict.fromkeys(["nearbyint", "llrint"], np.rint),
    **dict.fromkeys(["round", "llround"], lambda x: np.copysign(np.floor(abs(x) + 0.5), x)),
    **dict.fromkeys(["pow", "powi"], np.power),
    **dict.fromkeys(["finite", "isfinited"], np.isfinite),
    **dict.fromkeys(["divide", "fdivide", "div"], np.divide),
    "isnand": np.isnan,
    "isinfd": np.isinf,
    "signbitd": np.signbit,
    "llabs": np.abs,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": fused_multiply_add,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10.0**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "remainder": lambda x, y: x - y * np.rint(x / y),
    "scalbn": np.ldexp,
    "lgamma": special("gammaln"),
    "tgamma": special("gamma"),
    "normcdf": special("ndtr"),
    "normcdfinv": special("ndtri"),
    "cyl_bessel_i0": special("i0"),
    "cyl_bessel_i1": special("i1"),
    "mulhi": multiply_high,
    "umulhi": unsigned(multiply_high),
    **dict.fromkeys(["popc", "popcll"], lambda x: np.bitwise_count(bits(x))),
    **dict.fromkeys(["ffs", "ffsll"], lambda x: np.bitwise_count(bits(x ^ (x - 1))) * (x != 0)),
    "clz": lambda x: 32 - np.frexp(bits(x).astype(np.float64))[1],
}
_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
_PTX = re.compile(r"\s*(\w+)(?:\.(?:approx|rn|full|ftz))*\.f32 \$0((?:, ?\$\d)+);\s*")
_PTX_NAMES = {"ex2": "exp2", "lg2": "log2", "max": "fmax", "min": "fmin"}


def _apply(function: Function, dtype: np.dtype) -> Run:
    """Work in fp64, so that the result is rounded once."""

    def run(frame: Frame, *operands: np.ndarray) -> np.ndarray:
        result = function(*(widen(x).astype(np.float64) if is_float(x.dtype) else x for x in operands))
        return to_integer(result, dtype) if result.dtype.kind == "f" and dtype.kind == "i" else result.astype(dtype)

    return run


@implements("tt.extern_elementwise")
def _extern(op: Operation) -> Run:
    symbol, dtype = op.attributes["symbol"], op.types[-1].dtype
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    name = re.sub(r"__ocml_(\w+)_f\d+|__triton_hip_(?:fast_)?(\w+)", r"\1\2", name)  # AMD's names for the same
    if name != symbol:
        if "_as_" in name:
            return lambda frame, x: x.view(dtype)
        if found := re.fullmatch(r"(?:float|double)2(?:int|ll)_(r[nzdu])", name):
            return _apply(_ROUNDINGS[found[1]], dtype)
        if re.fullmatch(r"(?:int|ll|double)2(?:float|double)_rn", name):
            return lambda frame, x: x.astype(dtype)
        bare = name.removesuffix("_rn")
        for spelling in (name, bare, bare.removesuffix("f"), *([bare[1:]] if bare != name else [])):
            if spelling in _FUNCTIONS:
                return _apply(_FUNCTIONS[spelling], dtype)
    raise Unsupported(f"the simulator lacks the external function `{symbol}`")


@implements("tt.elementwise_inline_asm")
def _inline_ptx(op: Operation) -> Run:
    text = re.sub(r"[\n\t]", " ", op.strings[0])
    found = _PTX.fullmatch(text)
    name = found and _PTX_NAMES.get(found[1], found[1])
    if (
        not found
        or name not in _FUNCTIONS
        or any(kind.element != "f32" for kind in op.types)
        or op.attributes.get("packed_element") != 1
    ):
        raise Unsupported(f"the simulator lacks the inline assembly `{text.strip()[:60]}`")
    order, run = [int(digit) - 1 for digit in re.findall(r"\d", found[2])], _apply(_FUNCTIONS[name], op.types[-1].dtype)
    return lambda frame, *operands: run(frame, *(operands[index] for index in order))
