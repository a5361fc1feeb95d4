import torch

from triton_mutate.seeds.pytorch import from_torch


def dequantise(packed, scales):
    nibbles = torch.stack([packed & 15, packed >> 4], -1).flatten(1).to(torch.int8) - 8
    return (nibbles.view(len(packed), -1, 32) * scales[..., None]).flatten(1)


SPEC = from_torch(dequantise, lambda: (torch.randint(256, (40, 192), dtype=torch.uint8), torch.rand(40, 12).half()))
