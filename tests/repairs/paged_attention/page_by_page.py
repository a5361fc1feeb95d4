"""One program for each query head, one page at a time, with no tensor cores."""

import triton
import triton.language as tl


@triton.jit
def kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, lengths_ptr, out_ptr, group, st, strides, scale, PAGE: tl.constexpr, D: tl.constexpr
):
    batch, head = tl.program_id(0), tl.program_id(1)
    slots, dims = tl.arange(0, PAGE), tl.arange(0, D)
    own = (batch * tl.num_programs(1) + head) * D + dims
    q = tl.load(q_ptr + own).to(tl.float32) * scale
    length = tl.load(lengths_ptr + batch)
    top, total, acc = float("-inf"), 0.0, tl.zeros((D,), tl.float32)
    for number in range(tl.cdiv(length, PAGE)):
        page = tl.load(table_ptr + batch * st + number).to(tl.int64)
        offsets = page * strides[0] + slots[:, None] * strides[1] + head // group * strides[2] + dims[None, :]
        used = number * PAGE + slots < length
        s = tl.where(used, tl.sum(tl.load(k_ptr + offsets) * q[None, :], 1), float("-inf"))
        new_top = tl.maximum(top, tl.max(s))
        weights, shrink = tl.exp(s - new_top), tl.exp(top - new_top)
        acc = acc * shrink + tl.sum(weights[:, None] * tl.load(v_ptr + offsets, used[:, None], 0.0), 0)
        total, top = total * shrink + tl.sum(weights), new_top
    tl.store(out_ptr + own, acc / total)


def launch_paged_attention(q, k_cache, v_cache, table, lengths):
    B, H, D = q.shape
    out = q.new_empty(q.shape)
    _, page, kv_heads, _ = k_cache.shape
    sizes = H // kv_heads, table.stride(0), k_cache.stride()[:3], D**-0.5, page, D
    kernel[(B, H)](q.contiguous(), k_cache, v_cache, table, lengths, out, *sizes)
    return out
