"""PTX's moves, comparisons, and operations on bits and predicates."""

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.simulator import floats, integers
from triton_mutate.simulator.ptx.machine import FLOATS, INTEGERS, PAIRS, Form, Function, Meaning, decodes, split

_BOOLEAN: dict[str, Function] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def _look_up(a: np.ndarray, b: np.ndarray, c: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Bit n of `table` is the result for the bits of a, b and c that spell n."""
    result = np.zeros(1, a.dtype)
    for row in range(8):
        if int(table.flat[0]) >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _count(x: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A number of bits, in the type of `like`. NumPy's shifts, like PTX's, move every bit out if it is the width."""
    return np.minimum(x, 8 * like.itemsize).astype(like.dtype)


def _extract(a: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    spare = 8 * a.itemsize - _count(length & 255, a)
    return np.where(length & 255, a >> _count(start & 255, a) << spare >> spare, 0)


def _insert(field: np.ndarray, into: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    shift = _count(start & 255, into)
    mask = (1 << _count(length & 255, into)) - 1 << shift
    return into & ~mask | field << shift & mask


# Each function, with the types of its result and its sources. T is the instruction's own.
_SIMPLE: dict[str, tuple[Function, str]] = {
    **{name: (function, "T T T") for name, function in _BOOLEAN.items()},
    "not": (np.invert, "T T"),
    "cnot": (np.logical_not, "T T"),
    "shl": (lambda a, count: a << _count(count, a), "T T u32"),
    "shr": (lambda a, count: a >> _count(count, a), "T T u32"),
    "popc": (integers.count_ones, "u32 T"),
    "clz": (integers.leading_zeros, "u32 T"),
    "brev": (integers.reverse, "T T"),
    "bfe": (_extract, "T T u32 u32"),
    "bfi": (_insert, "T T T u32 u32"),
    "lop3": (_look_up, "b32 b32 b32 b32 b32"),
    "prmt": (integers.permute_bytes, "b32 b32 b32 b32"),
}


@decodes(*_SIMPLE)
def _simple(form: Form) -> Meaning | None:
    function, types = _SIMPLE[form.name]
    result, *sources = types.replace("T", form.type).split()
    takes_type = form.type in INTEGERS or (form.type == "pred" and form.name in (*_BOOLEAN, "not"))
    return Meaning(function, result, sources) if takes_type and form.allows("") else None


@decodes("mov")
def _move(form: Form) -> Meaning | None:
    return Meaning(lambda x: x, form.type, [form.type]) if form.allows("") else None


def _choose(a: np.ndarray, b: np.ndarray, first: np.ndarray) -> np.ndarray:
    return np.where(first, a, b)


@decodes("selp")
def _select(form: Form) -> Meaning | None:
    types = [form.type, form.type, "pred"]
    return Meaning(_choose, form.type, types) if form.allows("") else None


@decodes("slct")
def _select_by_sign(form: Form) -> Meaning | None:
    if not form.allows("", types=2) or form.type not in ("s32", "f32"):
        return None
    return Meaning(lambda a, b, c: _choose(a, b, c >= 0), form.types[0], [form.types[0], *form.types])


@decodes("bfind")
def _find_top_bit(form: Form) -> Meaning | None:
    def run(x: np.ndarray) -> np.ndarray:
        top = integers.bit_length(np.where(x < 0, ~x, x)) - 1
        return np.where(top < 0, top, 8 * x.itemsize - 1 - top) if form.flags else top

    return Meaning(run, "s32", [form.type]) if form.type in INTEGERS and form.allows("shiftamt") else None


@decodes("shf")
def _funnel_shift(form: Form) -> Meaning | None:
    def run(low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        count = np.minimum(count, 32) if "clamp" in form.flags else count & 31
        return integers.join(low, high) >> (32 - count if "l" in form.flags else count)

    return Meaning(run, "b32", ["b32"] * 3) if form.flags == {form.pick("l r"), form.pick("clamp wrap")} else None


def _comparison(form: Form) -> tuple[Function, Function | None] | None:
    """The comparison of `setp` or `set`, and what combines it with a third operand."""
    combine = form.pick("and or xor")
    names = form.flags - {combine, "ftz"}
    if len(names) != 1:
        return None
    (name,), combined = names, _BOOLEAN.get(combine)
    if form.type in INTEGERS and "ftz" not in form.flags:
        if name in _UNSIGNED_COMPARISONS:
            return lambda a, b: floats.COMPARISONS[_UNSIGNED_COMPARISONS[name]](bits(a), bits(b)), combined
        return (floats.COMPARISONS[name], combined) if name in floats.COMPARISONS else None
    if form.type not in FLOATS | PAIRS or not (name in ("num", "nan") or name.removesuffix("u") in floats.COMPARISONS):
        return None
    predicate = {"num": "ord", "nan": "uno"}.get(name, f"{name[2:] or 'o'}{name[:2]}")
    prepare = floats.flushed if "ftz" in form.flags else lambda x: x
    return lambda a, b: floats.compare(predicate, prepare(a), prepare(b)), combined


@decodes("setp")
def _set_predicates(form: Form) -> Meaning | None:
    if len(form.types) != 1 or not (found := _comparison(form)):
        return None
    compare, combine = found

    def run(a: np.ndarray, b: np.ndarray, *third: np.ndarray) -> np.ndarray:
        if form.type in PAIRS:
            both = list(map(compare, split(a, PAIRS[form.type]), split(b, PAIRS[form.type])))
        else:
            both = [holds := compare(a, b), ~holds]
        return np.stack([combine(holds, *third) for holds in both] if combine else both)

    return Meaning(run, "pred", [form.type, form.type, *["pred"] * bool(combine)])


@decodes("set")
def _set(form: Form) -> Meaning | None:
    result = form.types[0]
    if (
        len(form.types) != 2
        or form.type in PAIRS
        or result not in FLOATS | INTEGERS
        or not (found := _comparison(form))
    ):
        return None
    compare, combine = found

    def run(a: np.ndarray, b: np.ndarray, *third: np.ndarray) -> np.ndarray:
        holds = combine(compare(a, b), *third) if combine else compare(a, b)
        return np.where(holds, 1 if result in FLOATS else -1, 0)

    return Meaning(run, result, [form.type, form.type, *["pred"] * bool(combine)])
