"""Scaled products, descriptor gathers and scatters, Triton 3.9's atomics, and the grid dependency calls."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton.language as tl
from kernel_text import jit
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.cuda
newer_atomics = pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="they came with Triton 3.9")
FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
}


def tile(name, tensor):
    rows, columns = tensor.shape
    return f"tl.load({name} + tl.arange(0, {rows})[:, None] * {columns} + tl.arange(0, {columns}))"


def operand(rng, rows, form, is_scaled, packed_axis):
    """A matrix with K along its last axis, as it is stored, its scales, and its values."""
    stored = rng.uniform(-5, 5, (rows, 128)).astype(FORMATS[form])
    values, scales = stored.astype(np.float64), rng.integers(124, 130, (rows, 4), np.uint8)
    if is_scaled:
        values *= 2.0 ** (scales.repeat(32, 1) - 127.0)
    raw = torch.from_numpy(stored.view(np.int16 if form == "bf16" else np.uint8))
    if form == "e2m1":
        raw = raw[:, ::2] | raw[:, 1::2] << 4 if packed_axis else raw[::2] | raw[1::2] << 4
    return raw.view(torch.bfloat16) if form == "bf16" else raw, torch.from_numpy(scales), values


@pytest.mark.parametrize(
    ("left", "right", "along_k"),
    [
        ("e4m3", "e5m2", True),
        ("e2m1", "bf16", True),
        ("bf16", "e2m1", True),
        ("e2m1", "e2m1", True),
        pytest.param("e2m1", "e2m1", False, marks=pytest.mark.simulated),
    ],
)
def test_a_scaled_product(left, right, along_k):
    rng = np.random.default_rng(0)
    a, a_scales, a_values = operand(rng, 128, left, left != "bf16", along_k)
    b, b_scales, b_values = operand(rng, 64, right, right != "bf16", along_k)
    b, out = b.T.contiguous(), torch.ones(128, 64, device="cuda")
    sides = [
        f"{tile(name, matrix)}, {None if form == 'bf16' else tile(name + '_scales', scales)}, {form!r}"
        for name, matrix, scales, form in (("a", a, a_scales, left), ("b", b, b_scales, right))
    ]
    product = f"tl.dot_scaled({', '.join(sides)}, {tile('out', out)}, lhs_k_pack={along_k}, rhs_k_pack={along_k})"
    kernel = jit(
        "a, a_scales, b, b_scales, out",
        f"tl.store(out + tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64), {product})",
    )
    kernel[(1,)](a.cuda(), a_scales.cuda(), b.cuda(), b_scales.cuda(), out)
    np.testing.assert_allclose(out.cpu().numpy(), a_values @ b_values.T + 1, rtol=1e-5, atol=1e-2)


@pytest.mark.simulated  # a GPU needs sm_100 for it
def test_rows_are_gathered_and_scattered():
    x, out = torch.randn(20, 24, device="cuda"), torch.zeros(20, 32, device="cuda")
    rows = torch.tensor([3, 19, 25, 0, 7, 7, 1, 2], dtype=torch.int32, device="cuda")
    body = "i = tl.arange(0, 8)\nto.scatter(source.gather(tl.load(rows + i), 16), i * 3, 8)"
    descriptors = (TensorDescriptor.from_tensor(tensor, [1, 16]) for tensor in (x, out))
    jit("source, to, rows", body)[(1,)](*descriptors, rows)
    expected = torch.zeros_like(out)
    expected[::3, 8:16] = torch.cat([x, x.new_zeros(6, 24)])[rows[:7].long(), 16:]
    assert torch.equal(out, expected)


def test_grid_dependency_calls():
    body = "tl.extra.cuda.gdc_wait()\ntl.store(x, tl.load(x) + 1)\ntl.extra.cuda.gdc_launch_dependents()"
    kernel, x = jit("x", body), torch.zeros(1, device="cuda")
    for _ in range(2):
        kernel[(1,)](x, launch_pdl=True)
    assert x.item() == 2


def test_assembly_with_two_results_and_with_a_scalar():
    body = """i = tl.arange(0, 4)
low, high = tl.inline_asm_elementwise(
    "min.s32 $0, $2, $3; max.s32 $1, $2, $3;", "=r,=r,r,r", [tl.load(x + i), limit], (tl.int32, tl.int32), True, 1
)
hundreds = tl.inline_asm_elementwise("mul.lo.s32 $0, $1, 100;", "=r,r", [limit], tl.int32, True, 1)
tl.store(x + i, hundreds + high * 10 + low)"""
    jit("x, limit", body)[(1,)](x := torch.tensor([1, 4, 6, 9], dtype=torch.int32, device="cuda"), 5)
    assert x.tolist() == [551, 554, 565, 595]


@newer_atomics
@pytest.mark.parametrize(
    "wait", ["tl.atomic_poll(flags + pid, 1)", "while tl.atomic_load(flags + pid) == 0:\n        pass"]
)
def test_a_chain_of_atomic_stores(wait):
    body = f"""pid = tl.program_id(0)
if pid > 0:
    {wait}
tl.store(x + pid + 1, tl.load(x + pid) + pid)
tl.atomic_store(flags + pid + 1, 1)"""
    x, flags = torch.zeros(2, 21, dtype=torch.int32, device="cuda")
    jit("x, flags", body)[(20,)](x, flags)
    assert x[-1] == sum(range(20))


@newer_atomics
def test_a_poll_that_runs_out_of_time():
    x = torch.tensor([1, 0, 7, 7], dtype=torch.int32, device="cuda")
    jit("x", "i = tl.arange(0, 2)\ntl.store(x + 2 + i, tl.atomic_poll(x + i, 1, timeout_ns=1000))")[(1,)](x)
    assert x.tolist() == [1, 0, 1, 0]
