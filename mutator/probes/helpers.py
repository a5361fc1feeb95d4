"""What the source of a varied call may use. A written test gets a copy of those that it needs."""

import gc
import importlib
from typing import Any

import pytest
import torch
import triton


def tensors_in(result: Any) -> list[torch.Tensor]:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (tuple, list)):
        return [tensor for part in result for tensor in tensors_in(part)]
    return [result] if isinstance(result, torch.Tensor) else []


def randomized(module: torch.nn.Module) -> torch.nn.Module:
    """With weights that are the same on any machine."""
    for seed, weight in enumerate(module.parameters(), 200):
        noise = noise_like(weight, seed)
        weight.data.copy_(noise / weight.shape[-1] ** 0.5 if weight.dim() > 1 else 1 + noise / 2)
    return module


def noise_like(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    return torch.randn(tensor.shape, generator=torch.Generator().manual_seed(seed)).to(tensor.device, tensor.dtype)


def backward(outputs: list[torch.Tensor], lay_out: Any = lambda gradient: gradient) -> None:
    """Send random gradients back."""
    noises = {output: noise_like(output, 100 + n) for n, output in enumerate(outputs) if output.requires_grad}
    if noises:
        torch.autograd.backward(list(noises), [lay_out(noise) if noise.dim() else noise for noise in noises.values()])


def weighted_sum(outputs: list[torch.Tensor]) -> float:
    """What `backward` gives the gradients of."""
    noises = {output: noise_like(output, 100 + n) for n, output in enumerate(outputs) if output.requires_grad}
    return sum((output.detach().cpu().double() * noise.cpu().double()).sum().item() for output, noise in noises.items())


def forget_configs(wrapper: Any) -> None:
    """A library's own wrapper of a kernel may remember which config it has launched."""
    if not isinstance(wrapper, (triton.JITFunction, triton.runtime.Autotuner)):
        for name, value in vars(wrapper).items():
            for cache in value if isinstance(value, tuple) else [value]:
                if "cache" in name and isinstance(cache, dict):
                    cache.clear()


def use_config(index: int) -> None:
    """Leave every autotuner with one of its configs."""
    for tuner in gc.get_objects():
        if issubclass(type(tuner), triton.runtime.Autotuner):
            configs = vars(tuner).setdefault("all_configs", tuner.configs)
            tuner.configs = [configs[index % len(configs)]]
        elif issubclass(type(tuner), triton.KernelInterface):
            forget_configs(tuner)


def tuned_kernels(module: str) -> list[Any]:
    """A module's autotuners, and the wrappers round them."""
    found = []
    for kernel in list(vars(importlib.import_module(module)).values()):
        layers: list[Any] = []
        while issubclass(type(kernel), triton.KernelInterface):
            layers, kernel = [*layers, kernel], kernel.fn
        found += layers * any(len(vars(layer).get("configs", ())) > 1 for layer in layers)
    return found


def under_config(module: str, index: int, call: Any) -> Any:
    """Make a call while each autotuner of a module has only one of its configs."""
    kernels = tuned_kernels(module)
    usual = {kernel: kernel.configs for kernel in kernels if isinstance(kernel, triton.runtime.Autotuner)}
    try:
        for tuner, configs in usual.items():
            tuner.configs = [configs[index % len(configs)]]
        for kernel in kernels:
            forget_configs(kernel)
        return call()
    except triton.OutOfResources:
        pytest.skip("this GPU cannot run that config")
    finally:
        for tuner, configs in usual.items():
            tuner.configs = configs
        for kernel in kernels:
            forget_configs(kernel)


def assert_near(actual: torch.Tensor, expected: float, tolerance: float) -> None:
    assert abs(actual.item() - expected) <= tolerance, f"{actual.item()} is not {expected}"
