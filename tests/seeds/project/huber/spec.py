import torch

from triton_mutate.seeds.pytorch import from_torch


def huber(x, y, scale):
    return torch.nn.functional.huber_loss(x * scale, y)


SPEC = from_torch(huber, lambda: (torch.randn(5000), torch.randn(5000), torch.tensor(2.0)))
