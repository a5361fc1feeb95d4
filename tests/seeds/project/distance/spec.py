import torch

from triton_mutate.seeds.pytorch import from_torch


def distance(a, b):
    return (a - b).pow(2).sum(-1).sqrt()


SPEC = from_torch(distance, lambda: (torch.randn(64, 500).half(), torch.randn(64, 500).half()))
