"""Tensors with shapes and strides but no values, and the steps that torch's ops on them amount to."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from triton_mutate.base import limits
from triton_mutate.capture import streams, torch_api
from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.generators import drawing_on_gpu
from triton_mutate.capture.placement import FROM_DATA, CudaTensors, check_one_device, names_cuda, refuse_numpy
from triton_mutate.capture.trace import Copy, Sum
from triton_mutate.grader.sandbox.indexing import Selection
from triton_mutate.grader.sandbox.storages import Storages, check_size, current_line

__all__ = ["NotTriton", "RandomInputs", "Tape", "ValuelessTensors", "current_line"]

_Tensor: Any = torch.Tensor
_META = torch.device("meta")
# torch's own C++ takes these apart into allocations, views, fills and copies.
_COMPOSITES = frozenset(
    """
    empty_like empty_permuted zeros zeros_like ones ones_like full full_like new_empty new_empty_strided new_zeros
    new_ones new_full clone _to_copy constant_pad_nd repeat stack fill zero copy block_diag diag_embed slice_scatter
    select_scatter _foreach_zero_ _foreach_copy_
    resize_as_ permute_copy transpose_copy t_copy expand_copy slice_copy select_copy
    """.split()
)
_HOST_READS = ("_local_scalar_dense", "_to_copy", "equal", "is_nonzero")
_UNIFORM = ("empty", "zeros", "ones", "full")
_BLANK = 0xFB  # every byte of a host tensor that nothing has written


class NotTriton(BaseException):
    """Work that torch would have to do on the inputs' values. `except Exception` must not hide it, so it is not one."""


class RandomInputs(Gap):
    """The sign of a self-test."""


class Tape(Storages, torch_api.DispatchMode):
    """Turns the torch ops of one call after another into steps."""

    def __init__(self) -> None:
        super().__init__()
        self.loading = True
        self.resume: Callable[[], Any] = contextlib.nullcontext  # makes the modes active again, for the user's code
        self._handlers: dict[str, Callable[..., Any]] = {
            "fill_": self._fill,
            "zero_": lambda target: self._fill(target, 0),
            "copy_": self._copy,
        }
        self._on_data: dict[str, Callable[..., Any]] = {  # for when the first argument's values are not known
            "cat": self._cat,
            "sum": self._sum,
            "flip": self._flip,
            "roll": self._roll,
            "index": self._index,
            "index_select": lambda source, dim, index, out=None: self._index(source, _along(source, dim, index), out),
            "index_put_": self._index_put,
            "index_copy_": lambda target, dim, index, new: self._index_put(target, _along(target, dim, index), new),
            "index_fill_": lambda target, dim, index, new: self._index_put(target, _along(target, dim, index), new),
            "gather": lambda source, dim, index, out=None, **_: self._index(source, self._everywhere(dim, index), out),
            "scatter_": self._scatter,
            "masked_fill_": self._masked_fill,
        }

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace not in ("aten", "prim", "prims", "profiler") or torch_api.has_python_cuda_kernel(func):
            with torch_api.no_function_modes():
                tensors = torch_api.tensors_in((args, kwargs))
                key = "CUDA" if any(tensor.is_meta for tensor in tensors) else "CPU"
            if key == "CUDA" or func.namespace != "aten":
                with self.resume():
                    return torch_api.kernel_of(func, key)(*args, **kwargs or {})
        with torch_api.no_function_modes():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        given = torch_api.tensors_in((args, kwargs))
        tensors = [tensor for tensor in given if tensor.is_meta]
        device = kwargs.get("device")
        if not tensors and device != _META:
            return _on_host(func, name, given, args, kwargs)
        if name in ("empty", "empty_strided"):
            result = func(*args, **kwargs)
            self.storage(result)
            return result
        if torch_api.is_always_composite(func):
            return self._decompose(func, args, kwargs)
        if torch_api.leaves_values_alone(func):
            return func(*args, **kwargs)
        if name in _COMPOSITES and device in (None, _META):
            return self._decompose(func, args, kwargs)
        if len(tensors) < len(given):
            check_one_device(func, args, kwargs, lambda tensor: tensor.is_meta)
        if name in self._handlers:
            return self._handlers[name](*args, **kwargs)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if self.loading and is_random:
            raise RandomInputs("there is no stand-in for random tensors that are made on import")
        replaced = (
            args[0] if is_random and name.endswith("_") and not self.storage(args[0]).traced else kwargs.get("out")
        )
        read = [tensor for tensor in tensors if tensor is not replaced]
        is_move = name.rstrip("_") in ("cat", "index_put", "index_copy", "index_fill", "masked_fill")
        if all(map(self.is_known, read)) and not (is_move and any(map(self._is_large_or_traced, read))):
            with drawing_on_gpu(kwargs.get("generator"), True) if is_random else contextlib.nullcontext():
                return self._compute(func, args, kwargs)
        if name in self._on_data:
            return self._on_data[name](*args, **kwargs)
        if f"{name}_" in self._on_data and not kwargs:
            return self._on_data[f"{name}_"](self._copy(torch.empty_like(args[0]), args[0]), *args[1:])
        if name in _HOST_READS:
            raise NotTriton("the launcher reads a tensor's values on the host")
        raise NotTriton(f"the launcher calls torch's `{name}` on data")

    def _is_large_or_traced(self, tensor: torch.Tensor) -> bool:
        """Whether fills and copies describe a change to it better than all of its values would."""
        return self.storage(tensor).traced or tensor.numel() > 2**12

    def _decompose(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            return torch_api.run_composite(func, *args, **kwargs)

    def _fill(self, target: torch.Tensor, value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return self._copy(target, value)
        torch.empty((), dtype=target.dtype).fill_(value)  # raises what torch raises for a value that does not fit
        return self.write(target, value)

    def _copy(self, target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
        expanded = source.expand(target.shape)
        is_large = source.is_meta and source.untyped_storage().nbytes() > limits.CONSTANT_BYTES
        if target.is_meta and (is_large or not self.is_known(source)):
            self.add(Copy(self.view(target), self.view(expanded), current_line()))
        elif not self.is_known(source):
            raise NotTriton("the launcher reads a tensor's values on the host")
        elif not target.is_meta:
            target.copy_(self.values(source))
        elif (value := _only_value(values := self.values(source))) is None:
            self.write(target, values.to(target.dtype).expand(target.shape))
        elif not (hasattr(values.untyped_storage(), "blank") and (value.view(torch.uint8) == _BLANK).all()):
            self.write(target, value.to(target.dtype).item())
        if target.is_meta != source.is_meta and not non_blocking:
            streams.current_stream().synchronize()
        return target

    def _cat(self, tensors: list[torch.Tensor], dim: int = 0, out: torch.Tensor | None = None) -> torch.Tensor:
        dtype = torch.cat([torch.empty(0, dtype=tensor.dtype) for tensor in tensors]).dtype
        tensors = [tensor for tensor in tensors if tensor.shape != (0,)] or tensors
        sizes = [tensor.shape[dim] for tensor in tensors]
        shape = list(tensors[0].shape)
        shape[dim] = sum(sizes)
        result = _result(shape, dtype, out)
        for part, tensor in zip(result.split(sizes, dim), tensors, strict=True):
            if part.shape != tensor.shape:
                raise RuntimeError(f"Sizes of tensors must match except in dimension {dim}")
            self._copy(part, tensor)
        return result

    def _sum(
        self, source: torch.Tensor, dims: Any = None, keepdim: bool = False, dtype: Any = None, out: Any = None
    ) -> torch.Tensor:
        summed = torch.empty([1] * source.dim(), dtype=source.dtype).sum(dims, dtype=dtype)  # checks the axes
        axes = [axis % max(source.dim(), 1) for axis in dims or range(source.dim())]
        kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        shape = kept if keepdim else [size for axis, size in enumerate(kept) if axis not in axes]
        result = _result(shape, summed.dtype, out)
        self.add(Sum(self.view(result.view(kept)), self.view(source), current_line()))
        return result

    def _flip(self, source: torch.Tensor, dims: Sequence[int]) -> torch.Tensor:
        for dim in dims:
            source = self._index(source, _along(source, dim, torch.arange(source.shape[dim]).flip(0)))
        return source

    def _roll(self, source: torch.Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> torch.Tensor:
        if not dims:
            flat = self._copy(_result(source.shape, source.dtype), source).view(-1)
            return self._roll(flat, shifts, [0]).view(source.shape)
        for shift, dim in zip(shifts, dims, strict=True):
            source = self._cat(list(source.tensor_split([-shift % max(source.shape[dim], 1)], dim))[::-1], dim)
        return source

    def _select(self, tensor: torch.Tensor, indices: Sequence[Any]) -> Selection:
        if not all(index is None or self.is_known(index) for index in indices):
            raise NotTriton("the launcher indexes a tensor with data, which is a kernel's job")
        return Selection(tensor, [None if index is None else self.values(index) for index in indices])

    def _index(self, source: torch.Tensor, indices: Sequence[Any], out: torch.Tensor | None = None) -> torch.Tensor:
        selection = self._select(source, indices)
        result = _result(selection.shape, source.dtype, out)
        for part, target in selection.paired_with(result):
            self._copy(target, part)
        return result

    def _index_put(self, target: torch.Tensor, indices: Sequence[Any], new: Any, accumulate: bool = False) -> Any:
        if accumulate:
            raise NotTriton("the launcher calls torch's `index_put_` to add up data")
        selection = self._select(target, indices)
        new = new if torch.is_tensor(new) else torch.tensor(new, dtype=target.dtype)
        new = new.view(new.shape[max(new.dim() - len(selection.shape), 0) :])
        for part, source in selection.paired_with(new.expand(selection.shape)):
            self._copy(part, source, non_blocking=True)
        return target

    def _everywhere(self, dim: int, index: torch.Tensor) -> list[torch.Tensor]:
        """An index of `gather` or `scatter`, as one for each axis."""
        if self.is_known(index):
            check_size(index.numel() * index.element_size())
        indices = [
            torch.arange(size).view(-1, *[1] * (index.dim() - axis - 1)) for axis, size in enumerate(index.shape)
        ]
        indices[dim] = index
        return indices

    def _scatter(self, target: torch.Tensor, dim: int, index: torch.Tensor, new: Any, reduce: Any = None) -> Any:
        new = new[tuple(map(slice, index.shape))] if torch.is_tensor(new) else new
        return self._index_put(target, self._everywhere(dim, index), new, accumulate=reduce is not None)

    def _masked_fill(self, target: torch.Tensor, mask: torch.Tensor, value: Any) -> torch.Tensor:
        if not self.is_known(mask):
            raise NotTriton("the launcher calls torch's `masked_fill` on data")
        mask = self.values(mask.view(*[1] * (target.dim() - mask.dim()), *mask.shape))
        mask.expand(target.shape)  # raises what torch raises
        if mask.numel() == 1:
            return self._fill(target, value) if mask.item() else target
        found = mask.nonzero().unbind(1)
        return self._index_put(
            target, [index if size != 1 else None for index, size in zip(found, mask.shape, strict=True)], value
        )

    def _compute(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an op that depends on no input for real."""
        originals: dict[int, torch.Tensor] = {}

        def real(tensor: torch.Tensor) -> torch.Tensor:
            values = self.values(tensor)
            originals[id(values)] = tensor
            return values

        stays = kwargs.get("device") in (None, _META)
        args, kwargs = torch_api.map_tensors(real, (args, kwargs | ({"device": "cpu"} if "device" in kwargs else {})))
        result = func(*args, **kwargs)
        for changed in torch_api.mutated_arguments(func, args, kwargs):
            self.write(
                originals[id(changed)].resize_(changed.shape) if "out" in kwargs else originals[id(changed)], changed
            )

        def stand_in(values: torch.Tensor) -> torch.Tensor:
            if id(values) in originals:
                return originals[id(values)]
            return self.write(
                torch.empty_strided(values.shape, values.stride(), dtype=values.dtype, device=_META), values
            )

        return torch_api.map_tensors(stand_in, result) if stays else result


class ValuelessTensors(CudaTensors):
    """Adds what meta tensors lack: addresses, values from Python, and a refusal to be read that reaches no mode."""

    def __init__(self, tape: Tape) -> None:
        super().__init__("meta")
        self._tape, tape.resume = tape, self.active
        self._answers[_Tensor.data_ptr] = tape.address
        self._answers[_Tensor.tolist] = lambda tensor: tensor.cpu().tolist()
        self._answers[_Tensor.numpy] = self._answers[_Tensor.__array__] = _numpy
        self._answers[_Tensor.__format__] = lambda tensor, spec: "nan" if spec else repr(tensor)
        self._answers[_Tensor.__repr__] = lambda tensor, **_: f"tensor(..., size={tuple(tensor.shape)})"
        self._answers[_Tensor.new_tensor] = self._new_tensor
        self._answers[_Tensor.new] = self._new
        self._answers[_Tensor.__getitem__] = lambda tensor, index: tensor[_as_tensors(index)]
        self._answers[_Tensor.__setitem__] = _set_item

    def take_over(self) -> None:
        super().take_over()
        streams.Event.milliseconds = 1.0  # a launcher that tunes itself computes with times, and none is ever shown
        storages: Any = torch.UntypedStorage
        real, device = storages.data_ptr, storages.device.__get__

        def address(storage: torch.UntypedStorage) -> int:
            return next((start for start, meta in self._addressed() if meta is storage), None) or real(storage)

        storages.data_ptr = address
        storages.device = property(lambda storage: streams.CUDA if device(storage) == _META else device(storage))

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self._tape, super().active():
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Values that go from Python straight to a meta tensor reach no dispatch mode.
        if func in FROM_DATA and kwargs:
            device, data = kwargs.get("device"), args[0] if args else kwargs.get("data")
            if (names_cuda(device) or device == _META) and not isinstance(data, torch.Tensor):
                values = func(*torch_api.map_tensors(_Tensor.cpu, args), **kwargs | {"device": "cpu"})
                return super().__torch_function__(_Tensor.to, types, (values, device))
        return super().__torch_function__(func, types, args, kwargs)

    def _admit(self, tensor: torch.Tensor) -> bool:
        if super()._admit(tensor) and not tensor.is_meta:
            raise Gap("there is no stand-in for pinned memory as a kernel's argument")
        return tensor.is_meta

    def _addressed(self) -> Sequence[tuple[int, torch.UntypedStorage]]:
        return self._tape.addressed()

    def _new_tensor(self, like: torch.Tensor, data: Any, **options: Any) -> torch.Tensor:
        given = {name: value for name, value in options.items() if value is not None}
        return self.__torch_function__(torch.tensor, (), (data,), {"dtype": like.dtype, "device": _META} | given)

    def _new(self, like: torch.Tensor, *args: Any) -> torch.Tensor:
        is_size = not args or isinstance(args[0], int | torch.Size)
        return like.new_empty(*args or (0,)) if is_size else self._new_tensor(like, *args)


def _on_host(func: Any, name: str, given: list[torch.Tensor], args: Any, kwargs: dict[str, Any]) -> Any:
    """A host tensor of one value may be of any size, as long as it is only moved to the GPU."""
    if not func.is_view and any(hasattr(tensor.untyped_storage(), "is_large") for tensor in given):
        if name == "clone":  # as in pinning it
            return args[0]
        check_size(limits.SANDBOX_MEMORY_BYTES)
    if name not in _UNIFORM or "out" in kwargs:
        return func(*args, **kwargs)
    is_large = math.prod(args[0]) * (kwargs.get("dtype") or torch.float32).itemsize > 4 * limits.CONSTANT_BYTES
    result = func([1] * len(args[0]) if is_large else args[0], *args[1:], **kwargs)
    storage = result.untyped_storage()
    if name == "empty":
        storage.fill_(_BLANK)
        storage.blank = True
    if is_large:
        storage.is_large = True
        return result.as_strided(args[0], [0] * len(args[0]))
    return result


def _only_value(values: torch.Tensor) -> torch.Tensor | None:
    """The value of all of a real tensor's elements, if they have the same."""
    distinct = values[tuple(slice(None if stride else 1) for stride in values.stride())].reshape(-1)
    if not distinct.numel():
        return None
    raw = distinct.clone(memory_format=torch.contiguous_format).view(torch.uint8).view(distinct.numel(), -1)
    return raw[0].view(values.dtype) if (raw == raw[0]).all() else None


def _result(shape: Sequence[int], dtype: torch.dtype, out: torch.Tensor | None = None) -> torch.Tensor:
    if out is None:
        return torch.empty(shape, dtype=dtype, device=_META)
    return out if out.shape == tuple(shape) else out.resize_(shape)


def _along(tensor: torch.Tensor, dim: int, index: torch.Tensor) -> list[torch.Tensor | None]:
    return [*[None] * range(tensor.dim())[dim], index.view(-1)]


def _as_tensors(index: Any) -> Any:
    """Lists in an index become tensors on the host."""
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    if isinstance(index, list | range) and not any(isinstance(part, slice | torch.Tensor | None) for part in index):
        return torch.tensor(index, dtype=None if len(index) else torch.int64, device="cpu")
    return torch.as_tensor(index, device="cpu") if type(index).__name__ == "ndarray" else index


def _set_item(tensor: torch.Tensor, index: Any, value: Any) -> None:
    if isinstance(value, int | float):
        value = torch.full((), value, dtype=tensor.dtype, device=_META)
    tensor[_as_tensors(index)] = value


def _numpy(tensor: torch.Tensor, *args: Any, force: bool = False, **options: Any) -> Any:
    values = tensor.cpu()
    if not force:
        refuse_numpy()
    return values.numpy(force=True)
