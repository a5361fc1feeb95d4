"""Indexing with constants, against torch's own."""

import random

import torch

from triton_mutate.grader.sandbox.indexing import Selection


def random_index(rng, size, shape):
    count = torch.Size(shape).numel()
    runs = [rng.randrange(-size, size) for _ in range(count)], [i // rng.choice([1, 1, 2]) % size for i in range(count)]
    return torch.tensor(rng.choice(runs), dtype=torch.int64).view(shape)


def test_the_views_make_up_what_torch_selects():
    rng = random.Random(0)
    for _ in range(500):
        shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 4))]
        tensor = torch.randn([size + 1 for size in reversed(shape)]).permute(*reversed(range(len(shape))))
        tensor = tensor[(slice(1, None),) * len(shape)]
        common = [rng.randint(0, 7) for _ in range(rng.randint(0, 2))]
        indices = [random_index(rng, size, common) if rng.random() < 0.5 else None for size in shape]
        if all(index is None for index in indices):
            indices[-1] = torch.tensor([rng.random() < 0.5 for _ in range(shape[-1])])
        selection = Selection(tensor, indices)
        result = torch.full(selection.shape, torch.nan)
        for part, target in selection.paired_with(result):
            target.copy_(part)
        assert torch.equal(result, torch.ops.aten.index(tensor, indices))
