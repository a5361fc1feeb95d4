"""Runs a trusted kernel file the ordinary way, through Triton's own launcher, with none of the grader in between."""

import hashlib
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from triton.runtime.autotuner import Autotuner

from triton_mutate.grader.checks.problem import Problem
from triton_mutate.ir.dtypes import bits
from triton_mutate.search.drawing import draw, input_views
from triton_mutate.seeds import Case, Normal, Tensor
from triton_mutate.simulator.views import distinct_values


def load(source: str) -> ModuleType:
    name = f"kernel_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.py")
        path.write_text(source)
        spec: Any = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def each_config(module: ModuleType) -> Iterator[Any]:
    """Pin the module's autotuner to one config after another. With no autotuner, yields None once."""
    tuner = next((value for value in vars(module).values() if isinstance(value, Autotuner)), None)
    if tuner is None:
        yield None
        return
    configs = tuner.configs
    for config in configs:
        tuner.configs = [config]
        yield config
    tuner.configs = configs


def to_torch(values: np.ndarray) -> torch.Tensor:
    signed = bits(np.array(values, order="C")).view(f"i{values.itemsize}")
    return torch.from_numpy(signed).view(getattr(torch, values.dtype.name))


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    as_bytes = tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return as_bytes.view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)


def arguments(case: Case, problem: Problem | None = None, device: str = "cuda") -> list[Any]:
    """A launcher's arguments, with the problem's values or with any. Gaps in a tensor's storage hold NaN."""
    tensors = []
    for number, (tensor, view) in enumerate(zip(case.tensors.values(), input_views(case), strict=True)):
        storage = torch.full((view.end,), 255, dtype=torch.uint8, device=device).view(getattr(torch, view.dtype))
        target = storage.as_strided(view.distinct_shape, view.strides, view.offset)
        if problem:
            target.copy_(to_torch(distinct_values(problem.inputs[number])))
        elif isinstance(tensor.values, Normal):
            target.copy_(torch.normal(tensor.values.mean, tensor.values.std, target.shape, device=device))
        else:
            target.copy_(to_torch(draw(tensor, np.random.default_rng(number))))
        tensors.append(storage.as_strided(view.shape, view.strides, view.offset))
    return [tensors.pop(0) if isinstance(value, Tensor) else value for value in case.arguments.values()]


def outputs(result: Any) -> list[torch.Tensor]:
    return list(result) if isinstance(result, tuple | list) else [result]
