"""CPU tensors that pass for CUDA ones, through autograd, autocast and custom ops too."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import CudaTensors, names_cuda

_Tensor: Any = torch.Tensor
_EMPTY = {torch.empty, torch.empty_like, torch.empty_strided, _Tensor.new_empty, _Tensor.new_empty_strided}
# On half precision, CUDA's versions of these accumulate in fp32. The CPU's do not, or are very slow.
_ACCUMULATING = {
    *(getattr(torch.nn.functional, name) for name in "layer_norm group_norm linear conv1d conv2d".split()),
    *(getattr(torch, name) for name in "layer_norm group_norm matmul mm bmm addmm einsum".split()),
    *(getattr(_Tensor, name) for name in "matmul mm bmm __matmul__".split()),
}
_DIRT = 0x7F7F7F7F7F7F7F7F


def _on_host(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and hasattr(tensor.untyped_storage(), "on_host")


class RealTensors(CudaTensors):
    """Every CPU tensor counts as on the GPU, unless it was made on the host, as by `torch.ones(3)` or `.cpu()`.

    That way round, the tensors that autograd makes out of sight are on the GPU too.
    """

    def __init__(self) -> None:
        super().__init__("cpu")
        self.dirty = True  # `torch.empty` holds NaN, so that using it shows
        self.exposed: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()  # whose addresses were asked for

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.device.type == "cpu" and not _on_host(tensor)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is _Tensor.data_ptr:
            self.exposed.add(args[0].untyped_storage())
        if func in _ACCUMULATING and (half := _half_of(args, kwargs)):
            wide, wide_kwargs = torch_api.map_tensors(_Tensor.float, (args, kwargs))
            result = func(*wide, **wide_kwargs).to(half)
        else:
            result = super().__torch_function__(func, types, args, kwargs)
        if isinstance(result, tuple | list):  # such as that of `sort` or `split`
            if args and isinstance(args[0], torch.Tensor) and _on_host(args[0]):
                for each in filter(torch.is_tensor, result):
                    each.untyped_storage().on_host = True
            return result
        is_plain = isinstance(result, torch.Tensor) and result.layout is torch.strided and result.device.type == "cpu"
        return self._placed(result, func, args, kwargs) if is_plain else result

    def _placed(self, result: Any, func: Any, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
        groups = (each if isinstance(each, list | tuple) else [each] for each in args[:2])
        sources = [each for group in groups for each in group if isinstance(each, torch.Tensor)]
        to_host = False if kwargs.get("device") is self._home else _destination(func, args, kwargs)
        if to_host is None:
            to_host = all(map(_on_host, sources)) if sources else not self.by_default
        elif sources and result.untyped_storage() is sources[0].untyped_storage() and _on_host(result) != to_host:
            result = result.clone()  # a move between devices is a copy
        if to_host:
            result.untyped_storage().on_host = True
        elif func in _EMPTY and not result.is_complex():
            _soil(result.detach(), self.dirty)
        return result

    def spread(self) -> None:
        """Be active from now on, and also in the places where torch would leave a mode behind."""
        self.__enter__()
        torch_api.wrap_backward(self._within)
        custom_op: Any = torch.library.CustomOpDef
        register = custom_op.register_kernel

        def register_kernel(op: Any, device_types: Any, fn: Any = None, /) -> Any:
            def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
                register(op, None, self._within(fn))
                return fn

            return decorate(fn) if fn else decorate

        custom_op.register_kernel = register_kernel
        _move_autocast_to_cpu()

    def _within(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return run


def _half_of(args: Any, kwargs: dict[str, Any]) -> torch.dtype | None:
    """The dtype of a call's tensors, if they all have the same half-precision one and nothing asks for another."""
    dtypes = {tensor.dtype for tensor in torch_api.tensors_in((args, kwargs))}
    is_plain = len(dtypes) == 1 and not kwargs.keys() & {"out", "out_dtype"} and not torch.is_autocast_enabled("cpu")
    return dtypes.pop() if is_plain and dtypes <= {torch.float16, torch.bfloat16} else None


def _destination(func: Any, args: Any, kwargs: dict[str, Any]) -> bool | None:
    """Whether a call asks for its result on the host. None if it names no device."""
    if func in (_Tensor.cpu, _Tensor.cuda):
        return func is _Tensor.cpu
    device = kwargs.get("device", args[1] if func in (_Tensor.to, _Tensor.type_as) and len(args) > 1 else None)
    if isinstance(device, torch.Tensor):
        return _on_host(device)
    return not names_cuda(device) if isinstance(device, str | int | torch.device) else None


def _soil(tensor: torch.Tensor, dirty: bool) -> None:
    if not dirty:
        tensor.zero_()
    elif tensor.is_floating_point():
        tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).fill_(-1)
    else:
        tensor.fill_(_DIRT >> (64 - 8 * tensor.element_size()))


def _move_autocast_to_cpu() -> None:
    def moved(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda device_type="cuda": function("cpu" if device_type == "cuda" else device_type)

    start = torch.autocast.__init__

    def start_on_cpu(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        start(self, "cpu" if device_type == "cuda" else device_type, *args, **kwargs)

    torch.set_autocast_dtype("cpu", torch.float16)  # CUDA's default
    torch.autocast.__init__ = start_on_cpu  # type: ignore[method-assign]
    torch.is_autocast_enabled = moved(torch.is_autocast_enabled)
    torch.get_autocast_gpu_dtype = moved(torch.get_autocast_dtype)
    torch.get_autocast_dtype = moved(torch.get_autocast_dtype)
