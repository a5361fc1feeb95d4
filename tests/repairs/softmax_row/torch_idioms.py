# triton-mutate: op=softmax_row task=debug
"""Moves its data about with constant indices, on two streams, behind a registered op."""

import torch
import triton
import triton.language as tl
from triton.runtime import driver

FILL = torch.tensor([-float("inf")], device="cuda")


@triton.jit
def kernel(table_ptr, fill_ptr, out_ptr, first_row, n_cols, BLOCK: tl.constexpr):
    x_ptr = tl.load(table_ptr).to(out_ptr.dtype)
    cols = tl.arange(0, BLOCK)
    offsets = (first_row + tl.program_id(0).to(tl.int64)) * n_cols + cols
    x = tl.where(cols < n_cols, tl.load(x_ptr + offsets, cols < n_cols).to(tl.float32), tl.load(fill_ptr))
    e = tl.exp(x - tl.max(x, 0))
    tl.store(out_ptr + offsets, e / tl.sum(e, 0), cols < n_cols)


def softmax(x):
    n_rows, n_cols = x.shape
    block = triton.next_power_of_2(n_cols)
    out = torch.empty(x.shape, dtype=x.dtype).to(x.device)
    table = x.new_tensor([x.data_ptr()], dtype=torch.int64)
    fill = FILL * 1 if n_rows % 2 else FILL
    compiled = kernel.warmup(table, fill, out, 0, n_cols, block, grid=(1,))
    assert compiled.metadata.shared < driver.active.utils.get_device_properties(0)["max_shared_mem"]

    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    kernel[(n_rows // 2,)](table, fill, out, 0, n_cols, block)
    with torch.cuda.stream(side):
        kernel[(n_rows - n_rows // 2,)](table, fill, out, n_rows // 2, n_cols, block)
        done = side.record_event()
    done.wait()
    out.record_stream(side)
    return out


library = torch.library.Library("idioms", "FRAGMENT")
library.define("softmax(Tensor x) -> Tensor")
library.impl("softmax", softmax, "CUDA")


def launch_softmax(x):
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert "gfx" not in getattr(torch.cuda.get_device_properties(x.device), "arch", "")
    if x.numel() > 2**12:
        return torch.ops.idioms.softmax(x.contiguous())
    order = torch.arange(x.shape[1], device=x.device).roll(3)
    shuffled = x[:, order].contiguous()
    return torch.empty_like(shuffled).index_copy_(1, order, torch.ops.idioms.softmax(shuffled))


large = torch.linspace(-1, 1, 2**24, device="cuda").view(2**12, -1)
assert torch.allclose(launch_softmax(large), large.softmax(1))
