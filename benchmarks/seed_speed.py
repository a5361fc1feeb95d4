"""Each seed's speed against its torch equivalent, on its timing shapes. Needs a GPU.

python benchmarks/seed_speed.py [OP...]
"""

import statistics
import sys
from functools import partial

import native
import torch

from triton_mutate.grader.gpu.bench import capture, sample
from triton_mutate.grader.gpu.process import open_gpu
from triton_mutate.seeds import load_op, op_names


def main(names: list[str]) -> None:
    print(f"{open_gpu().device}, torch {torch.__version__}\n\n| Op | Speed / torch's | By shape |\n|---|---|---|")
    for op in map(load_op, names or op_names()):
        launcher, ratios = getattr(native.load(op.source), op.spec.launcher), []
        assert op.spec.torch_equivalent
        for case in op.spec.timing:
            arguments = native.arguments(case)
            runs = partial(launcher, *arguments), partial(op.spec.torch_equivalent, torch, *arguments)
            seed, reference = sample([capture(run) for run in runs], 30)
            ratios.append(reference / seed)
        shapes = " ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {op.name} | {statistics.geometric_mean(ratios):.2f} | {shapes} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
