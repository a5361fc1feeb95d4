"""Lets tensors that live on another device pass for CUDA ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from triton_mutate.capture import torch_api

CUDA = torch.device("cuda", 0)


def nothing(*args: Any, **kwargs: Any) -> None:
    return None


def constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def names_cuda(device: Any) -> bool:
    return (isinstance(device, str | torch.device) and str(device).startswith("cuda")) or type(device) is int


class CudaTensors(TorchFunctionMode):
    """Puts "cuda" tensors on the device `home`, and has the tensors there report `cuda:0`."""

    def __init__(self, home: str) -> None:
        super().__init__()
        self._home = torch.device(home)
        tensor: Any = torch.Tensor
        self._answers: dict[Any, Callable[..., Any]] = {
            tensor.device.__get__: constant(CUDA),
            tensor.is_cuda.__get__: constant(True),
            tensor.is_cpu.__get__: constant(False),
            tensor.is_meta.__get__: constant(False),
            tensor.get_device: constant(0),
            tensor.record_stream: nothing,
        }

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.device == self._home

    @property
    def by_default(self) -> bool:
        """Whether a tensor that names no device goes to the GPU."""
        return torch_api.default_device() is self._home

    def take_over_default_device(self) -> None:
        """Have `torch.set_default_device("cuda")` and `with torch.device("cuda")` mean the home device."""
        torch_api.redirect_default_device(lambda device: self._home if names_cuda(device) else None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self._answers and self.is_on_gpu(args[0]):
            return self._answers[func](*args, **kwargs)
        if func is torch.Tensor.cuda:
            return args[0].to(self._home)
        if func is torch.Tensor.pin_memory:
            return args[0]
        if func is torch.Tensor.to and len(args) > 1 and names_cuda(args[1]):
            args = (args[0], self._home, *args[2:])
        if names_cuda(kwargs.get("device")):
            if func in (torch.tensor, torch.as_tensor, torch.asarray) and not isinstance(args[0], torch.Tensor):
                return func(*args, **kwargs | {"device": "cpu"}).to(self._home)  # or no dispatch mode sees the values
            kwargs = kwargs | {"device": self._home}
        return func(*args, **kwargs)
