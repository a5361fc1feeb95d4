"""`torch.compile` against eager torch. test_live_runs.py runs these under `--simulate-triton`."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from triton_mutate.live.simulation import LaunchFault, simulate


def randn(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 64})], key=["size"])
@triton.jit
def scale(x, out, size, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets, offsets < size) * factor, offsets < size)


def with_own_kernel(x, extra=0):
    assert x.is_cuda
    out = torch.empty(x.shape, device=x.device)
    scale[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x.sin(), out, x.numel() + extra, 2.0)
    return out + 1


def with_a_break(x):
    x = x.relu()
    torch._dynamo.graph_break()
    return x + torch.ones(7).cuda()


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (with_own_kernel, {"fullgraph": True}),
        (with_a_break, {}),
        (lambda x: x.mul_(2).add_(1), {"mode": "reduce-overhead"}),
        (lambda x: (x + torch.arange(x.shape[1], device="cuda")).cumsum(1).mean(0), {"dynamic": True}),
    ],
)
def test_compiled_code_launches_kernels_and_agrees_with_eager(function, options):
    x = randn(5, 7)
    expected, before = function(x.clone()), simulate().account.launches
    result = torch.compile(function, **options)(x)
    torch.testing.assert_close(result, expected)
    assert simulate().account.launches > before
    assert not simulate().account.gaps


def test_gradients():
    def layer(x, weight):
        return F.layer_norm(F.gelu(x @ weight), (16,)).square().mul(x[:, :1]).sum()

    inputs = randn(5, 8, requires_grad=True), randn(8, 16, requires_grad=True)
    loss = torch.compile(layer, mode="max-autotune")(*inputs)
    before = simulate().account.launches
    gradients = torch.autograd.grad(loss, inputs)
    assert simulate().account.launches > before
    torch.testing.assert_close(gradients, torch.autograd.grad(layer(*inputs), inputs), atol=1e-3, rtol=1e-3)


def test_faults_are_found_within_a_graph():
    with pytest.raises(LaunchFault, match="out_of_bounds"):
        torch.compile(with_own_kernel)(randn(50), 1)
    with pytest.raises(LaunchFault, match="index out of bounds"):
        torch.compile(lambda x, index: x[index].exp())(randn(4), torch.tensor([1, 4], device="cuda"))


def test_what_runs_eagerly_is_named():
    def to_host(x):
        return x.sin().cpu()

    x = randn(4)
    torch.testing.assert_close(torch.compile(to_host, fullgraph=True)(x), to_host(x))
    assert list(simulate().account.gaps) == ["torch.compile of `to_host`, which ran eagerly: it makes CPU tensors"]


def test_printed_output_code(tmp_path):
    from torch._inductor.utils import run_and_get_code

    from triton_mutate.capture.replay import import_file

    x = randn(3, 40)
    _, (code,) = run_and_get_code(torch.compile(lambda x: x.softmax(-1)), x)
    (tmp_path / "output_code.py").write_text(code.replace("empty_strided_cpu(", "empty_strided_cuda("))
    before = simulate().account.launches
    torch.testing.assert_close(import_file(tmp_path / "output_code.py").call([x])[0], x.softmax(-1))
    assert simulate().account.launches == before + 1
