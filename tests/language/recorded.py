"""Expressions whose results on an H100 are kept in h100.npz, and their inputs, which are rich in special values.

After a change, record them again there:

    PYTHONPATH=tests python tests/language/recorded.py tests/language/h100.npz
"""

import math
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product

import ml_dtypes
import numpy as np
import torch
from kernel_text import jit

LANES = 64
# Each kind of value: Triton's type for it, and NumPy's for its parts. `count` and `order` are small integers.
KINDS = {
    "f16": ("float16", np.float16),
    "bf16": ("bfloat16", ml_dtypes.bfloat16),
    "f32": ("float32", np.float32),
    "f64": ("float64", np.float64),
    "f16x2": ("int32", np.float16),
    "bf16x2": ("int32", ml_dtypes.bfloat16),
    "e4m3x2": ("int16", ml_dtypes.float8_e4m3fn),
    "e5m2x2": ("int16", ml_dtypes.float8_e5m2),
    **{
        f"{kind}{bits}": (f"{name}{bits}", f"{name}{bits}")
        for kind, name in (("s", "int"), ("u", "uint"), ("b", "int"))
        for bits in (8, 16, 32, 64)
    },
    **dict.fromkeys(["count", "order"], ("int32", np.int32)),
}
SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -1.5,
    2.5,
    2,
    200,
    -40000,
    3e9,
    -1e19,
    1e-6,
    1e-40,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]


def width(kind):
    return np.dtype(KINDS[kind][0]).itemsize


def draw(kind, seed):
    rng, dtype = random.Random(seed), np.dtype(KINDS[kind][1])
    count = LANES * width(kind) // dtype.itemsize
    if dtype.kind in "iu":
        top = 2 ** (8 * dtype.itemsize - 1)
        values = [0, 1, -1, top, top - 1] * 2 + [
            rng.getrandbits(64) >> rng.choice([0, 0, 42, 57]) for _ in range(count)
        ]
        values = [value % {"count": 70, "order": 6}.get(kind, 2**64) for value in values[:count]]
        rng.shuffle(values)
        return np.array(values, np.uint64).astype(dtype)
    values = SPECIAL + [(rng.random() - 0.4) * rng.choice([1, 2, 8, 40]) for _ in range(count - len(SPECIAL))]
    rng.shuffle(values)
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype)


@dataclass(frozen=True)
class Case:
    """`code` makes a value of the kind `result` from `a`, `b`, `c` and `d`, which are of the kinds in `sources`."""

    code: str
    result: str
    sources: tuple[str, ...]
    rtol: float = 0
    atol: float = 0

    def run(self):
        names = "abcd"[: len(self.sources)]
        lines = [
            f"{name} = tl.load({name}_ptr + i).to(tl.{KINDS[kind][0]}, bitcast=True)"
            for name, kind in zip(names, self.sources, strict=True)
        ]
        stored = f"({self.code}).to(tl.{KINDS[self.result][0]}).to(out_ptr.dtype.element_ty, bitcast=True)"
        body = "\n".join([f"i = tl.arange(0, {LANES})", *lines, f"tl.store(out_ptr + i, {stored})"])
        inputs = [draw(kind, seed).view(f"i{width(kind)}") for seed, kind in enumerate(self.sources)]
        tensors = [torch.from_numpy(array).cuda() for array in (np.zeros(LANES, f"i{width(self.result)}"), *inputs)]
        jit(", ".join(f"{name}_ptr" for name in ("out", *names)), body)[(1,)](*tensors)
        return tensors[0].cpu().numpy()


def assembly(text, kinds, rtol=0, atol=0, pack=1, constraints=None):
    """`kinds` names the result's, then the sources'. A bare instruction gets them as its operands, in that order."""
    result, *sources = kinds = kinds.split()
    if "$" not in text:
        text += " " + ", ".join(f"${number}" for number in range(len(kinds))) + ";"
    constraints = constraints or "=" + ",".join({2: "h", 4: "r", 8: "l"}[width(kind)] for kind in kinds)
    operands = ", ".join("abcd"[: len(sources)])
    code = f"tl.inline_asm_elementwise({text!r}, {constraints!r}, [{operands}], tl.{KINDS[result][0]}, True, {pack})"
    return text, Case(code, result, tuple(sources), rtol, atol)


def instructions(pattern, kinds, rtol=0, atol=0):
    """`add|sub.rn|rz.f32` stands for four instructions. In `kinds`, T is each one's last word."""
    for words in product(*(choices.split("|") for choices in pattern.split("."))):
        yield assembly(".".join(filter(None, words)), kinds.replace("T", words[-1]), rtol, atol)


def predicate(test, kinds):
    return assembly(f"{{ .reg .pred p, q; setp.gt.u32 q, 1, 0; {test}; selp.b32 $0, 1, 0, p; }}", f"b32 {kinds}")


def calls(names, kinds, rtol=0, atol=0):
    result, *sources = kinds.split()
    for name in names.split():
        code = f"libdevice.{name}({', '.join('abcd'[: len(sources)])})"
        yield f"{name}({', '.join(sources)})", Case(code, result, tuple(sources), rtol, atol)


def rounded(names):
    return " ".join(f"{name}_{mode}" for name in names.split() for mode in ("rn", "rz", "rd", "ru"))


def expression(code, kinds, rtol=0, atol=0):
    result, *sources = kinds.split()
    return f"{code} for {kinds}", Case(code, result, tuple(sources), rtol, atol)


TINY = 2.0**-126  # libdevice may flush less than this to zero
PTX = dict(
    [
        *instructions("add|sub|min|max|div|rem.s16|u32|s32|s64", "T T T"),
        *instructions("add|sub.sat.s32", "T T T"),
        *instructions("abs|neg.s32", "T T"),
        *instructions("mul.lo|hi.u16|s32|u32|s64|u64", "T T T"),
        *instructions("mul.wide.s32|u32", "s64 T T"),
        *instructions("mad.wide.s16", "s32 T T s32"),
        *instructions("mad|mad24.lo|hi.s32|u32", "T T T T"),
        *instructions("sad.s32|u32", "T T T T"),
        *instructions("dp4a.s32|u32.s32|u32", "s32 T T T"),
        *instructions("dp2a.lo|hi.s32.u32", "s32 T T T"),
        *instructions("and|or|xor.b32", "T T T"),
        *instructions("not|cnot|brev.b32|b64", "T T"),
        *instructions("popc|clz.b32|b64", "u32 T"),
        *instructions("bfind.|shiftamt.u32|s32|s64", "u32 T"),
        *instructions("shl.b16|b32|b64", "T T count"),
        *instructions("shr.s16|u32|s32|s64", "T T count"),
        *instructions("shf.l|r.clamp|wrap.b32", "T T T count"),
        *instructions("bfe.u32|s32|u64|s64", "T T count count"),
        *instructions("bfi.b32|b64", "T T T count count"),
        *instructions("prmt.b32", "T T T T"),
        *instructions("slct.b32.s32|f32", "b32 b32 b32 T"),
        *instructions("set.lt|neu.u32|f32.f32", "b32 T T"),
        *instructions("add|sub|mul|div.rn|rz|rm|rp.f32", "T T T"),
        *instructions("add|mul.|ftz|sat.f32", "T T T"),
        *instructions("fma.rn|rz|rm|rp.f32|f64", "T T T T"),
        *instructions("rcp|sqrt.rn|rz|rp.f32|f64", "T T"),
        *instructions("add|sub|mul|min|max.f16|f16x2|bf16|bf16x2", "T T T"),
        *instructions("fma.rn.|relu.f16|f16x2|bf16x2", "T T T T"),
        *instructions("min|max.|NaN.f32", "T T T"),
        *instructions("min|max.xorsign.abs.f32", "T T T"),
        *instructions("abs|neg.f32|f16x2", "T T"),
        *instructions("copysign.f32", "T T T"),
        *instructions("div.full|approx.f32", "T T T", 2**-21, TINY),
        *instructions("ex2|rcp|sqrt|rsqrt.approx.|ftz.f32", "T T", 2**-21, 2**-148),
        *instructions("lg2.approx.|ftz.f32", "T T", 2**-21, 2**-21),
        *instructions("tanh.approx.f32", "T T", 2**-10),
        *instructions("tanh|ex2.approx.f16|f16x2", "T T", 2**-9, 2**-23),
        *instructions("tanh.approx.bf16|bf16x2", "T T", 2**-6, TINY),
        *instructions("ex2.approx.ftz.bf16|bf16x2", "T T", 2**-6),
        *instructions("cvt.rni|rzi|rmi|rpi.s32.f32|f16|f64", "s32 T"),
        *instructions("cvt.rni.u8|s8|u16|u32.f32", "s32 T"),
        *instructions("cvt.rzi.u64|s64.f32", "s64 T"),
        *instructions("cvt.rni|rmi.f32.f32", "T T"),
        *instructions("cvt.sat.f32.f32", "T T"),
        *instructions("cvt.rn|rz|rm|rp.f16.f32|s32", "f16 T"),
        *instructions("cvt.rn|rz.|relu|satfinite.bf16.f32", "bf16 T"),
        *instructions("cvt.rn|rz|rp.f32.f64|u32|s64", "f32 T"),
        *instructions("cvt.f32.f16|bf16", "f32 T"),
        *instructions("cvt.|sat.s8|u16.s32|u32", "s32 T"),
        *instructions("cvt.s32|u32.s16|s64", "s32 T"),
        *instructions("cvt.rna|rn|rz.tf32.f32", "f32 T"),
        *(assembly(f"cvt.rn.{pair}.f32", f"{pair} f32 f32") for pair in ("f16x2", "bf16x2")),
        *(assembly(f"cvt.rn.satfinite.{pair}.f32", f"{pair} f32 f32") for pair in ("e4m3x2", "e5m2x2")),
        *instructions("cvt.rn.f16x2.e4m3x2|e5m2x2", "f16x2 T"),
        assembly("cvt.rn.satfinite.e4m3x2.f16x2", "e4m3x2 f16x2"),
        *(predicate(f"setp.{test}.f32 p, $1, $2", "f32 f32") for test in "eq ne lt geu neu num nan".split()),
        *(predicate(f"setp.{test} p, $1, $2", "s32 s32") for test in "lt.s32 lt.u32 hs.u32 ne.b32".split()),
        *(predicate(f"testp.{test}.f32 p, $1", "f32") for test in "finite notanumber normal subnormal".split()),
        predicate("setp.lt.xor.s32 p, $1, $2, !q", "s32 s32"),
        predicate("setp.lt.s32 q|p, $1, $2", "s32 s32"),
        predicate("setp.lt.f16x2 q|p, $1, $2; not.pred q, q; and.pred p, p, q", "f16x2 f16x2"),
        *(assembly(f"lop3.b32 $0, $1, $2, $3, {table};", "b32 b32 b32 b32") for table in ("0xea", "150", "0x1b")),
        assembly("lop3.b32 $0, $1, 0x000f000f, 0x64006400, (0xf0 & 0xcc) | 0xaa;", "b32 b32"),
        assembly("mad.lo.s32 $0, $1, -010, 0b101U; // octal\n/* and binary */", "s32 s32"),
        assembly("fma.rn.f32 $0, $1, 0f3FB8AA3B, -1.5e-1;", "f32 f32"),
        assembly("{ .reg .b16 h<2>; mov.b32 {h0, h1}, $1; mov.b32 $0, {h1, h0}; }", "b32 b32"),
        assembly("{ .reg .b8 q<4>; mov.b32 {q0, q1, q2, q3}, $1; cvt.s32.s8 $0, q2; }", "s32 b32"),
        assembly("{ .reg .b32 high; mov.b64 {_, high}, $1; mov.b64 $0, {high, high}; }", "b64 b64"),
        assembly("{ .reg .s32 t; mov.s32 t, $1; { .reg .s32 t; mov.s32 t, 7; } add.s32 $0, t, 1; }", "s32 s32"),
        assembly("{ .reg .pred p; setp.lt.f32 p, $1, 0.; @p mov.f32 $0, $2; @!p neg.f32 $0, $1; }", "f32 f32 f32"),
        assembly("sub.s32 $0, $0, $2;", "s32 s32 s32", constraints="=r,0,r"),
        assembly("mul.f16x2 $0, $1, $2;", "f16 f16 f16", pack=2, constraints="=r,r,r"),
        assembly("and.b32 $0, $1, 0x0f0f0f0f;", "u8 u8", pack=4, constraints="=r,r"),
        assembly("prmt.b32 $0, $2, 0, 0x4140; prmt.b32 $1, $2, 0, 0x4342;", "u16 u8", pack=4, constraints="=r,=r,r"),
        assembly("cvt.rn.bf16x2.f32 $0, $2, $1;", "bf16 f32", pack=2, constraints="=r,r,r"),
    ]
)


def libdevice_of(kind, rtol, atol):
    exact = "abs floor ceil trunc rint nearbyint round logb"
    accurate = """
        sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh exp exp2 exp10 expm1 log log2 log10 log1p sqrt rsqrt
        cbrt rcbrt sinpi cospi erf erfc erfinv erfcinv erfcx normcdf normcdfinv tgamma cyl_bessel_i0 cyl_bessel_i1
    """
    yield from calls(exact, f"{kind} {kind}", 0, atol)
    yield from calls(accurate, f"{kind} {kind}", rtol, atol)
    yield from calls("j0 j1 y0 y1 lgamma", f"{kind} {kind}", rtol, max(rtol, 1e-9))
    yield from calls("jn yn", f"{kind} order {kind}", rtol, max(rtol, 1e-9))
    yield from calls("copysign nextafter fmod remainder fdim " + rounded("add sub mul div"), f"{kind} " * 3, 0, atol)
    yield from calls("atan2 pow hypot rhypot", f"{kind} " * 3, rtol, atol)
    yield from calls("norm3d rnorm3d", f"{kind} " * 4, rtol, atol)
    yield from calls("norm4d rnorm4d", f"{kind} " * 5, rtol, atol)
    yield from calls("fma " + rounded("fma"), f"{kind} " * 4, 0, atol)
    yield from calls(rounded("rcp sqrt"), f"{kind} {kind}", 0, atol)
    yield from calls("ldexp scalbn pow", f"{kind} {kind} count", 8 * rtol, atol)
    yield from calls("ilogb isnan isinf signbit", f"s32 {kind}")
    yield from calls("llrint llround", f"s64 {kind}")


LIBDEVICE = dict(
    [
        *libdevice_of("f32", 2e-6, TINY),
        *libdevice_of("f64", 1e-12, 0),
        *calls(rounded("float2int float2uint") + " finitef float_as_int", "s32 f32"),
        *calls(rounded("double2int double2uint") + " isfinited double2hiint double2loint", "s32 f64"),
        *calls(rounded("float2ll float2ull"), "s64 f32"),
        *calls(rounded("double2ll double2ull"), "s64 f64"),
        *calls(rounded("double2float"), "f32 f64", 0, TINY),
        *(
            case
            for name, kind in (("int", "s32"), ("uint", "u32"), ("ll", "s64"), ("ull", "u64"))
            for case in calls(rounded(f"{name}2float"), f"f32 {kind}")
        ),
        *calls(rounded("ll2double"), "f64 s64"),
        *calls(rounded("ull2double"), "f64 u64"),
        *calls("hiloint2double", "f64 s32 s32"),
        *calls("saturatef rsqrt_rn", "f32 f32", 0, TINY),
        *calls("rcp64h", "f64 f64", 2**-19),
        *calls("fast_log2f fast_logf fast_log10f", "f32 f32", 2**-20, 2**-21),
        *calls("fast_expf fast_exp10f", "f32 f32", 2**-21),
        *calls("fast_dividef", "f32 f32 f32", 2**-21, TINY),
        *calls("fast_powf", "f32 f32 f32", 1e-4, TINY),
        *(case for kind in ("s32", "s64") for case in calls("clz popc ffs", f"s32 {kind}")),
        *(case for kind in ("s32", "s64") for case in calls("abs brev", f"{kind} {kind}")),
        *(case for kind in ("s32", "u32") for case in calls("mulhi mul24 hadd rhadd", f"{kind} " * 3)),
        *(case for kind in ("s64", "u64") for case in calls("mulhi", f"{kind} " * 3)),
        *(case for kind in ("s32", "u32") for case in calls("sad", f"{kind} {kind} {kind} u32")),
        *calls("byte_perm", "s32 s32 s32 s32"),
    ]
)
TILE = "tl.reshape(tl.broadcast_to(tl.clamp({0}, -8.0, 9.0)[:, None] * tl.clamp({1}, -1.0, 2.0), (64, 64)), (64, 64))"
FP8 = ", ".join(f"{TILE.format(*names)}.to(tl.float8e4nv)" for names in ("ab", "ca"))
OPS = dict(
    [
        *(
            expression(f"a.to(tl.{KINDS[new][0]})", f"{new} {old}")
            for old in ("f16", "f32", "f64")
            for new in "s8 u8 s16 u16 s32 u32 s64 u64".split()
        ),
        *(
            expression(code, f"{kind} " * 4)
            for code in ("a * b + c", "c - a * b", "a * b - c * c")
            for kind in ("f16", "bf16", "f32", "f64")
        ),
        *(expression(code, f"{kind} " * 3) for code in ("a // b", "a % b") for kind in ("s32", "u32", "s8")),
        *(expression(f"tl.{name}(a)", "f32 f32") for name in ("floor", "ceil", "sqrt_rn")),
        *(expression(f"tl.{name}(a)", "f32 f32", 2**-22) for name in ("sqrt", "rsqrt", "exp2", "log", "log2", "erf")),
        expression("tl.exp(a)", "f32 f32", 2**-19),
        expression("a / b", "f32 f32 f32", 2**-22, 2**-149),
        expression("a % b", "f32 f32 f32"),
        expression("libdevice.fast_sinf(a % 7) + libdevice.fast_cosf(a % 7)", "f32 f32", 0, 2**-18),
        expression("libdevice.fast_tanf(a % 1)", "f32 f32", 0, 2**-17),
        # One element of each row of a product in fp8, which Hopper adds up in few bits.
        *(
            expression(f"tl.max(tl.dot({FP8}, tl.full((64, 64), 50.3, tl.float32){more}), 1)", "f32 f32 f32 f32")
            for more in ("", ", max_num_imprecise_acc=32")
        ),
    ]
)
CASES = PTX | LIBDEVICE | OPS


def record(name):
    return CASES[name].run()


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(record, CASES))
    np.savez_compressed(sys.argv[1], names=list(CASES), results=np.array(results, np.int64))
