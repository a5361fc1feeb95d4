"""Seeded random kernels, against the same text run as plain NumPy, one program at a time."""

import random
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from test_ops import N, compile_kernel

pytestmark = pytest.mark.cuda
PROGRAMS = 7
SIZE = PROGRAMS * N


def scalar(rng):
    return rng.choice(["pid", "tl.sum(a, 0) & 7", "tl.max(b, 0) & 3", "(pid * 5 + 1) % 4"])


def mask(rng):
    return rng.choice(
        [
            f"i < {rng.randrange(N + 9)}",
            f"i >= {rng.randrange(N)}",
            f"at < {rng.randrange(SIZE)}",
            "a > b",
            f"i < ({scalar(rng)}) * 9",
        ]
    )


def vector(rng, depth=3):
    if depth == 0:
        return rng.choice(["a", "b", "x", "y", "i", "at"])
    left, right = vector(rng, depth - 1), vector(rng, depth - 1)
    offsets = rng.choice(
        ["i", "at", f"{SIZE - 1} - at", "i * 3 + pid", f"({left} & 255)", f"(at + 13) % {SIZE}", "i // 2"]
    )
    return rng.choice(
        [
            f"({left} {rng.choice('+-*&|^')} {right})",
            f"({left} + ({scalar(rng)}))",
            f"({left} >> {rng.randrange(9)})",
            f"tl.minimum({left}, {right})",
            f"tl.where({mask(rng)}, {left}, {right})",
            f"tl.cumsum({left}, 0)",
            f"tl.load(x_ptr + ({offsets}), mask={mask(rng)}, other={right})",
        ]
    )


def statements(rng, depth=2):
    def block():
        return textwrap.indent(statements(rng, depth - 1), "    ")

    made = []
    for _ in range(2):
        kind = rng.randrange(5) if depth else 0
        if kind == 2:
            made.append(f"if ({scalar(rng)}) > 1:\n{block()}\nelse:\n{block()}")
        elif kind == 3:
            made.append(
                f"for j{depth} in range(pid % 2, {scalar(rng)}, {rng.randint(1, 2)}):\n{block()}\n    a = a + j{depth}"
            )
        elif kind == 4:
            made.append(f"k{depth} = {scalar(rng)}\nwhile k{depth} < 4:\n{block()}\n    k{depth} += 1")
        else:
            made.append(f"{rng.choice('ab')} = {vector(rng, 2)}")
    return "\n".join(made)


def in_numpy(body, x, y):
    language = SimpleNamespace(
        sum=lambda v, axis: v.sum(dtype=np.int32),
        max=np.max,
        minimum=np.minimum,
        where=np.where,
        cumsum=lambda v, axis: v.cumsum(dtype=np.int32),
        load=lambda offsets, mask, other: np.where(mask, x.ravel()[offsets], other),
    )
    rows, i = [], np.arange(N, dtype=np.int32)
    for pid in range(PROGRAMS):
        language.program_id = lambda axis, pid=pid: pid
        scope = {"tl": language, "x_ptr": 0, "x": x[pid], "y": y[pid], "i": i, "at": pid * N + i}
        exec(body, scope)
        rows.append(scope["out"])
    return np.stack(rows)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_kernel(seed):
    body = f"pid = tl.program_id(0)\na, b = x, y\n{statements(random.Random(seed))}\nout = a ^ b * 3"
    x, y = np.random.default_rng(seed).integers(-1000, 1000, (2, PROGRAMS, N), np.int32)
    out = torch.empty(PROGRAMS, N, dtype=torch.int32, device="cuda")
    compile_kernel(body)[(PROGRAMS,)](torch.from_numpy(x).cuda(), torch.from_numpy(y).cuda(), out, N)
    assert out.tolist() == in_numpy(body, x, y).tolist(), body
