"""PTX's arithmetic on floats, and on pairs of them in one register."""

from functools import partial

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import widen
from triton_mutate.simulator import floats
from triton_mutate.simulator.ptx.machine import FLOATS, PAIRS, Form, Function, Meaning, decodes, pack, split

ROUNDINGS = {"rn": "rn", "rz": "rz", "rm": "rd", "rp": "ru"}
_SOURCES = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "rcp": 1, "sqrt": 1}


def flushing(form: Form, x: np.ndarray) -> np.ndarray:
    return floats.flushed(x) if "ftz" in form.flags else x


def finished(form: Form, x: np.ndarray) -> np.ndarray:
    """What the modifiers do to a result."""
    if "relu" in form.flags:
        x = np.where(widen(x) <= 0, np.zeros(1, x.dtype), x)
    return floats.unit_interval(widen(x)).astype(x.dtype) if "sat" in form.flags else x


def _on_floats(form: Form, function: Function, sources: int, flags: str) -> Meaning | None:
    if form.type not in FLOATS | PAIRS or not form.allows(f"ftz {flags}"):
        return None

    def single(*operands: np.ndarray) -> np.ndarray:
        result = function(*(flushing(form, operand) for operand in operands))
        return finished(form, flushing(form, result.astype(operands[0].dtype, copy=False)))

    def paired(*operands: np.ndarray) -> np.ndarray:
        return pack(list(map(single, *(split(operand, PAIRS[form.type]) for operand in operands))))

    return Meaning(paired if form.type in PAIRS else single, form.type, [form.type] * sources)


@decodes(*_SOURCES)
def _rounded(form: Form) -> Meaning | None:
    mode = form.pick("rn rz rm rp", "rn")
    function = partial(floats.rounded_once, form.name.replace("mad", "fma"), ROUNDINGS[mode])
    return _on_floats(form, function, _SOURCES[form.name], f"{mode} sat relu")


@decodes(*floats.APPROXIMATE)
def _approximate(form: Form) -> Meaning | None:
    if "approx" not in form.flags or (form.type == "f64" and "ftz" in form.flags):  # that one sees only 32 bits
        return None
    return _on_floats(form, partial(floats.approximate, form.name), 1, "approx")


@decodes("div")
def _divide_roughly(form: Form) -> Meaning | None:
    kind = form.pick("approx full")
    function = floats.divide if kind == "full" else floats.divide_fast
    return _on_floats(form, function, 2, kind) if kind and form.type == "f32" else None


@decodes("abs", "neg")
def _change_sign(form: Form) -> Meaning | None:
    return _on_floats(form, np.abs if form.name == "abs" else np.negative, 1, "")


@decodes("copysign")
def _copy_sign(form: Form) -> Meaning | None:
    return _on_floats(form, lambda sign, size: np.copysign(size, sign), 2, "")


@decodes("min", "max")
def _extreme(form: Form) -> Meaning | None:
    if len(form.flags & {"xorsign", "abs"}) == 1:
        return None

    def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = widen(a), widen(b)
        x, y = (abs(a), abs(b)) if "abs" in form.flags else (a, b)
        result = floats.extreme(form.name, x, y, "NaN" in form.flags)
        return np.where(np.signbit(a) ^ np.signbit(b), -result, result) if "abs" in form.flags else result

    return _on_floats(form, run, 2, "NaN xorsign abs")


def _is_denormal(x: np.ndarray) -> np.ndarray:
    return (x != 0) & (abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal)


_TESTS: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda x: ~np.isnan(x),
    "notanumber": np.isnan,
    "normal": lambda x: np.isfinite(x) & ~_is_denormal(x),  # zero counts
    "subnormal": _is_denormal,
}


@decodes("testp")
def _test(form: Form) -> Meaning | None:
    name = form.pick(" ".join(_TESTS))
    return Meaning(_TESTS[name], "pred", [form.type]) if name and form.type in FLOATS and form.allows(name) else None
