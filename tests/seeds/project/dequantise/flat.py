import triton
import triton.language as tl


@triton.jit
def kernel(packed_ptr, scales_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    nibble = (tl.load(packed_ptr + i // 2, i < n).to(tl.int32) >> (i % 2 * 4)) & 15
    tl.store(out_ptr + i, (nibble - 8) * tl.load(scales_ptr + i // 32, i < n).to(tl.float32), i < n)


def launch_dequantise(packed, scales):
    out = scales.new_empty(len(packed), 2 * packed.shape[1])
    kernel[(triton.cdiv(out.numel(), 1024),)](packed.contiguous(), scales.contiguous(), out, out.numel(), BLOCK=1024)
    return out
