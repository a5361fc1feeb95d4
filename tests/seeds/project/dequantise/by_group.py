import triton
import triton.language as tl


@triton.jit
def kernel(packed_ptr, scales_ptr, out_ptr, spm, spn, ssm, ssn):
    row, group = tl.program_id(0), tl.program_id(1)
    packed = tl.load(packed_ptr + row * spm + (group * 16 + tl.arange(0, 16)) * spn)
    values = tl.interleave(packed & 15, packed >> 4).to(tl.float16) - 8
    start = (row * tl.num_programs(1) + group) * 32
    tl.store(out_ptr + start + tl.arange(0, 32), values * tl.load(scales_ptr + row * ssm + group * ssn))


def launch_dequantise(packed, scales):
    out = scales.new_empty(len(packed), 2 * packed.shape[1])
    kernel[tuple(scales.shape)](packed, scales, out, *packed.stride(), *scales.stride())
    return out
