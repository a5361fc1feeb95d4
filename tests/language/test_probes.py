"""Corners in which a CPU's arithmetic differs from a GPU's. Each expectation is what an H100 printed."""

from math import inf, nan

import numpy as np
import pytest
import torch
import triton
from kernel_text import jit
from torch import bfloat16, float16, float32, float64, int8, int16, int32, int64, uint8
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.cuda
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
CAST = "x.to(out.dtype.element_ty)"
CUT = "x.to(out.dtype.element_ty, fp_downcast_rounding='rtz')"
SQUARES = [float(np.float32(value) ** 2) for value in (1.0001, 0.1)]


def cuda(values, dtype=float32):
    return torch.tensor(values, dtype=dtype, device="cuda")


def zeros(*shape, dtype=float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def launch(body, **arguments):
    jit(", ".join(arguments), body)[(1,)](*arguments.values())


def probe(code, x, expected, y=None, dtype=float32, to=None, rtol=0):
    return code, x, y or x, dtype, to or dtype, expected, rtol


ELEMENTWISE = {
    "int_div": probe("x // y", [-7, 7, 5, -(2**31)], [-3, -3, -1, -(2**31)], [2, -2, 0, -1], int32),
    "int_rem": probe("x % y", [-7, 7, 5, -(2**31)], [-1, 1, -1, 0], [2, -2, 0, -1], int32),
    "uint_div": probe("x // y", [250, 7], [83, 255], [3, 0], uint8),
    "shl": probe("x << y", [1, 1, 1, -1], [-(2**31), 0, 0, 0], [31, 32, 33, -1], int32),
    "shr": probe("x >> y", [-8, -8, 8, 8], [-4, -1, 0, 0], [1, 32, 33, -1], int32),
    "i1_add": probe("x + y", [True, False], [False, True], [True, True], torch.bool),
    "umulhi": probe("tl.umulhi(x, y)", [-1, 7], [-2, 6], [-1, -1], int32),
    "f32_to_i8": probe(CAST, [200, -200, 128, nan], [-56, 56, -128, 0], to=int8),
    "f32_to_u8": probe(CAST, [256, 300, -1, nan], [0, 44, 0, 0], to=uint8),
    "f32_to_i16": probe(CAST, [4e4, -4e4, inf, nan], [32767, -32768, 32767, 0], to=int16),
    "f32_to_i32": probe(CAST, [3e9, -3e9, inf, nan], [2**31 - 1, -(2**31), 2**31 - 1, 0], to=int32),
    "f32_to_i64": probe(CAST, [1e19, -1e19, inf, nan], [2**63 - 1, -(2**63)] * 2, to=int64),
    "f64_to_i32": probe(CAST, [3e9, nan], [2**31 - 1, -(2**31)], dtype=float64, to=int32),
    "to_e4m3": probe(CAST, [500, inf, nan, 17.001], [448, 448, nan, 18], to=E4M3),
    "to_e5m2": probe(CAST, [1e5, inf, nan, 1.1251], [57344, 57344, nan, 1.25], to=E5M2),
    "rtz_e5m2": probe(CUT, [1e5, inf, nan, 1.24999], [57344, inf, nan, 1], to=E5M2),
    "rtz_f16": probe(CUT, [1e5, inf, nan, 1.0009], [65504, inf, nan, 1], to=float16),
    "i32_to_bf16": probe(CAST, [2**24 + 2**16 + 1, 257], [16908288, 256], dtype=int32, to=bfloat16),
    # The simulator may give these two zeros either sign.
    "fmax": probe("tl.maximum(x, y)", [nan, 1, 0, -0.0], [1, 1, 0, 0], [1, nan, -0.0, 0]),
    "fmin": probe("tl.minimum(x, y)", [nan, 1, 0, -0.0], [1, 1, -0.0, -0.0], [1, nan, -0.0, 0]),
    "fmax_nan": probe("tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)", [nan, 1], [nan, nan], [1, nan]),
    "clamp": probe("tl.clamp(x, 0.5, 2.0)", [nan, 3], [0.5, 2]),
    "clamp_symmetric": probe("tl.clamp(x, -2.0, 2.0)", [nan, -3], [2, -2]),
    "frem": probe("x % y", [1e9, 1, -5.5, 0.3], [48, 1, -1.5, 2**-27], [7, inf, 2, 0.1]),
    "fma_contraction": probe("x * x - y", [1.0001, 0.1], [1.000331906197971e-08, -4.097819306103645e-10], SQUARES),
    "true_div": probe("x / y", [21, 41, 1, 55], [3 + 2**-22, 1 - 2**-24, 3.333333116818801e-39, 5], [7, 41, 3e38, 11]),
    "fdiv": probe("tl.fdiv(x, y)", [21, 41], [3 + 2**-22, 1 - 2**-24], [7, 41]),
    "exp_tiny": probe("tl.exp(x)", [-90, -100], [8.194064744170081e-40, 3.783505853677006e-44], rtol=1e-5),
    "log_denormal": probe("tl.log(x)", [1e-40, 1], [-92.10340881347656, 0]),
    "sqrt_denormal": probe("tl.sqrt(x)", [1e-40, 49], [0, 7]),
    "rsqrt_denormal": probe("tl.rsqrt(x)", [1e-40, 4], [inf, 0.5]),
    "ceil_denormal": probe("tl.ceil(x)", [1e-40, 1.5], [0, 2]),
    "fast_powf": probe("libdevice.fast_powf(x, y)", [-2, 2], [nan, 4], [2, 2]),
    "fast_dividef": probe("libdevice.fast_dividef(x, y)", [1e38, 1], [0, 0.5], [2e38, 2]),
    "sinpi": probe("libdevice.sinpi(x)", [1, 1e7], [0, 0]),
    "round_f64": probe("libdevice.round(x)", [0.49999999999999994, 2.0**52 + 1], [0, 2.0**52 + 1], dtype=float64),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(name):
    code, x, y, dtype, to, expected, rtol = ELEMENTWISE[name]
    out = torch.empty(len(x), dtype=to, device="cuda")
    body = f"i = tl.arange(0, {len(x)})\nx, y = tl.load(xs + i), tl.load(ys + i)\ntl.store(out + i, {code})"
    launch(body, xs=cuda(x, dtype), ys=cuda(y, dtype), out=out)
    got = (out.double() if to.is_floating_point else out).tolist()
    assert got == pytest.approx(expected, rel=rtol, abs=0, nan_ok=True)


def test_nothing_is_fused_if_the_launch_says_so():
    kernel = jit("p", "x = tl.load(p)\ntl.store(p + 2, x * x - tl.load(p + 1))")
    kernel[(1,)](x := cuda([0.1, SQUARES[1], 7]), enable_fp_fusion=False)
    assert x[2] == 0


def test_a_step_that_is_negative_only_at_run_time_never_counts_down():
    launch(
        "n = 0\nfor _ in range(a, 0, step):\n    n += 1\ntl.store(out, n)", out=(out := cuda([7], int32)), a=10, step=-2
    )
    assert out.item() == 0


def test_long_sums_down_a_column_lose_little():
    body = """j = tl.arange(0, 2)
x = tl.load(xs + tl.arange(0, 8192)[:, None] * 2 + j)
tl.store(out + j, tl.sum(x, 0))
tl.store(out + 2 + j, tl.max(tl.cumsum(x, 0), 0))"""
    launch(body, xs=zeros(8192, 2) + 0.1, out=(out := zeros(4)))
    assert out.tolist()[::2] == pytest.approx([819.1995239257812, 819.2019653320312], rel=3e-6)


def test_can_reorder_keeps_the_values_but_not_their_order():
    body = """i = tl.arange(0, 256)
tl.store(out + tl.arange(0, 512), tl.cat(tl.load(x + i), tl.load(x + 256 + i), can_reorder=True))"""
    launch(body, x=(x := torch.arange(512.0, device="cuda")), out=(out := zeros(512)))
    assert sorted(out.tolist()) == x.tolist() != out.tolist()


def test_a_histogram_of_values_out_of_range():
    body = "tl.store(out + tl.arange(0, 4), tl.histogram(tl.load(x + tl.arange(0, 8)), 4))"
    launch(body, x=cuda([0, 1, 4, 5, -1, 33, 3, 100], int32), out=(out := zeros(4, dtype=int32)))
    assert out.tolist() == [1, 2 if triton.__version__ < "3.8" else 1, 0, 1]


@pytest.mark.skipif(triton.__version__ >= "3.8", reason="later Tritons sort by other steps")
def test_sort_argmax_and_max_with_nan():
    body = """x = tl.load(xs + tl.arange(0, 4))
tl.store(out + tl.arange(0, 4), tl.sort(x))
tl.store(out + 5, tl.max(x, 0))"""
    launch(body, xs=cuda([2, nan, 3, 1]), out=(out := zeros(6)))
    assert out.tolist() == [1, 2, 2, 3, 0, 3]


def test_masked_lanes_hold_zero():
    body = """i = tl.arange(0, 4)
tl.store(out + i, tl.load(x + i, i < 2))
tl.debug_barrier()
tl.store(out + 4 + i, tl.atomic_add(x + i, 1.0, i < 2))"""
    launch(body, x=cuda([5, 6, 7, 8]), out=(out := zeros(8)))
    assert out.tolist() == [5, 6, 0, 0] * 2


def test_atomics_on_special_floats():
    body = "i = tl.arange(0, 4)\ntl.atomic_max(x + i, tl.load(y + i))\ntl.atomic_add(z, tl.load(y + 4))"
    launch(body, x=(x := cuda([1, -1, -0.0, nan])), y=cuda([nan, -0.0, -2, 1, 1e-40]), z=(z := zeros(1)))
    assert (str(x.tolist()), z.item()) == ("[nan, -0.0, -0.0, nan]", 0)


PRODUCT = """m, k, total = tl.arange(0, M), tl.arange(0, 64), tl.zeros((M, M), tl.float32)
for start in range(0, K, 64):
    left, right = tl.load(a + m[:, None] * K + start + k), tl.load(b + m * K + start + k[:, None])
    total = tl.dot(left, right, total, input_precision=PRECISION)
tl.store(out + m[:, None] * M + m, total)"""


@pytest.mark.parametrize(
    ("dtype", "precision", "side", "depth", "error", "within"),
    [
        (float32, "tf32", 64, 128, -7.1e-4, 1e-5),
        (float32, "tf32", 2, 128, -7.1e-4, 1e-5),
        (E4M3, None, 64, 4096, -7.0e-2, 1e-3),
        # In these, tensor cores cut the fp32 total short at each step, and the simulator rounds it.
        (float32, "tf32x3", 64, 128, -2.9e-7, 3e-7),
        (float32, "bf16x3", 64, 128, -1.1e-7, 3e-7),
        (float16, None, 64, 4096, -2.6e-5, 3e-5),
        (float32, "ieee", 64, 128, -5.6e-9, 3e-8),
    ],
    ids=str,
)
def test_the_mean_error_of_a_product(dtype, precision, side, depth, error, within):
    a, b = (cuda(np.random.default_rng(seed).standard_normal((side, depth))).abs().to(dtype) for seed in (0, 1))
    kernel = jit("a, b, out, M: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr", PRODUCT)
    kernel[(1,)](a, b, out := zeros(side, side), side, depth, precision)
    exact = a.float().double() @ b.float().double().T
    assert ((out - exact) / exact).mean().item() == pytest.approx(error, abs=within)


def test_scalar_arguments():
    values = ("a", "b", "c", "t[0]", "t[1]", "t[2] + t[2]")
    body = "\n".join(f"tl.store(out + {index}, {value})" for index, value in enumerate(values))
    kernel = jit("out, a, b: tl.float64, c: tl.bfloat16, t", body)
    kernel[(1,)](out := zeros(6, dtype=float64), 0.1, 0.1, 1.007, (2**63 + 2048, -(2**31) - 1, 2**31 - 1))
    assert out.tolist() == [0.10000000149011612, 0.1, 1, 2**63 + 2048, -(2**31) - 1, -2]


@pytest.mark.parametrize("method", ["store", "atomic_add"])
@pytest.mark.parametrize("rows", [(), (2,)], ids=["1d", "2d"])
def test_a_descriptor_writes_on_to_the_next_16_bytes(rows, method):
    x, block = zeros(*rows, 16), [*rows, 16]
    body = f"d.{method}({[0] * len(block)}, tl.full({block}, 1.0, tl.float32))"
    launch(body, d=TensorDescriptor(x, [*rows, 5], list(x.stride()), block))
    assert (x == cuda([1] * 8 + [0] * 8)).all(), x
