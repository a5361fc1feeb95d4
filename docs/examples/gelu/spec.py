import torch

from triton_mutate.seeds.pytorch import from_torch


def gelu(x):
    """Apply the exact GELU to a vector."""
    return torch.nn.functional.gelu(x)


SPEC = from_torch(gelu, lambda: torch.randn(2**20), lambda: torch.randn(2**20).half())
