"""The ops of torch that only move data, or add it up, as fills, copies and sums."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from triton_mutate.base import limits
from triton_mutate.capture import streams
from triton_mutate.capture.trace import Copy, Sum
from triton_mutate.grader.sandbox.indexing import Selection
from triton_mutate.grader.sandbox.storages import Storages, check_size, current_line

META = torch.device("meta")
BLANK = 0xFB  # every byte of a host tensor that nothing has written


class NotTriton(BaseException):
    """Work that torch would have to do on the inputs' values. `except Exception` must not hide it, so it is not one."""


class Moves(Storages):
    """Each handler takes the arguments of the op that it stands for."""

    def __init__(self) -> None:
        super().__init__()
        self._handlers: dict[str, Callable[..., Any]] = {
            "fill_": self._fill,
            "zero_": lambda target: self._fill(target, 0),
            "copy_": self._copy,
        }
        self._on_data: dict[str, Callable[..., Any]] = {  # for when some values are not known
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
            "masked_fill_": self._masked_copy,
            "where": self._where,
            "tril_": lambda target, diagonal=0: self._masked_copy(target, ~_ones_for(target).tril(diagonal), 0),
            "triu_": lambda target, diagonal=0: self._masked_copy(target, ~_ones_for(target).triu(diagonal), 0),
            **{f"reflection_pad{rank}d": partial(self._pad, "reflect") for rank in (1, 2, 3)},
            **{f"replication_pad{rank}d": partial(self._pad, "replicate") for rank in (1, 2, 3)},
        }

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
        elif not (hasattr(values.untyped_storage(), "blank") and (value.view(torch.uint8) == BLANK).all()):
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

    def _masked_copy(self, target: torch.Tensor, mask: torch.Tensor, new: Any) -> torch.Tensor:
        if not self.is_known(mask):
            raise NotTriton("the launcher chooses elements by data, which is a kernel's job")
        mask = self.values(mask.view(*[1] * (target.dim() - mask.dim()), *mask.shape))
        mask.expand(target.shape)  # raises what torch raises
        if mask.numel() == 1:
            return self._fill(target, new) if mask.item() else target
        found = mask.nonzero().unbind(1)
        indices = [index if size != 1 else None for index, size in zip(found, mask.shape, strict=True)]
        if torch.is_tensor(new) and new.dim():
            new = self._index(new.expand(target.shape), indices)
        return self._index_put(target, indices, new)

    def _where(self, mask: torch.Tensor, chosen: torch.Tensor, other: torch.Tensor, out: Any = None) -> torch.Tensor:
        shape = np.broadcast_shapes(mask.shape, chosen.shape, other.shape)
        result = self._copy(_result(shape, torch.result_type(chosen, other), out), other, non_blocking=True)
        return self._masked_copy(result, mask, chosen)

    def _pad(self, mode: str, source: torch.Tensor, padding: Sequence[int]) -> torch.Tensor:
        for axis in range(len(padding) // 2):
            positions = torch.arange(source.shape[-1 - axis])[None]
            index = torch.nn.functional.pad(positions, padding[2 * axis : 2 * axis + 2], mode)
            source = self._index(source, _along(source, -1 - axis, index))
        return source


def _only_value(values: torch.Tensor) -> torch.Tensor | None:
    """The value of all of a real tensor's elements, if they have the same."""
    distinct = values[tuple(slice(None if stride else 1) for stride in values.stride())].reshape(-1)
    if not distinct.numel():
        return None
    raw, size = distinct.contiguous().as_strided([distinct.numel()], [1]).view(torch.uint8), values.itemsize
    return raw[:size].clone().view(values.dtype) if (raw[size:].numpy() == raw[:-size].numpy()).all() else None


def _result(shape: Sequence[int], dtype: torch.dtype, out: torch.Tensor | None = None) -> torch.Tensor:
    if out is None:
        return torch.empty(shape, dtype=dtype, device=META)
    return out if out.shape == tuple(shape) else out.resize_(shape)


def _along(tensor: torch.Tensor, dim: int, index: torch.Tensor) -> list[torch.Tensor | None]:
    return [*[None] * range(tensor.dim())[dim], index.view(-1)]


def _ones_for(matrices: torch.Tensor) -> torch.Tensor:
    check_size(matrices.shape[-2:].numel())
    return torch.ones(matrices.shape[-2:], dtype=torch.bool)
