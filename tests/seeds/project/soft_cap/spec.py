import torch

from triton_mutate.seeds.pytorch import from_torch


def soft_cap(x, gate, cap):
    return cap * torch.tanh(x / cap) * torch.nn.functional.softplus(gate)


SPEC = from_torch(soft_cap, lambda: (torch.randn(128, 300) * 20, torch.rand(128, 300), 30.0))
