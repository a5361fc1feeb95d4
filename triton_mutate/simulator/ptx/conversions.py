"""PTX's `cvt`."""

import numpy as np

from triton_mutate.ir.dtypes import bits, widen
from triton_mutate.simulator import floats
from triton_mutate.simulator.ptx.machine import FLOATS, FP8_PAIRS, INTEGERS, PAIRS, Form, Meaning, decodes, pack, split
from triton_mutate.simulator.ptx.reals import ROUNDINGS, finished, flushing

_PAIRED = PAIRS | FP8_PAIRS


def _extended(name: str) -> str:
    """An integer result fills its register, however wide that is, with its sign or with zeros."""
    return f"{name[0]}64"


def _to_float(form: Form, x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if "satfinite" in form.flags:
        x = floats.saturated(floats.double(x), dtype)
    return finished(form, floats.round_to(x, dtype, ROUNDINGS[form.pick("rn rz rm rp", "rn")]))


@decodes("cvt")
def _between_integers(form: Form) -> Meaning | None:
    if not form.allows("sat", types=2) or not {*form.types} <= INTEGERS.keys():
        return None
    new, old = (np.iinfo(INTEGERS[name]) for name in form.types)
    low, high = (max(new.min, old.min), min(new.max, old.max)) if form.flags else (old.min, old.max)
    return Meaning(lambda x: x.clip(low, high).astype(new.dtype), _extended(form.types[0]), [form.type])


@decodes("cvt")
def _to_whole_number(form: Form) -> Meaning | None:
    mode, result = form.pick("rni rzi rmi rpi"), form.types[0]
    if not mode or not form.allows(f"{mode} ftz sat", types=2) or form.type not in FLOATS:
        return None

    def whole(x: np.ndarray) -> np.ndarray:
        return floats.TO_WHOLE[ROUNDINGS[mode[:2]]](widen(flushing(form, x)))

    if result in INTEGERS:
        return Meaning(lambda x: floats.to_integer(whole(x), INTEGERS[result]), _extended(result), [form.type])
    return Meaning(lambda x: finished(form, whole(x)), result, [form.type]) if result == form.type else None


@decodes("cvt")
def _to_floats(form: Form) -> Meaning | None:
    result, source = form.types[0], form.type
    if not form.allows(f"{form.pick('rn rz rm rp')} ftz sat satfinite relu", types=2):
        return None

    def convert(x: np.ndarray) -> np.ndarray:
        converted = _to_float(form, flushing(form, x) if source == "f32" else x, (FLOATS | _PAIRED)[result])
        return flushing(form, converted) if result == "f32" else converted

    if result in FLOATS and source in FLOATS | INTEGERS:
        return Meaning(convert, result, [source])
    if result in _PAIRED and source == "f32":
        return Meaning(lambda high, low: pack([convert(low), convert(high)]), result, [source] * 2)
    if result in _PAIRED and source in _PAIRED:
        return Meaning(lambda pair: pack([convert(x) for x in split(pair, _PAIRED[source])]), result, [source])
    return None


@decodes("cvt")
def _to_tf32(form: Form) -> Meaning | None:
    mode = form.pick("rna rn rz")
    if form.types != ("tf32", "f32") or form.flags != {mode}:
        return None

    def run(x: np.ndarray) -> np.ndarray:
        half = {"rna": 0x1000, "rn": 0xFFF + (bits(x) >> 13 & 1), "rz": 0}[mode]
        return np.where(np.isnan(x), 0x7FFFE000, bits(x) + half & 0xFFFFE000)

    return Meaning(run, "tf32", ["f32"])
