"""Describes torch's tensors and a launch's arguments in the trace's terms."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.capture.gaps import Gap


def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in ITEM_SIZES:
        raise Gap(f"there is no stand-in for tensors of {dtype}")
    return name


def view_of(tensor: torch.Tensor, buffer: int) -> View:
    return View(buffer, dtype_name(tensor.dtype), int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())


def full_grid(grid: Sequence[Any]) -> tuple[int, int, int]:
    x, y, z = (max(operator.index(size), 0) for size in (grid[0], *grid[1:], 1, 1)[:3])
    return x, y, z


def describe(value: Any, view: Callable[[torch.Tensor], View]) -> Argument:
    if hasattr(value, "block_shape"):
        if getattr(value, "round_f32_to_tf32", False) or "Im2Col" in type(value).__name__:
            raise Gap("there is no stand-in for descriptors that round to tf32, or that gather for a convolution")
        return Descriptor(view(_tensor(value.base)), tuple(value.shape), tuple(value.strides), value.padding == "nan")
    if value is None or isinstance(value, float):
        return value
    return int(value) if isinstance(value, int) else view(_tensor(value))


def _tensor(value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise Gap(f"there is no stand-in for a kernel argument of type {type(value).__name__}")
    return value
