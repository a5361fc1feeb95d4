import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, out_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + row * n + i, mask=i < n, other=0.0).to(tl.float32)
        d = a - tl.load(b_ptr + row * n + i, mask=i < n, other=0.0)
        acc += (d * d).to(acc.dtype)
    tl.store(out_ptr + row, tl.sqrt(tl.sum(acc.to(tl.float32))))


def launch_distance(a, b):
    a, b = a.contiguous(), b.contiguous()
    out = a.new_empty(len(a))
    kernel[(len(a),)](a, b, out, a.shape[1], BLOCK=128)
    return out
