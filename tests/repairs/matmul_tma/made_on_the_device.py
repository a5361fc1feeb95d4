"""Makes its descriptors in the kernel."""

import torch
import triton
import triton.language as tl

triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))


@triton.jit
def kernel(a_ptr, b_ptr, c_ptr, M, N, K, sa, sb, TILE: tl.constexpr):
    a = tl.make_tensor_descriptor(a_ptr, [M, K], [sa, 1], [TILE, 64])
    b = tl.make_tensor_descriptor(b_ptr, [K, N], [sb, 1], [64, TILE])
    c = tl.make_tensor_descriptor(c_ptr, [M, N], [N, 1], [TILE, TILE])
    m, n = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, 64):
        acc += tl.dot(a.load([m, k]), b.load([k, n]))
    c.store([m, n], acc.to(c_ptr.dtype.element_ty))


def launch_matmul_tma(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    kernel[(triton.cdiv(M, 128), triton.cdiv(N, 128))](a, b, c, M, N, K, a.stride(0), b.stride(0), 128)
    return c
