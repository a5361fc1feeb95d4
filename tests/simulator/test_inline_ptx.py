"""Whatever its text, inline PTX either runs or is unsupported by name. tests/language has its results."""

import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
import triton

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.module import Operation, Type
from triton_mutate.ir.ptx import MAX_CHARACTERS, MAX_INSTRUCTIONS, Instruction, Register, read_ptx
from triton_mutate.simulator import ops  # noqa: F401 (it registers them)
from triton_mutate.simulator.frame import BUILDERS, Frame
from triton_mutate.simulator.ptx.machine import TYPES

NAMES = """
    add sub mul mad mul24 mad24 div rem min max abs neg sad dp4a dp2a and or xor not cnot shl shr shf popc clz brev
    bfe bfi bfind lop3 prmt mov selp slct setp set fma rcp sqrt rsqrt tanh ex2 lg2 sin cos copysign testp cvt cvt cvt
""".split()
FLAGS = "rn rz rm rni rzi rna ftz sat satfinite relu approx full lo hi wide lt geu nan and l wrap NaN finite".split()
OPERANDS = "$0 $1 $2 $1 $2 t p !p _ 7 -1 99999999999999999999 0f7FC00000 1e400 {t,$1} {_,t,1,p} p|t (1<<70)*3".split()


def run(text):
    kind = Type((8,), "i32")
    attributes = {"constraints": "=r,r,r", "packed_element": 1}
    op = Operation("tt.elementwise_inline_asm", ["%0"], ["%a", "%b"], attributes, strings=(text,), types=(kind,) * 3)
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 3, 8), np.int32)
    with np.errstate(all="ignore"):
        return np.broadcast_to(BUILDERS[op.name](op)(Frame(None, np.arange(3), {}), a, b[:1]), a.shape)


def random_text(rng):
    words = [rng.choice(NAMES), *rng.sample(FLAGS, rng.choice([0, 0, 1, 1, 2]))]
    words += rng.choices(list(TYPES), k=2 if words[0] in ("cvt", "set", "slct", "dp4a") else 1)
    operands = [
        rng.choice(["$0", "$0", "t", rng.choice(OPERANDS)]),
        *rng.choices(OPERANDS, k=rng.choice([1, 2, 2, 3, 4])),
    ]
    text = f"{{ .reg .b32 t; .reg .pred p; {rng.choice(['', '@p', '@!p'])} {'.'.join(words)} {', '.join(operands)}; }}"
    if rng.random() < 0.2:
        cut = rng.randrange(len(text))
        text = text[:cut] + rng.choice(["", *"{};,$@-(.<|é\0/"]) + text[cut + rng.randrange(4) :]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_random_text_runs_or_is_unsupported(seed):
    rng, ran = random.Random(seed), 0
    for text in (random_text(rng) for _ in range(4000)):
        try:
            assert run(text).dtype == np.int32, text
            ran += 1
        except Unsupported:
            pass
        except Exception as error:
            pytest.fail(f"{text} raises {error!r}")
    assert ran > 50


def test_what_is_read():
    text = "{ .reg .b16 h<2>; .reg .pred p; // two halves\n @!p mov.b32 {h0, _}, ${1}; add.u16 h1, h0, -(1 << 2) | 1; }"
    assert read_ptx(text, 2) == [
        Instruction("mov", ("b32",), ((Register("h0@1"), Register("_")), Register("$1")), Register("p@1", True)),
        Instruction("add", ("u16",), (Register("h1@1"), Register("h0@1"), -3)),
    ]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("exp.approx.f32 $0, $1;", "`exp.approx.f32`"),
        ("add.cc.u32 $0, $1, $2;", "`add.cc.u32`"),
        ("add.s32 $0, $1;", "`add.s32`"),
        ("mov.u32 $0, %tid.x;", "`%tid.x`"),
        ("mov.u32 $0, $3;", "`$3`"),
        ("{ .reg .b32 r<2>; mov.u32 $0, r2; }", "`r2`"),
        ("ld.global.b32 $0, [$1];", "`ld.global.b32`"),
        ("again: bra again;", "branches"),
        ("{ mov.u32 $0, 1;", "its end"),
        ("mov.u32 $0, 1;" * (MAX_INSTRUCTIONS + 1), "1,024 instructions"),
        ("{" * 100, "nested"),
        ("mov.u32 $0, " + "(" * 5000, "`(`"),
        (" " * (MAX_CHARACTERS + 1), "65,536 characters"),
        ("1" * MAX_CHARACTERS, "cannot read"),
        ("/*" * (MAX_CHARACTERS // 2 - 1) + "?", "cannot read"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_lacking_is_named_quickly(text, named):
    started = time.process_time()
    with pytest.raises(Unsupported, match=re.escape(named)):
        run(text)
    assert time.process_time() - started < 1


def test_every_function_of_libdevice_is_known():
    source = (Path(triton.__file__).parent / "language/extra/cuda/libdevice.py").read_text()
    symbols = set(re.findall(r"__nv_\w+", source))
    assert len(symbols) > 300
    for symbol in symbols:
        op = Operation("tt.extern_elementwise", attributes={"symbol": symbol}, types=(Type((), "f32"),))
        assert callable(BUILDERS[op.name](op))
