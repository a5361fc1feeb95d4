"""Which of the CPU's tensors stand for CUDA ones. The mark is on the storage, so views share it.

A tensor that torch made out of sight, as autograd does, has no mark. It passes for either, and causes no error.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from triton_mutate.capture import torch_api

Side = bool | None  # whether on the GPU; None if unknown


class _Running(threading.local):
    call: Side = None  # of the torch call under way, which all its ops share
    backward: Side = None  # of the tensor that the backward pass under way started from


running = _Running()


def storage_of(tensor: torch.Tensor) -> Any:
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # it is sparse, or one of `torch.func`'s
        return None


def side_of(tensor: torch.Tensor) -> Side:
    storage = storage_of(tensor)
    side = getattr(storage, "on_gpu", None)
    if side is None and storage is not None and not storage.resizable():
        return False  # its memory is NumPy's, a file's or another process's
    return side


def mark(tensor: torch.Tensor, side: Side) -> None:
    """Give a tensor a side, unless it has one."""
    if side is not None and tensor.is_cpu and side_of(tensor) is None and (storage := storage_of(tensor)) is not None:
        storage.on_gpu = side


def is_gpu_op(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an op that has reached torch's dispatcher would run on the GPU."""
    if running.call is not None:
        return running.call
    with torch_api.no_function_modes():
        tensors = torch_api.tensors_in((args, kwargs))
        sides = {side for tensor in tensors if (side := side_of(tensor)) or tensor.dim()}
    if True in sides or False in sides:
        return True in sides
    return bool(tensors) if running.backward is None else running.backward


@contextlib.contextmanager
def calling_on(side: Side) -> Iterator[None]:
    outer, running.call = running.call, side
    try:
        yield
    finally:
        running.call = outer
