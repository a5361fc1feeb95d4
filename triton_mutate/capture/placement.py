"""Lets tensors that live on another device pass for CUDA ones."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import torch
import triton
from torch.overrides import TorchFunctionMode

from triton_mutate.capture import torch_api
from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.streams import CUDA

_Tensor: Any = torch.Tensor
FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
LEGACY_TYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
_ACROSS_DEVICES = ("copy_", "_to_copy", "_ctc_loss", "_pack_padded", "_foreach_", "_fused_", "is_", "_has_", "set_")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


def nothing(*args: Any, **kwargs: Any) -> None:
    return None


def constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def names_cuda(device: Any) -> bool:
    return (isinstance(device, str | torch.device) and str(device).startswith("cuda")) or type(device) is int


def check_ordinal(device: Any) -> None:
    """There is one GPU."""
    if names_cuda(device) and int(str(device).removeprefix("cuda").lstrip(":") or 0) > 0:
        raise torch.AcceleratorError("CUDA error: invalid device ordinal")


def check_one_device(op: Any, args: Any, kwargs: Any, is_on_gpu: Callable[[torch.Tensor], bool | None]) -> None:
    """Raise as torch does if an op mixes tensors of the GPU and the host. `is_on_gpu` gives None if unsure."""
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or name.startswith(_ACROSS_DEVICES):
        return
    if name in _INDEXING and is_on_gpu(args[0]) is not False:
        args = (args[0], *args[2:])  # the indices may be on the host
    tensors = torch_api.tensors_in((args, kwargs))
    if any(map(is_on_gpu, tensors)) and any(tensor.dim() and is_on_gpu(tensor) is False for tensor in tensors):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
        )


def on_any_device(real: Any, stand_in: type, default: str) -> Any:
    """To replace one of torch's classes that take a device: given CUDA, it makes a `stand_in`."""

    class Choosing(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **options: Any) -> Any:
            if cls is not either:
                return super().__call__(*args, **options)
            device = args[0] if args else options.get("device", None if "stream_id" in options else default)
            return (stand_in if names_cuda(device) else real)(*args, **options)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, (real, stand_in)) if cls is either else super().__instancecheck__(instance)

    either = Choosing(real.__name__, (real,), {"__module__": "torch"})
    return either


def refuse_numpy() -> NoReturn:
    raise TypeError(
        "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    )


class LegacyType(type):
    """`torch.cuda.FloatTensor` and its like."""

    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        if args and not isinstance(args[0], int | torch.Size):
            return torch.as_tensor(args[0], dtype=cls.dtype, device=CUDA)
        return torch.empty(*args or (0,), dtype=cls.dtype, device=CUDA)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and (instance.is_cuda, instance.dtype) == (cls.is_cuda, cls.dtype)


def legacy_type_named(kind: Any) -> Any:
    """The class that a name such as "torch.cuda.HalfTensor" stands for. Anything else is returned as it is."""
    if not isinstance(kind, str):
        return kind
    return getattr(torch.cuda if ".cuda." in kind else torch, kind.rpartition(".")[2], kind)


class CudaTensors(TorchFunctionMode):
    """Puts "cuda" tensors on the device `home`, and has the tensors there report `cuda:0`."""

    def __init__(self, home: str) -> None:
        super().__init__()
        self._home = torch.device(home)
        self._answers: dict[Any, Callable[..., Any]] = {  # for tensors on the GPU
            _Tensor.device.__get__: constant(CUDA),
            _Tensor.is_cuda.__get__: constant(True),
            _Tensor.is_cpu.__get__: constant(False),
            _Tensor.is_meta.__get__: constant(False),
            _Tensor.get_device: constant(0),
        }
        self._rewrites: dict[Any, Callable[..., Any]] = {  # for any tensor
            _Tensor.cuda: self._cuda,
            _Tensor.type: self._type,
            torch_api.parse_to: self._parse_to,
            _Tensor.pin_memory: lambda tensor, device=None: tensor if _is_pinned(tensor) else _pin(tensor.clone()),
            _Tensor.is_pinned: lambda tensor, device=None: _is_pinned(tensor),
        }

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.device == self._home

    @property
    def by_default(self) -> bool:
        """Whether a tensor that names no device goes to the GPU."""
        return torch_api.default_device() is self._home

    def take_over(self) -> None:
        """Replace the ways to a CUDA tensor that no mode sees, and be active in new threads."""
        torch_api.redirect_default_device(lambda device: self._home if names_cuda(device) else None)
        for name, dtype in LEGACY_TYPES.items():
            legacy = LegacyType(f"{name}Tensor", (), {"dtype": dtype, "__module__": "torch.cuda"})
            setattr(torch.cuda, legacy.__name__, legacy)
        _Tensor.record_stream = nothing
        start = threading.Thread.start

        def start_within(thread: Any) -> None:
            thread.run = self.within(thread.run)
            start(thread)

        threading.Thread.start = start_within  # type: ignore[method-assign, assignment]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with torch_api.function_mode(self):
            yield

    def within(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For the user's code that torch calls with no mode active."""

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True  # from pytest
            with self.active():
                return function(*args, **kwargs)

        return run

    def pointee(self, value: Any, position: int) -> Any:
        """The tensor that a kernel's argument points to. Triton takes anything that has `data_ptr()`."""
        while isinstance(value, triton.TensorWrapper):
            value = value.base
        if not isinstance(value, torch.Tensor):
            address = value.data_ptr()
            with torch_api.no_modes():
                return self._tensor_at(address, value) if address else None
        with torch_api.no_function_modes():
            if not (self._admit(value) or value.numel() == 0):
                raise ValueError(f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)")
        return value

    def issue(self, launch: Callable[[], None]) -> None:
        """Carry out a launch, unless a CUDA graph is capturing it."""
        __tracebackhide__ = True
        launch()

    def _admit(self, tensor: torch.Tensor) -> bool:
        """Whether a kernel can reach a tensor."""
        return self.is_on_gpu(tensor) or _is_pinned(tensor)

    def _addressed(self) -> Sequence[tuple[int, torch.UntypedStorage]]:
        """The storages whose addresses may be known, each with its address."""
        raise NotImplementedError

    def _tensor_at(self, address: int, holder: Any) -> torch.Tensor:
        """All of a storage from `address` on."""
        dtype = holder.dtype if isinstance(holder.dtype, torch.dtype) else torch.uint8
        for start, storage in self._addressed():
            if 0 <= (offset := address - start) < storage.nbytes():
                dtype = torch.uint8 if offset % dtype.itemsize else dtype
                tensor = torch.empty(0, dtype=dtype, device=self._home)
                return tensor.set_(storage, offset // dtype.itemsize, (1,), (1,))
        raise Gap(f"there is no stand-in for a `{type(holder).__name__}` argument that points outside every tensor")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if func in self._answers and self.is_on_gpu(args[0]):
            return self._answers[func](*args, **kwargs)
        if func in self._rewrites:
            return self._rewrites[func](*args, **kwargs)
        if func is _Tensor.to and len(args) > 1 and names_cuda(args[1]):
            check_ordinal(args[1])
            args = (args[0], self._home, *args[2:])
        elif func is torch.device and args and type(args[0]) is int:
            return torch.device("cuda", args[0])
        if kwargs.get("pin_memory"):
            return _pin(func(*args, **kwargs | {"pin_memory": False}))
        if names_cuda(kwargs.get("device")):
            check_ordinal(kwargs["device"])
            kwargs = kwargs | {"device": self._home}
        return func(*args, **kwargs)

    def _cuda(self, tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        check_ordinal(device)
        return tensor.to(self._home, non_blocking=non_blocking, **options)

    def _parse_to(self, *args: Any, **options: Any) -> Any:
        def device_of(value: Any) -> Any:
            return torch.device("cuda", value) if type(value) is int else value

        named = options | ({"device": device_of(options["device"])} if "device" in options else {})
        device, *rest = torch_api.parse_to(*map(device_of, args[:1]), *args[1:], **named)
        return CUDA if any(map(self.is_on_gpu, torch_api.tensors_in((args, options)))) else device, *rest

    def _type(self, tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
        if dtype is None:
            name = tensor.type().rpartition(".")[2]
            return f"torch.cuda.{name}" if self.is_on_gpu(tensor) else tensor.type()
        if isinstance(dtype := legacy_type_named(dtype), LegacyType):
            return self.__torch_function__(_Tensor.to, (), (tensor, CUDA if dtype.is_cuda else "cpu", dtype.dtype))
        return tensor.type(dtype)


def _pin(tensor: Any) -> torch.Tensor:
    tensor.untyped_storage().pinned = True
    return tensor


def _is_pinned(tensor: torch.Tensor) -> bool:
    return hasattr(tensor.untyped_storage(), "pinned")
