"""A fixed number of programs walk through the experts and share out their tiles, as in Triton's tutorial."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, w_ptr, ends_ptr, out_ptr, E, N, K, sxm, sxk, swe, swk, swn, T: tl.constexpr):
    tile, first_tile, start, lanes = tl.program_id(0), 0, 0, tl.arange(0, T)
    across = tl.cdiv(N, T)
    for expert in range(E):
        end = tl.load(ends_ptr + expert)
        last_tile = first_tile + tl.cdiv(end - start, T) * across
        while tile < last_tile:
            rows = start + (tile - first_tile) // across * T + lanes[:, None]
            cols = (tile - first_tile) % across * T + lanes[None, :]
            acc = tl.zeros((T, T), tl.float32)
            for k in range(0, K, T):
                ks = k + lanes
                x = tl.load(x_ptr + rows * sxm + ks[None, :] * sxk, (rows < end) & (ks[None, :] < K), 0.0)
                w = tl.load(w_ptr + ks[:, None] * swk + cols * swn, (ks[:, None] < K) & (cols < N), 0.0)
                acc = tl.dot(x, w, acc)
            tl.store(out_ptr + rows * N + cols, acc, (rows < end) & (cols < N))
            tile += tl.num_programs(0)
        first_tile, start = last_tile, end
        w_ptr += swe


def launch_grouped_gemm(x, w, ends):
    E, K, N = w.shape
    out = x.new_empty(len(x), N)
    programs = 2 * torch.cuda.get_device_properties(x.device).multi_processor_count
    kernel[(programs,)](x, w, ends, out, E, N, K, *x.stride(), *w.stride(), 64)
    return out
