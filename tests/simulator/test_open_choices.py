"""What Triton leaves open, the simulator does not do in the order that a kernel might hope for."""

import pytest
import torch
import triton
import triton.language as tl
from kernel_text import jit

pytestmark = pytest.mark.simulated


def integers(*shape):
    return torch.zeros(shape, dtype=torch.int32, device="cuda")


@triton.jit
def keep_left(a, i, b, j):
    return tl.maximum(a, b), tl.where(a >= b, i, j)


@triton.jit
def keep_right(a, i, b, j):
    return tl.maximum(a, b), tl.where(a > b, i, j)


@pytest.mark.parametrize("combine", [keep_left, keep_right], ids=["left", "right"])
def test_a_reduction_breaks_ties_either_way(combine):
    body = """pid, i = tl.program_id(0), tl.arange(0, 128)
_, index = tl.reduce((((i == pid) | (i == pid + 64)).to(tl.int32), i), 0, combine)
tl.store(out + pid, index - pid)"""
    jit("out", body, {"combine": combine})[(64,)](out := integers(64))
    assert set(out.tolist()) == {0, 64}


def test_programs_draw_tickets_in_no_order():
    jit("count, out", "tl.store(out + tl.program_id(0), tl.atomic_add(count, 1))")[(50,)](
        integers(1), out := integers(50)
    )
    assert sorted(out.tolist()) == list(range(50)) != out.tolist()


def test_lanes_draw_tickets_in_no_order():
    body = "i = tl.arange(0, 64)\ntl.store(out + i, tl.atomic_add(count + 0 * i, 1))"
    jit("count, out", body)[(1,)](integers(1), out := integers(64))
    assert sorted(out.tolist()) == list(range(64)) != out.tolist()


def test_the_last_program_is_not_always_the_last_to_exchange():
    jit("out", "tl.atomic_xchg(out + tl.program_id(0) // 2, tl.program_id(0) % 2)")[(64,)](out := integers(32))
    assert set(out.tolist()) == {0, 1}


def test_a_reshape_that_may_reorder_does():
    body = "tl.store(out + tl.arange(0, 256), tl.reshape(tl.arange(0, 256).reshape(16, 16), 256, can_reorder=True))"
    jit("out", body)[(1,)](out := integers(256))
    assert sorted(out.tolist()) == list(range(256)) != out.tolist()


@pytest.mark.parametrize(
    ("name", "exact", "bound"),
    [("tanh", torch.tanh, 2**-11), ("ex2", torch.exp2, 2**-22), ("rsqrt", torch.rsqrt, 2**-22.9)],
    ids=["tanh", "ex2", "rsqrt"],
)
def test_an_approximate_instruction_shows_its_documented_error(name, exact, bound):
    call = f"tl.inline_asm_elementwise('{name}.approx.f32 $0, $1;', '=f,f', [tl.load(p)], tl.float32, True, 1)"
    x = torch.linspace(0.01, 3, 1024, device="cuda")
    jit("x", f"p = x + tl.arange(0, 1024)\ntl.store(p, {call})")[(1,)](result := x.clone())
    assert bound / 2 < (result / exact(x.double()) - 1).abs().max() <= bound
