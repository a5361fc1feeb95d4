"""PTX's arithmetic on integers."""

import numpy as np

from triton_mutate.simulator import integers
from triton_mutate.simulator.ptx.machine import INTEGERS, Form, Function, Meaning, decodes, split

_PLAIN: dict[str, tuple[Function, int]] = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "div": (integers.divide, 2),
    "rem": (integers.remainder, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
    "sad": (integers.add_difference, 3),
}


@decodes(*_PLAIN)
def _plain(form: Form) -> Meaning | None:
    function, count = _PLAIN[form.name]
    if form.name in ("add", "sub") and form.flags == {"sat"} and form.types == ("s32",):
        return Meaning(lambda a, b: function(a.astype(np.int64), b).clip(-(2**31), 2**31 - 1), "s32", ["s32"] * 2)
    return Meaning(function, form.type, [form.type] * count) if form.type in INTEGERS and form.allows("") else None


@decodes("mul", "mad", "mul24", "mad24")
def _multiply(form: Form) -> Meaning | None:
    part, is_short = form.pick("lo hi wide"), form.name.endswith("24")
    if form.type not in INTEGERS or not part or not form.allows(part):
        return None
    result = f"{form.type[0]}{2 * int(form.type[1:])}" if part == "wide" else form.type
    if result not in INTEGERS or (is_short and (part == "wide" or form.type[1:] != "32")):
        return None

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if is_short:
            return (integers.multiply_24(a, b) >> 16 * (part == "hi")).astype(a.dtype)
        return integers.multiply_high(a, b) if part == "hi" else a.astype(INTEGERS[result]) * b

    if form.name.startswith("mul"):
        return Meaning(product, result, [form.type] * 2)
    return Meaning(lambda a, b, c: product(a, b) + c, result, [form.type, form.type, result])


@decodes("dp4a", "dp2a")
def _dot_product(form: Form) -> Meaning | None:
    half = form.pick("lo hi")
    if not form.allows(half, types=2) or not {*form.types} <= {"s32", "u32"} or bool(half) != (form.name == "dp2a"):
        return None

    def run(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
        left = split(a, np.dtype(f"{a.dtype.kind}{2 if half else 1}"))
        right = split(b, np.dtype(f"{b.dtype.kind}1"))[2 * (half == "hi") :]
        return sum((x.astype(np.int32) * y for x, y in zip(left, right, strict=False)), total)

    return Meaning(run, "s32", [*form.types, "s32"])
