import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, out_ptr, m, n, sam, san, sbm, sbn, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)[None, :]
        mask = (rows[:, None] < m) & (i < n)
        a = tl.load(a_ptr + rows[:, None] * sam + i * san, mask, 0.0).to(tl.float32)
        b = tl.load(b_ptr + rows[:, None] * sbm + i * sbn, mask, 0.0).to(tl.float32)
        total += tl.sum((b - a) * (b - a), 1)
    tl.store(out_ptr + rows, tl.sqrt_rn(total), rows < m)


def launch_distance(a, b):
    out = a.new_empty(len(a))
    kernel[(triton.cdiv(len(a), 8),)](a, b, out, *a.shape, *a.stride(), *b.stride(), ROWS=8, BLOCK=64)
    return out
