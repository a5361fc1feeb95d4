"""Tensors with shapes and strides but no values, and the steps that torch's ops on them amount to."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from triton_mutate.base import limits
from triton_mutate.base.views import View
from triton_mutate.capture import torch_api
from triton_mutate.capture.arguments import dtype_name, view_of
from triton_mutate.capture.cuda import Gap
from triton_mutate.capture.placement import CudaTensors
from triton_mutate.capture.trace import Buffer, Call, Copy, Data, Fill, Step, Sum
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE

_META = torch.device("meta")
# torch's own C++ takes these apart into allocations, views, fills and copies.
_COMPOSITES = frozenset(
    """
    empty_like empty_permuted zeros zeros_like ones ones_like full full_like new_empty new_empty_strided new_zeros
    new_ones new_full clone _to_copy constant_pad_nd repeat stack
    """.split()
)
_VIEWS_IN_PLACE = frozenset("_unsafe_view t_ transpose_ squeeze_ unsqueeze_ as_strided_ detach_".split())


class NotTriton(BaseException):
    """Work that torch would have to do on the inputs' values. `except Exception` must not hide it, so it is not one."""


def current_line() -> int | None:
    """The line of the candidate that is running."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename != CANDIDATE_FILE:
        frame = frame.f_back
    return frame.f_lineno if frame else None


@dataclass(eq=False)
class _Storage:
    meta: torch.UntypedStorage
    dtype: str
    line: int | None
    address: int
    # While a storage is `known`, its values depend on no input, and these writes are all that has happened to it.
    known: bool = True
    writes: list[tuple[torch.Tensor, Any]] = field(default_factory=list)


class Tape(torch_api.DispatchMode):
    """Turns the torch ops of one call after another into steps."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.loading = True
        self._storages: dict[int, _Storage] = {}
        self._numbers: dict[_Storage, int] = {}
        self._earlier: dict[_Storage, int] = {}
        self._handlers: dict[str, Callable[..., Any]] = {
            "fill_": self._fill,
            "zero_": lambda target: self._fill(target, 0),
            "copy_": self._copy,
            "cat": self._cat,
        }

    def begin(self, inputs: list[torch.Tensor], follows: bool) -> None:
        """Start a call. Unless it `follows` one on the same inputs, kept buffers start as the host left them."""
        self._earlier = self._numbers if follows else {}
        self._numbers, self.steps = {}, []
        for tensor in inputs:
            self._earlier.pop(self._storage(tensor), None)
            self.view(tensor)

    def end(self, outputs: list[torch.Tensor]) -> Call:
        views = tuple(self.view(tensor) for tensor in outputs)
        buffers = (Buffer(each.meta.nbytes(), each.dtype, each.line, self._earlier.get(each)) for each in self._numbers)
        return Call(tuple(buffers), tuple(self.steps), views)

    def add(self, step: Step) -> None:
        if len(self.steps) == limits.STEPS:
            raise Gap(f"the launcher makes more than {limits.STEPS} launches, fills and copies in one call")
        self.steps.append(step)

    def view(self, tensor: torch.Tensor) -> View:
        """Describe a tensor for a step. From here on, its values are the trace's business."""
        storage = self._storage(tensor)
        storage.known = False
        if storage not in self._numbers:
            self._numbers[storage] = len(self._numbers)
            for target, value in () if storage in self._earlier else storage.writes:
                self._add_write(target, value)
        view = view_of(tensor, self._numbers[storage])
        if view.end > storage.meta.nbytes():
            raise RuntimeError(
                f"a view of shape {view.shape} and strides {view.strides} is out of bounds for its storage"
            )
        return view

    def address(self, tensor: torch.Tensor) -> int:
        return self._storage(tensor).address + int(tensor.storage_offset()) * tensor.element_size()

    def _storage(self, tensor: torch.Tensor) -> _Storage:
        key = torch_api.storage_key(meta := tensor.untyped_storage())
        if key not in self._storages:
            address = 2**60 + (len(self._storages) << 40)  # aligned, and far from any address of the simulator
            self._storages[key] = _Storage(meta, dtype_name(tensor.dtype), current_line(), address)
        return self._storages[key]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch_api.no_function_modes():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        tensors = [tensor for tensor in torch_api.tensors_in((args, kwargs)) if tensor.is_meta]
        device = kwargs.get("device")
        if not tensors and device != _META:
            return func(*args, **kwargs)
        if name in ("empty", "empty_strided"):
            result = func(*args, **kwargs)
            self._storage(result)
            return result
        if torch_api.is_always_composite(func):
            return self._decompose(func, args, kwargs)
        if func.is_view or name in _VIEWS_IN_PLACE:
            return func(*args, **kwargs)
        if name in _COMPOSITES and device in (None, _META):
            return self._decompose(func, args, kwargs)
        if name in self._handlers and "out" not in kwargs:
            return self._handlers[name](*args, **kwargs)
        if self.loading and torch.Tag.nondeterministic_seeded in func.tags:
            raise NotTriton("a self-test draws random inputs")
        if all(map(self._is_known, tensors)):
            return self._compute(func, args, kwargs)
        if name == "sum" and "out" not in kwargs:
            return self._sum(*args, **kwargs)
        if name in ("_local_scalar_dense", "_to_copy", "equal", "is_nonzero"):
            raise NotTriton("the launcher reads a tensor's values on the host")
        raise NotTriton(f"the launcher calls torch's `{name}` on data")

    def _decompose(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            return torch_api.run_composite(func, *args, **kwargs)

    def _is_known(self, tensor: torch.Tensor) -> bool:
        return not tensor.is_meta or (self._storage(tensor).known and bool(self._storage(tensor).writes))

    def _fill(self, target: torch.Tensor, value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return self._copy(target, value)
        torch.empty((), dtype=target.dtype).fill_(value)  # raises what torch raises for a value that does not fit
        return self._write(target, value)

    def _copy(self, target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
        expanded = source.expand(target.shape)
        if self._is_known(source):
            values = self._values(source).to(target.dtype)
            if not target.is_meta:
                return target.copy_(values)
            return self._write(target, values.item() if values.numel() == 1 else values.expand(target.shape))
        if not target.is_meta:
            raise NotTriton("the launcher reads a tensor's values on the host")
        self.add(Copy(self.view(target), self.view(expanded), current_line()))
        return target

    def _cat(self, tensors: list[torch.Tensor], dim: int = 0) -> torch.Tensor:
        sizes = [tensor.shape[dim] for tensor in tensors]
        shape = list(tensors[0].shape)
        shape[dim] = sum(sizes)
        dtype = torch.cat([torch.empty(0, dtype=tensor.dtype) for tensor in tensors]).dtype
        result = torch.empty(shape, dtype=dtype, device=_META)
        for part, tensor in zip(result.split(sizes, dim), tensors, strict=True):
            if part.shape != tensor.shape:
                raise RuntimeError(f"Sizes of tensors must match except in dimension {dim}")
            self._copy(part, tensor)
        return result

    def _sum(self, source: torch.Tensor, dims: Any = None, keepdim: bool = False, dtype: Any = None) -> torch.Tensor:
        axes = [axis % max(source.dim(), 1) for axis in dims or range(source.dim())]
        shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        result = torch.empty(shape, dtype=torch.empty(0, dtype=source.dtype).sum(dtype=dtype).dtype, device=_META)
        self.add(Sum(self.view(result), self.view(source), current_line()))
        return result if keepdim else result.squeeze(axes)

    def _write(self, target: torch.Tensor, value: Any) -> torch.Tensor:
        """Give `target` one number, or the values of a real tensor."""
        if torch.is_tensor(value):
            _check_size(value.numel() * value.element_size())
            value = value.clone()
        storage = self._storage(target)
        if storage.known:
            storage.writes.append((target.detach(), value))
        else:
            self._add_write(target, value)
        return target

    def _add_write(self, target: torch.Tensor, value: Any) -> None:
        view = self.view(target)
        self.add(Data(view, _bytes(value)) if torch.is_tensor(value) else Fill(view, value))

    def _values(self, tensor: torch.Tensor) -> torch.Tensor:
        """A known tensor, as a real one."""
        if not tensor.is_meta:
            return tensor
        storage = self._storage(tensor)
        _check_size(storage.meta.nbytes())
        real = torch.full((storage.meta.nbytes(),), 255, dtype=torch.uint8).untyped_storage()

        def over(like: torch.Tensor) -> torch.Tensor:
            return torch.empty(0, dtype=like.dtype).set_(real, like.storage_offset(), like.shape, like.stride())

        for target, value in storage.writes:
            over(target)[...] = value
        return over(tensor)

    def _compute(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an op that depends on no input for real."""
        originals: dict[int, torch.Tensor] = {}

        def real(tensor: torch.Tensor) -> torch.Tensor:
            values = self._values(tensor)
            originals[id(values)] = tensor
            return values

        def stand_in(values: torch.Tensor) -> torch.Tensor:
            if id(values) in originals:  # changed in place
                return self._write(originals[id(values)], values)
            return self._write(
                torch.empty_strided(values.shape, values.stride(), dtype=values.dtype, device=_META), values
            )

        stays = kwargs.get("device") in (None, _META)
        args, kwargs = torch_api.map_tensors(real, (args, kwargs | ({"device": "cpu"} if "device" in kwargs else {})))
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            if "allocate memory" in str(error):
                _check_size(limits.SANDBOX_MEMORY_BYTES)
            raise
        return torch_api.map_tensors(stand_in, result) if stays else result


class ValuelessTensors(CudaTensors):
    """Adds what meta tensors lack: addresses, and a refusal to be read that reaches no dispatch mode."""

    def __init__(self, tape: Tape) -> None:
        super().__init__("meta")
        self._answers[torch.Tensor.data_ptr] = tape.address
        self._answers[torch.Tensor.tolist] = lambda tensor: tensor.cpu().tolist()
        self._answers[torch.Tensor.__format__] = lambda tensor, spec: "nan" if spec else repr(tensor)
        self._answers[torch.Tensor.__repr__] = lambda tensor, **_: f"tensor(..., size={tuple(tensor.shape)})"


def _check_size(nbytes: int) -> None:
    if nbytes > limits.CONSTANT_BYTES:
        raise Gap(f"the launcher computes a tensor of more than {limits.CONSTANT_BYTES >> 20} MiB with torch")


def _bytes(values: torch.Tensor) -> bytes:
    return values.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
