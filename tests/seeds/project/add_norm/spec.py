import torch

from triton_mutate.seeds.pytorch import from_torch


def add_norm(x, residual, weight, eps):
    total = x.float() + residual
    normed = torch.nn.functional.layer_norm(total, weight.shape, eps=eps)
    return normed.to(x.dtype) * (1 + weight), total.to(x.dtype)


def example(dtype):
    return lambda: (*torch.randn(2, 32, 768, dtype=dtype), torch.zeros(768, dtype=dtype), 1e-5)


SPEC = from_torch(add_norm, example(torch.float32), example(torch.bfloat16))
