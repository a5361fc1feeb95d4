import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, tokens_ptr, keep_ptr, out_ptr, entropy_ptr, best_ptr, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + i, i < n, -float("inf")).to(tl.float32)
    shifted = x - tl.max(x)
    logs = shifted - tl.log(tl.sum(tl.exp(shifted)))
    picked = tl.sum(tl.where(i == tl.load(tokens_ptr + row), logs, 0.0))
    tl.store(out_ptr + row, tl.where(tl.load(keep_ptr + row), picked, 0.0))
    tl.store(entropy_ptr + row, -tl.sum(tl.where(i < n, tl.exp(logs) * logs, 0.0)))
    tl.store(best_ptr + row, tl.min(tl.where(shifted == 0, i, n)))


def launch_log_prob(logits, tokens, keep):
    logits, tokens, keep, (m, n) = logits.contiguous(), tokens.contiguous(), keep.contiguous(), logits.shape
    out, entropy, best = torch.empty(m, device=keep.device), torch.empty(m, device=keep.device), tokens.new_empty(m)
    kernel[(m,)](logits, tokens, keep, out, entropy, best, n, BLOCK=triton.next_power_of_2(n))
    return out, entropy, best
