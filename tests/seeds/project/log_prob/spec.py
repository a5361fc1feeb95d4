import torch

from triton_mutate.seeds.pytorch import from_torch


def log_prob(logits, tokens, keep):
    logs = logits.float().log_softmax(-1)
    picked = logs.gather(1, tokens[:, None])[:, 0]
    return torch.where(keep, picked, 0), -(logs.exp() * logs).sum(-1), logits.argmax(-1)


SPEC = from_torch(log_prob, lambda: (torch.randn(50, 999).bfloat16(), torch.randint(999, (50,)), torch.rand(50) < 0.8))
