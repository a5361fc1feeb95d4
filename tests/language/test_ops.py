"""The language, op by op, against torch. The same expectations hold on a GPU and on the simulator."""

import functools

import pytest
import torch
import triton
import triton.language as tl
from kernel_text import jit

pytestmark = pytest.mark.cuda
N = 64


@triton.jit
def chain(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def extremes(low, high, other_low, other_high):
    if other_low < low:
        low = other_low
    return low, tl.maximum(high, other_high)


def compile_kernel(body):
    """A kernel that loads `x` and `y`, runs `body`, and stores `out`."""
    start = """i = tl.arange(0, N)
at = tl.program_id(0) * N + i
x, y = tl.load(x_ptr + at), tl.load(y_ptr + at)"""
    return jit("x_ptr, y_ptr, out_ptr, N: tl.constexpr", f"{start}\n{body}\ntl.store(out_ptr + at, out)", globals())


def check(body, x, y, expected, **tolerances):
    out = torch.empty(expected.shape, dtype=expected.dtype, device="cuda")
    compile_kernel(body)[(len(x),)](x.cuda(), y.cuda(), out, N)
    torch.testing.assert_close(out.cpu(), expected, equal_nan=True, **tolerances)


def recurrence(x, y):
    states = [y[:, 0]]
    for index in range(1, N):
        states.append(states[-1] * x[:, index] + y[:, index])
    return torch.stack(states, 1)


def tf32(x):
    return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)


def square(x):
    return x.repeat(1, 4).reshape(-1, 16, 16)


SQUARES = "".join(f"{a} = tl.reshape(tl.broadcast_to({x}[None, :], (4, N)), (16, 16))\n" for a, x in ("ax", "by"))
FOLD = "\nout = tl.sum(tl.reshape(c, (4, N)), 0)"
FLOATS = {
    "out = tl.cumsum(x, 0, reverse=True)": lambda x, y: x.flip(1).cumsum(1).flip(1),
    "out = tl.cumprod(x, 0)": lambda x, y: x.cumprod(1),
    "_, out = tl.associative_scan((x, y), 0, chain)": recurrence,
    "low, high = tl.reduce((x, y), 0, extremes)\nout = x * low + high": lambda x, y: (
        x * x.amin(1, True) + y.amax(1, True)
    ),
    "out = tl.sort(x, descending=True)": lambda x, y: x.sort(descending=True).values,
    "out = tl.flip(x, 0)": lambda x, y: x.flip(1),
    "out = tl.gather(x, (i * 7 + 3) % N, 0)": lambda x, y: x[:, (torch.arange(N) * 7 + 3) % N],
    "out = tl.softmax(x, 0)": lambda x, y: x.softmax(1),
    "out = x + tl.argmin(y, 0)": lambda x, y: x + y.argmin(1, True),
    "a, b = tl.split(x.reshape(N // 2, 2))\nout = tl.join(b, a).reshape(N)": lambda x, y: (
        x.view(-1, 2).flip(1).view_as(x)
    ),
    "out = tl.reshape(tl.permute(tl.reshape(x, (2, 4, 8)), (2, 0, 1)), (N,))": lambda x, y: (
        x.view(-1, 2, 4, 8).permute(0, 3, 1, 2).reshape(-1, N)
    ),
    "out = tl.clamp(x, -0.5, tl.abs(y))": lambda x, y: x.clamp(min=-0.5).minimum(y.abs()),
    "out = x % y": torch.fmod,
    "out = tl.maximum(tl.sqrt(x), y)": lambda x, y: x.sqrt().fmax(y),
    "out = tl.maximum(tl.sqrt(x), y, propagate_nan=tl.PropagateNan.ALL)": lambda x, y: x.sqrt().maximum(y),
    "out = tl.erf(x) + tl.sin(y) * tl.floor(x) - tl.ceil(y)": lambda x, y: x.erf() + y.sin() * x.floor() - y.ceil(),
    "out = libdevice.atan2(x, y) + libdevice.expm1(x) + libdevice.rint(y)": lambda x, y: (
        x.atan2(y) + x.expm1() + y.round()
    ),
    "out = libdevice.pow(tl.abs(x), y) + libdevice.lgamma(tl.abs(y))": lambda x, y: x.abs() ** y + y.abs().lgamma(),
    "out = libdevice.fast_expf(x) + libdevice.div_rn(x, y) + libdevice.llrint(x)": lambda x, y: (
        x.exp() + x / y + x.round()
    ),
    "out = tl.inline_asm_elementwise('ex2.approx.ftz.f32 $0, $1;', '=r,r', [x], tl.float32, True, 1)": lambda x, y: (
        x.exp2()
    ),
    "out = (x.to(tl.float16) * y.to(tl.float16)).to(tl.bfloat16)": lambda x, y: (
        (x.half() * y.half()).bfloat16().float()
    ),
    "out = x.to(tl.bfloat16, fp_downcast_rounding='rtz')": lambda x, y: (x.view(torch.int32) & ~0xFFFF).view(
        torch.float32
    ),
    "out = (x * 300).to(tl.float8e4nv).to(tl.float32)": lambda x, y: (
        (x * 300).clamp(-448, 448).to(torch.float8_e4m3fn).float()
    ),
    "out = x.to(tl.float8e5).to(tl.float32)": lambda x, y: x.to(torch.float8_e5m2).float(),
    "out = (x * 3e9).to(tl.int32)": lambda x, y: (x * 3e9).clamp(-(2**31), 2**31).trunc(),
    SQUARES + "c = tl.dot(a, b)" + FOLD: lambda x, y: (square(tf32(x)) @ square(tf32(y))).view(-1, 4, N).sum(1),
    SQUARES + "c = tl.dot(a, b.T, input_precision='ieee')" + FOLD: lambda x, y: (
        (square(x) @ square(y).mT).view(-1, 4, N).sum(1)
    ),
    "out = tl.load(tl.where(x > 0, x_ptr, y_ptr) + at)": lambda x, y: x.where(x > 0, y),
    "out = tl.load((y_ptr.to(tl.int64) + at * 4).to(x_ptr.dtype))": lambda x, y: y,
    "out = tl.load(x_ptr + at, mask=y > 0)": lambda x, y: x * (y > 0),
    "out = tl.load(x_ptr.to(tl.pointer_type(tl.bfloat16)) + 2 * at + 1)": lambda x, y: x.view(torch.bfloat16)[
        :, 1::2
    ].float(),
    "out = tl.load(x_ptr.to(tl.pointer_type(tl.int64)) + at // 2)": lambda x, y: (
        x.view(torch.int64).repeat_interleave(2, 1).float()
    ),
}


@pytest.mark.parametrize("body", FLOATS, ids=lambda body: body.removeprefix(SQUARES)[:60])
def test_floats(body):
    x, y = torch.randn(2, 5, N, generator=torch.Generator().manual_seed(0))
    check(body, x, y, FLOATS[body](x, y), rtol=2e-5, atol=2e-5)


INTEGERS = {
    "out = x // y * 1000 + x % y": lambda x, y: x.div(y, rounding_mode="trunc") * 1000 + x.fmod(y),
    "out = x.to(tl.uint32) // 7 >> 3": lambda x, y: (x.long() % 2**32 // 7 >> 3).int(),
    "out = tl.umulhi(x.to(tl.uint32), 12345)": lambda x, y: (x.long() % 2**32 * 12345 >> 32).int(),
    "out = x.to(tl.uint8) < y.to(tl.uint8)": lambda x, y: (x % 256 < y % 256).int(),
    "out = x.to(tl.int8) * y.to(tl.int8)": lambda x, y: (x.char() * y.char()).int(),
    "out = x * 2**26": lambda x, y: x * 2**26,
    "out = libdevice.popc(x)": lambda x, y: sum(x >> bit & 1 for bit in range(32)),
    "out = x + tl.xor_sum(y, 0)": lambda x, y: x + functools.reduce(torch.bitwise_xor, y.split(1, 1)),
    "out = tl.histogram(x, N, mask=(x >= 0) & (x < N))": lambda x, y: (x[:, :, None] == torch.arange(N)).sum(1).int(),
}


@pytest.mark.parametrize("body", INTEGERS)
def test_integers(body):
    x, y = torch.randint(-200, 200, (2, 5, N), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    check(body, x, y | 1, INTEGERS[body](x, y | 1))


@pytest.mark.parametrize(
    ("name", "reduction", "dtype"),
    [
        ("add", "sum", torch.float32),
        ("max", "amax", torch.float32),
        ("min", "amin", torch.float32),
        ("max", "amax", torch.int64),
    ],
)
def test_atomics_that_collide(name, reduction, dtype):
    x = torch.randint(-99, 99, (5, N)).to(dtype)
    cells = torch.zeros(8, dtype=dtype, device="cuda")
    compile_kernel(f"tl.atomic_{name}(y_ptr + 5 * N + at % 7, x)\nout = x")[(5,)](
        x.cuda(), both := torch.cat([x.flatten().cuda(), cells]), x.cuda(), N
    )
    expected = cells.cpu().scatter_reduce(0, torch.arange(5 * N) % 7, x.flatten(), reduction)
    assert both[5 * N :].tolist() == expected.tolist()


def test_each_lane_draws_its_own_ticket():
    x, tickets = (
        torch.zeros(5 * N + 1, dtype=torch.int32, device="cuda"),
        torch.empty(5 * N, dtype=torch.int32, device="cuda"),
    )
    compile_kernel("out = tl.atomic_add(x_ptr + 5 * N + 0 * i, 1)")[(5,)](x, x, tickets, N)
    assert sorted(tickets.tolist()) == list(range(5 * N))


def test_random_numbers():
    x = torch.zeros(200, N, device="cuda")
    compile_kernel("out = tl.randn(7, at)")[(200,)](x, x, out := torch.empty_like(x), N)
    assert (out.mean().item(), out.std().item()) == pytest.approx((0, 1), abs=0.03)


@triton.jit
def meet(count_ptr, x_ptr, out_ptr):
    pid = tl.program_id(0)
    tl.store(x_ptr + pid, pid)
    tl.atomic_add(count_ptr, 1)
    while tl.load(count_ptr, volatile=True) < tl.num_programs(0):
        pass
    tl.store(out_ptr + pid, tl.load(x_ptr + (pid + 1) % tl.num_programs(0)))


def test_programs_wait_for_each_other():
    count, x, out = (torch.zeros(size, dtype=torch.int32, device="cuda") for size in (1, 9, 9))
    meet[(9,)](count, x, out)
    assert out.tolist() == [*range(1, 9), 0]


@triton.jit
def through_blocks(x_ptr, out_ptr, m, n):
    at = (tl.program_id(0) * 8, 0)
    x = tl.load(
        tl.make_block_ptr(x_ptr, (m, n), (n, 1), at, (8, 16), (1, 0)), boundary_check=(0, 1), padding_option="zero"
    )
    tl.store(tl.make_block_ptr(out_ptr, (m, n), (1, m), at, (8, 16), (0, 1)), x, boundary_check=(0, 1))


@pytest.mark.skipif(triton.__version__ >= "3.9", reason="Triton 3.9 has no block pointers")
def test_block_pointers():
    x, out = torch.randn(13, 11, device="cuda"), torch.empty(11, 13, device="cuda")
    through_blocks[(2,)](x, out, 13, 11)
    assert torch.equal(out, x.T)


@triton.jit
def through_table(table_ptr, out_ptr):
    source = tl.load(table_ptr + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out_ptr + tl.program_id(0), tl.sum(tl.load(source + tl.arange(0, 4))))


def test_a_table_of_addresses():
    parts, out = [torch.full((4,), value, device="cuda") for value in (1.0, 2.0)], torch.empty(2, device="cuda")
    through_table[(2,)](torch.tensor([part.data_ptr() for part in parts], device="cuda"), out)
    assert out.tolist() == [4, 8]


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.is_cuda
        compile_kernel("out = x + y")[(1,)](x, x, out := torch.empty(N, device=x.device), N)
        return out

    @staticmethod
    def backward(ctx, grad):
        return Double.forward(ctx, grad.contiguous())


def test_autograd_and_devices():
    host = torch.ones(N)
    x = host.to("cuda").requires_grad_()
    Double.apply(x).sum().backward()
    assert (x.grad.tolist(), str(x.grad.device), host.is_cuda, x.cpu().device.type) == ([2] * N, "cuda:0", False, "cpu")
    host.cuda().zero_()
    assert host.sum() == N
    with torch.autocast("cuda", torch.bfloat16), torch.device("cuda"):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16
        assert torch.ones(1).is_cuda


@triton.jit
def overlapping_products(a_ptr, b_ptr, c_ptr, M, SIDE: tl.constexpr, ADDS: tl.constexpr):
    i = tl.arange(0, SIDE)
    rows = ((tl.program_id(0) * SIDE + i) % M)[:, None] * SIDE + i
    c = tl.dot(tl.load(a_ptr + rows), tl.load(b_ptr + i[:, None] * SIDE + i), input_precision="ieee")
    tl.store(c_ptr + rows, c)
    if ADDS:  # so that it cannot be run twice
        tl.atomic_add(c_ptr + M * SIDE, 1.0)


@pytest.mark.parametrize("adds", [False, True])
def test_tiles_of_a_product_may_overlap(adds):
    a, b, c = torch.randn(77, N, device="cuda"), torch.randn(N, N, device="cuda"), torch.zeros(78, N, device="cuda")
    overlapping_products[(2,)](a, b, c, 77, N, adds)
    torch.testing.assert_close(c[:77], (a.double() @ b.double()).float(), rtol=0, atol=1e-4)
    assert c[77, 0] == 2 * adds
