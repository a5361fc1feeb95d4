"""Indexing with constants, taken apart into strided views."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from triton_mutate.base import limits
from triton_mutate.capture.gaps import Gap


class Selection:
    """The elements that `tensor[indices]` names. The indices are real tensors, or None for a whole axis."""

    def __init__(self, tensor: torch.Tensor, indices: Sequence[torch.Tensor | None]) -> None:
        by_axis: list[Any] = []
        for index in indices:
            if index is not None and index.dtype in (torch.bool, torch.uint8):
                if index.shape != tensor.shape[len(by_axis) : len(by_axis) + index.dim()]:
                    raise IndexError(f"The shape of the mask {list(index.shape)} does not match the indexed tensor")
                by_axis += index.nonzero().unbind(1)
            else:
                by_axis.append(index)
        axes = [axis for axis, index in enumerate(by_axis) if index is not None]
        for axis in axes:
            index, size = by_axis[axis], tensor.shape[axis]
            if index.is_floating_point():
                raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
            if ((index < -size) | (index >= size)).any():
                raise IndexError(f"an index is out of bounds for dimension {axis} with size {size}")
        offsets: Any = sum(by_axis[axis].long() % max(tensor.shape[axis], 1) * tensor.stride(axis) for axis in axes)
        whole = [axis for axis in range(tensor.dim()) if axis not in axes]
        self._tensor, self._offsets = tensor, offsets
        self._sizes, self._strides = [tensor.shape[axis] for axis in whole], [tensor.stride(axis) for axis in whole]
        self._place = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # indexed axes that are apart go first
        self.shape = (*self._sizes[: self._place], *offsets.shape, *self._sizes[self._place :])

    def paired_with(self, other: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Views of the tensor that make up the selection, each with its part of `other`, which has its shape."""
        if not math.prod(self.shape):
            return
        rank = self._offsets.dim()
        other = other.movedim(list(range(self._place, self._place + rank)), list(range(rank)))
        theirs = torch.zeros_like(self._offsets)
        for axis, size in enumerate(self._offsets.shape):
            theirs += (torch.arange(size) * other.stride(axis)).view(-1, *[1] * (rank - axis - 1))
        for (mine, their), (my_step, their_step), count in _runs(torch.stack([self._offsets, theirs], -1).view(-1, 2)):
            sizes = (count, *self._sizes)
            yield (
                self._tensor.as_strided(sizes, (my_step, *self._strides), self._tensor.storage_offset() + mine),
                other.as_strided(sizes, (their_step, *other.stride()[rank:]), other.storage_offset() + their),
            )


def _runs(pairs: torch.Tensor) -> Iterator[tuple[list[int], list[int], int]]:
    """Split pairs of offsets into runs that rise evenly: the first pair of each, its steps and its length."""
    steps = pairs.diff(dim=0)
    changes = ((steps[1:] != steps[:-1]).any(1).nonzero().view(-1) + 1).tolist()
    if len(changes) > 2 * limits.STEPS:
        raise Gap(limits.TOO_MANY_STEPS)
    start = 0
    for last in (*changes, len(steps)):  # the steps up to the pair `last` are all the same
        if start < last and (step := steps[start].tolist())[0] > 0 and step[1] >= 0:
            yield pairs[start].tolist(), step, last + 1 - start
            start = last + 1
        for single in range(start, last):
            yield pairs[single].tolist(), [0, 0], 1
        start = max(start, last)
    if start < len(pairs):
        yield pairs[start].tolist(), [0, 0], 1
