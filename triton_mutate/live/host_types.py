"""`torch.Tensor(...)`, `torch.LongTensor(...)` and their like, which make CPU tensors that no mode sees made."""

from typing import Any

import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import LEGACY_TYPES, LegacyType, legacy_type_named
from triton_mutate.live.sides import mark


class _HostType(LegacyType):
    is_cuda = False
    real: Any

    def __call__(cls, *args: Any, **options: Any) -> torch.Tensor:
        _mark_as_hosts(tensor := cls.real(*args, **options))
        return tensor


def take_over_host_types() -> None:
    for name, dtype in LEGACY_TYPES.items():
        members = {"dtype": dtype, "real": getattr(torch, f"{name}Tensor"), "__module__": "torch"}
        setattr(torch, f"{name}Tensor", _HostType(f"{name}Tensor", (), members))
    torch.Tensor.__init__ = _start  # type: ignore[method-assign, assignment]
    torch.set_default_tensor_type = _set_default_type


def _start(tensor: torch.Tensor, *args: Any, **options: Any) -> None:
    if type(tensor) is torch.Tensor and torch_api.default_device() is None and not torch_api.tensors_in(args):
        _mark_as_hosts(tensor)


def _mark_as_hosts(tensor: torch.Tensor) -> None:
    with torch_api.no_function_modes():
        mark(tensor, False)


def _set_default_type(kind: Any) -> None:
    kind = torch.FloatTensor if kind is torch.Tensor else legacy_type_named(kind)
    torch.set_default_dtype(kind.dtype)
    torch.set_default_device("cuda" if kind.is_cuda else None)
