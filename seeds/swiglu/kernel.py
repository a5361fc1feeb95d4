"""SwiGLU, the gate in a transformer's MLP: out = silu(gate) * up."""

import torch
import triton
import triton.language as tl


@triton.jit
def swiglu_kernel(
    gate_ptr, up_ptr, out_ptr, n_cols, stride_gm, stride_gn, stride_um, stride_un, stride_om, BLOCK_SIZE: tl.constexpr
):
    # Each program handles one block of one row.
    row = tl.program_id(axis=0).to(tl.int64)
    cols = tl.program_id(axis=1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    gate = tl.load(gate_ptr + row * stride_gm + cols * stride_gn, mask=mask).to(tl.float32)
    up = tl.load(up_ptr + row * stride_um + cols * stride_un, mask=mask)
    out = gate * tl.sigmoid(gate) * up
    tl.store(out_ptr + row * stride_om + cols, out, mask=mask)


def launch_swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    n_rows, n_cols = gate.shape
    out = torch.empty((n_rows, n_cols), dtype=gate.dtype, device=gate.device)
    grid = lambda meta: (n_rows, triton.cdiv(n_cols, meta["BLOCK_SIZE"]))
    swiglu_kernel[grid](
        gate,
        up,
        out,
        n_cols,
        gate.stride(0),
        gate.stride(1),
        up.stride(0),
        up.stride(1),
        out.stride(0),
        BLOCK_SIZE=1024,
    )
    return out
