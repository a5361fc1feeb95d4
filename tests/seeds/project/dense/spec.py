import torch

from triton_mutate.seeds.pytorch import from_torch


def dense(x, weight, bias):
    return torch.nn.functional.silu(x @ weight + bias)


SPEC = from_torch(dense, lambda: (*torch.randn(2, 256, 256).half(), torch.randn(256).half()))
