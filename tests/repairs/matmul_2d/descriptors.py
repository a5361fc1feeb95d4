"""Tensor descriptors made on the host, over copies whose rows are padded to 16 bytes."""

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def kernel(a, b, c, K, TILE: tl.constexpr):
    m, n = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, TILE):
        acc += tl.dot(a.load([m, k]), b.load([n, k]).T)
    c.store([m, n], acc.to(c.dtype))


def aligned(rows, cols, like):
    return like.new_empty(rows, triton.cdiv(cols, 8) * 8)[:, :cols]


def launch_matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = aligned(M, N, a)
    tensors = aligned(M, K, a).copy_(a), aligned(N, K, b).copy_(b.T), c
    descriptors = [TensorDescriptor.from_tensor(each, [64, 64]) for each in tensors]
    kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](*descriptors, K, TILE=64)
    return c
