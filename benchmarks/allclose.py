"""The test that people usually write, `allclose` at 1e-2, on each file of $LISTING. Prints which files it flags.

Under a CPU peer it tries an op's first five cases, which are small and mostly ragged. With $LARGE it tries one large
aligned shape against the seed, as KernelBench does. Each file gets a fork, and a crash counts as flagging it.
"""

import json
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import native
import numpy as np
import torch

from triton_mutate.base.processes import usable_cores
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.seeds import load_op

DEVICE = "cuda" if "LARGE" in os.environ else "cpu"


def check(name: str, file: str) -> None:
    signal.alarm(120)
    op = load_op(name)

    def call(source: str, arguments: list[object]) -> list[torch.Tensor]:
        module = native.load(source)
        if "LARGE" not in os.environ:  # the interpreter cannot autotune
            next(native.each_config(module))
        return native.outputs(getattr(module, op.spec.launcher)(*arguments))

    for case in op.spec.timing[:1] if "LARGE" in os.environ else op.spec.cases(128)[:5]:
        if "LARGE" in os.environ:
            arguments = native.arguments(case)
            expected = call(op.source, arguments)
        else:
            problem = Problem(op.spec, case, np.random.default_rng(0))
            arguments, expected = (
                native.arguments(case, problem, DEVICE),
                [torch.tensor(reference.value) for reference in problem.references],
            )
        for got, wanted in zip(call(Path(file).read_text(), arguments), expected, strict=True):
            assert got.shape == wanted.shape
            assert torch.allclose(got.double().cpu(), wanted.double().cpu(), rtol=1e-2, atol=1e-2)
    os._exit(0)  # a fork of a pool's thread fails if it shuts down the usual way


def flags(pair: list[str]) -> bool:
    process = multiprocessing.get_context("fork").Process(target=check, args=pair)
    process.start()
    process.join()
    return process.exitcode != 0


if __name__ == "__main__":
    with ThreadPoolExecutor(usable_cores()) as threads:
        print(json.dumps(list(threads.map(flags, json.loads(Path(os.environ["LISTING"]).read_text())))))
