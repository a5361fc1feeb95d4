"""What torch and Triton do on a GPU. These pass on one as they are, and with `--simulate-triton` on none."""

import copy
import io
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch.utils.checkpoint import checkpoint


@triton.jit
def add_kernel(x_ptr, out_ptr, amount, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets, offsets < n) + amount, offsets < n)


def add(x, amount, out=None):
    out = torch.empty_like(x) if out is None else out
    add_kernel[(1,)](x, out, amount, x.numel(), triton.next_power_of_2(x.numel()))
    return out


def ones(*shape, **options):
    return torch.ones(shape, device="cuda", **options)


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda: add(torch.ones(4), 1)),
        (ValueError, lambda: add(torch.from_numpy(np.ones(4)), 1, ones(4))),
        (ValueError, lambda: add(ones(4).cpu() * 2, 1, ones(4))),
        (ValueError, lambda: add(torch.LongTensor([1, 2]), 1, ones(2))),
        (ValueError, lambda: add(torch.Tensor([1, 2]), 1, ones(2))),
        (ValueError, lambda: add(ones(2).type(torch.FloatTensor), 1, ones(2))),
        (TypeError, lambda: add_kernel[(1,)](ones(2), ones(2), 3, 2, 2)[1, 1, 1](ones(2), ones(2), 3, 2)),
        (RuntimeError, lambda: torch.ones(3) + ones(3)),
        (RuntimeError, lambda: torch.cat([ones(3), torch.ones(3)])),
        (RuntimeError, lambda: torch.ones(3)[ones(1).long()]),
        (RuntimeError, lambda: torch.nn.Linear(3, 3)(ones(3))),
        (RuntimeError, lambda: torch.randn(3, device="cuda", generator=torch.Generator())),
        (RuntimeError, lambda: ones(2, 2).half() @ ones(2, 2)),
        (NotImplementedError, lambda: ones(2, 2).int() @ ones(2, 2).int()),
        (TypeError, lambda: ones(3).numpy()),
        (TypeError, lambda: np.asarray(ones(3) * 2)),
    ],
)
def test_mistakes_raise(error, mistake):
    with pytest.raises(error):
        mistake()


def test_a_module_moves_however_its_device_is_named():
    for args, options in (((), {"device": "cuda", "dtype": torch.half}), ((0,), {}), ((ones(1),), {})):
        assert torch.nn.Linear(2, 2).to(*args, **options).weight.is_cuda
    assert isinstance(torch.ones(1), torch.FloatTensor) and not isinstance(ones(1), torch.FloatTensor)
    assert torch.get_device_module() is torch.cuda


def test_a_backend_of_attention_may_be_chosen():
    q = ones(1, 2, 8, 16, dtype=torch.half)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        assert torch.equal(F.scaled_dot_product_attention(q, q, q), q)


def test_a_kernel_that_was_compiled_ahead_launches():
    signature = {"x_ptr": "*fp32", "out_ptr": "*fp32", "amount": "fp32", "n": "i64", "BLOCK": "constexpr"}
    kernel = triton.compile(triton.compiler.ASTSource(add_kernel, signature, {"BLOCK": 4}))
    kernel[1, 1, 1](ones(3), out := ones(3), 2.0, 3, 4)
    assert out.tolist() == [3] * 3


def test_a_compile_error_within_an_op_is_the_users():
    @torch.library.custom_op("behaviour::ragged", mutates_args=(), device_types="cuda")
    def ragged(x: torch.Tensor) -> None:
        add_kernel[(1,)](x, x, 1, 3, 3)

    with pytest.raises(triton.CompilationError):
        ragged(ones(3))


def test_what_may_cross_devices():
    x = torch.arange(4.0, device="cuda")
    assert (x * torch.tensor(2.0))[torch.tensor([1, 3])].tolist() == [2, 6]
    x[torch.tensor([True, False, False, False])] = 5
    x[1:3] = torch.tensor([7.0, 8.0])
    assert torch.empty(4).copy_(x).numpy().tolist() == x.numpy(force=True).tolist() == [5, 7, 8, 3]
    assert x.view_as(torch.ones(2, 2)).is_cuda and torch.ones(2).type_as(x).is_cuda
    assert not torch.arange(x[0].long()).is_cuda and not torch.tensor([x[0], x[1]]).is_cuda
    assert add(torch.ones(4).pin_memory(), 1, x).tolist() == [2] * 4
    assert torch.empty(1, pin_memory=True).is_pinned() and not torch.empty(1).is_pinned()


def test_a_kernels_tensor_may_be_resized_afterwards():
    out = add(ones(2), 1).resize_(4)
    assert add(ones(4), 2, out).tolist() == [3] * 4
    out.untyped_storage().resize_(0)


def test_moves_copy():
    array, made = np.zeros(3), torch.Tensor([0, 0, 0])
    for moved in (torch.from_numpy(array).cuda(), torch.as_tensor(array, device="cuda"), made.to(0)):
        assert moved.add_(1).is_cuda and moved.cuda() is moved
        moved.cpu().add_(1)
        assert moved.tolist() == [1] * 3
    assert array.tolist() == made.numpy().tolist() == [0] * 3


def test_tensors_keep_their_device_when_copied_or_saved():
    torch.save(pair := (ones(2), torch.ones(2)), file := io.BytesIO())
    for copied in (copy.deepcopy(pair), torch.load(io.BytesIO(file.getvalue()))):
        assert [tensor.is_cuda for tensor in copied] == [True, False]
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cuda")[1].is_cuda


class AddOne(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: add(x, 1))
    backward = staticmethod(lambda ctx, grad: add(grad.contiguous(), 2))


def test_gradients_follow_their_tensors():
    on_host, on_gpu = torch.ones(4, requires_grad=True), ones(4, requires_grad=True)
    AddOne.apply(on_host.cuda() + on_gpu).cpu().sum().backward()
    assert on_host.grad.numpy().tolist() == on_gpu.grad.tolist() == [3] * 4 and on_gpu.grad.is_cuda


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"fused": True}])
def test_training(options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1)).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters(), 0.05, **options), torch.amp.GradScaler(init_scale=8)
    losses = []
    for (batch,) in torch.utils.data.DataLoader([(row,) for row in torch.randn(8, 4).repeat(9, 1)], 8, pin_memory=True):
        with torch.autocast("cuda"):
            losses.append(F.mse_loss(model(batch.cuda(non_blocking=True)), ones(8, 1)))
        scaler.scale(losses[-1]).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert losses[-1] < losses[0] / 2


def test_seeds_and_states():
    def draw(**options):
        return torch.rand(4, device="cuda", **options).tolist()

    torch.manual_seed(1)
    first, state, second = draw(), torch.cuda.get_rng_state(), draw()
    torch.cuda.manual_seed(1)
    torch.rand(4)
    assert draw() == first != second and state.view(torch.int64).tolist() == [1, 4]
    draw()
    torch.cuda.default_generators[0].set_state(state)
    assert draw() == second
    assert draw(generator=torch.Generator("cuda").manual_seed(1)) == first


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_drops_the_same_elements_again(use_reentrant):
    x = ones(64, requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_autocast():
    half, full = ones(4, 4).half(), ones(4, 4)
    with torch.autocast("cuda", torch.bfloat16):
        low = [full @ full, F.linear(half, full), torch.einsum("ij,jk", full, full), F.conv1d(full, full[..., None])]
        high = [half.softmax(0), half.sum(), half.exp(), half.norm(), F.layer_norm(half, (4,)), half.cumsum(0)]
        high += [F.cross_entropy(half, ones(4).long()), torch.addcmul(low[0], low[0], full), full.cpu() @ full.cpu()]
        assert torch.is_autocast_enabled() and half.sum(dtype=torch.float16).dtype == half.relu().dtype == torch.float16
    assert {tensor.dtype for tensor in low} == {torch.bfloat16}
    assert {tensor.dtype for tensor in high} == {torch.float32}
    assert (full @ full).dtype == torch.float32


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.cross_entropy(x * w, torch.arange(len(x), device="cuda") % 8),
        lambda x, w: F.layer_norm(x, (8,), w).abs().mean(0),
        lambda x, w: F.group_norm(x[..., None], 2, w).abs().mean(0),
        lambda x, w: F.embedding(x.argmax(1), w[:, None]).mean(),
        lambda x, w: F.smooth_l1_loss(x, w.expand_as(x)),
    ],
)
def test_half_precision_accumulates_in_fp32(function, dtype):
    torch.manual_seed(0)
    x, results = torch.randn(4096, 8, device="cuda", dtype=dtype), []
    for wide in (dtype, torch.float32):
        weight = ones(8, dtype=wide, requires_grad=True)
        (result := function(x.to(wide), weight)).backward(torch.full_like(result, 64))
        assert result.dtype == weight.grad.dtype == wide
        results.append((result.float(), weight.grad.float()))
    torch.testing.assert_close(*results, rtol=0.02, atol=0.01)


def test_ops_that_only_cuda_has():
    counts = torch.histc(torch.tensor([0, 1, 1, 3], device="cuda"), bins=4, min=0, max=4)
    assert (counts.tolist(), counts.dtype) == ([1, 2, 0, 1], torch.int64)
    row = ones(1, 4099).half()
    assert torch.mm(row, row.T, out_dtype=torch.float32).item() == 4099


def test_kernels_under_the_cuda_key():
    def full(size, value, *, device, **options):
        return add(torch.zeros(size, device=device), value + 100)

    x = torch.zeros(4, device="cuda", dtype=torch.float16, requires_grad=True)
    aten, mine = torch.library.Library("aten", "IMPL"), torch.library.Library("behaviour", "DEF")
    aten.impl("sin", lambda x: add(x, 7), "CUDA")
    aten.impl("_softmax", lambda x, dim, widen: add(x, x.element_size()), "CUDA")
    aten.impl("full", full, "CUDA")
    aten.impl("mul.Tensor", lambda x, y: add(x.contiguous(), 7), "CUDA")
    mine.define("f(Tensor x) -> Tensor")
    mine.impl("f", lambda x: add(x, 1), "CUDA")
    mine.impl("f", lambda x: x - 1, "CPU")
    try:
        x.sin().sum().backward()
        found = [x.sin(), x.grad, x.softmax(0), torch.full((4,), 1, device="cuda"), torch.ops.behaviour.f(x.detach())]
        assert [tensor[0].item() for tensor in found] == [7, 8, 2, 101, 1]
        found = [x.cpu().sin(), torch.full((4,), 1), torch.ops.behaviour.f(torch.zeros(1))]
        assert [tensor[0].item() for tensor in found] == [0, 1, -1]
        products = [torch.ones(1).half() * 0.5, torch.ones(1).int() * 0.5, torch.tensor(1.0) * 0.5]
        assert [tensor.dtype for tensor in products] == [torch.float16, torch.float32, torch.float32]
    finally:
        aten._destroy()
    assert x.sin()[0] == 0


def test_custom_ops():
    @torch.library.custom_op("behaviour_ops::g", mutates_args=(), device_types="cuda")
    def g(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return add(x, 1, torch.empty(x.shape, device=x.device))

    g.register_autograd(lambda ctx, grad: g(grad.contiguous()))
    x = ones(4, requires_grad=True)
    g(x).sum().backward()
    assert x.grad.tolist() == [2] * 4
    with pytest.raises(NotImplementedError):
        g(torch.ones(4))


def test_a_graph_replays_on_the_same_memory():
    x, steps, calls = ones(4), ones(1), []

    def step():
        calls.append(steps.add_(1))
        return add(x.half().cumsum(0).float() * 2, 1) + torch.zeros(4, device="cuda")

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        assert torch.cuda.is_current_stream_capturing()
        y = step()
    assert steps.item() == 2
    x.fill_(2)
    graph.replay()
    graph.replay()
    assert (y.tolist(), steps.item(), len(calls)) == ([5, 9, 13, 17], 4, 2)


def test_threads():
    found = []
    thread = threading.Thread(target=lambda: found.append(add(ones(2), 1)))
    thread.start()
    thread.join()
    assert found[0].is_cuda and found[0].tolist() == [2, 2]


def test_anything_with_an_address_is_a_pointer():
    x = torch.zeros(8, device="cuda")

    class Handle:
        dtype = x.dtype

        def data_ptr(self):
            return x.data_ptr() + 16

    compiled = add_kernel[(1,)](Handle(), Handle(), 3, 4, 4)
    assert x.tolist() == [0] * 4 + [3] * 4
    assert compiled.name == compiled.metadata.name == "add_kernel" and ".entry add_kernel" in compiled.asm["ptx"]


def test_descriptors_made_on_the_device_need_an_allocator():
    @triton.jit
    def kernel(x_ptr):
        tl.make_tensor_descriptor(x_ptr, [8], [1], [8]).store([0], tl.zeros((8,), tl.float32))

    with pytest.raises(RuntimeError, match="no allocator"):
        kernel[(1,)](x := ones(8))
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    kernel[(1,)](x)
    assert x.tolist() == [0] * 8
