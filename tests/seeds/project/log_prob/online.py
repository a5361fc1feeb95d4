import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, tokens_ptr, keep_ptr, out_ptr, entropy_ptr, best_ptr, n, sm, sn, st, sk, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    top, total, weighted, best = -float("inf"), 0.0, 0.0, 0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * sm + i * sn, i < n, -1e30).to(tl.float32)
        most, place = tl.max(x, 0, return_indices=True)
        best = tl.where(most > top, start + place, best)
        new_top = tl.maximum(top, most)
        weights, shrink = tl.exp(x - new_top), tl.exp(top - new_top)
        total, weighted, top = total * shrink + tl.sum(weights), weighted * shrink + tl.sum(weights * x), new_top
    normaliser = top + tl.log(total)
    picked = tl.load(x_ptr + row * sm + tl.load(tokens_ptr + row * st) * sn) - normaliser
    tl.store(out_ptr + row, picked * tl.load(keep_ptr + row * sk))
    tl.store(entropy_ptr + row, normaliser - weighted / total)
    tl.store(best_ptr + row, best)


def launch_log_prob(logits, tokens, keep):
    m, n = logits.shape
    out, entropy, best = torch.empty(m, device=keep.device), torch.empty(m, device=keep.device), tokens.new_empty(m)
    strides = *logits.stride(), *tokens.stride(), *keep.stride()
    kernel[(m,)](logits, tokens, keep, out, entropy, best, n, *strides, BLOCK=512)
    return out, entropy, best
