"""Tensor descriptors, and the loads and stores through them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import is_float
from triton_mutate.ir.module import Operation, Type
from triton_mutate.simulator.access import Access
from triton_mutate.simulator.faults import (
    KernelFault,
    MisalignedDescriptor,
    MisalignedDescriptorOffset,
    NegativeDescriptorOffset,
)
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of
from triton_mutate.simulator.ops.memory import UPDATES
from triton_mutate.simulator.values import Pointers, full, lanes


def descriptor(
    base: np.ndarray, shape: Sequence[Any], strides: Sequence[Any], size: int, pads_with_nan: bool
) -> np.ndarray:
    """A tensor descriptor is held as one row of integers: its address, its padding, its shape, its strides in bytes."""
    rows = np.stack(np.broadcast_arrays(base, pads_with_nan, *shape, *(stride * size for stride in strides)), -1)
    if (rows[:, 0] % 16).any() or (rows[:, 2 + len(shape) : -1] % 16).any() or (rows[:, -1] != size).any():
        raise KernelFault(MisalignedDescriptor())
    return rows


@implements("tt.make_tensor_descriptor")
def _make_descriptor(op: Operation) -> Run:
    rank, size = len(op.operands) // 2, op.types[0].dtype.itemsize
    pads_with_nan = op.attributes.get("padding") == 2
    return lambda frame, base, *sizes: descriptor(base.base, sizes[:rank], sizes[rank:], size, pads_with_nan)


def _block(op: Operation) -> Type:
    """What one access moves. A gather or a scatter has a row of the descriptor's for each of its indices."""
    return op.types[-1] if op.name in ("tt.descriptor_gather", "tt.descriptor_scatter") else op.types[0]


def _tile(op: Operation, frame: Frame, rows: np.ndarray, offsets: Sequence[np.ndarray]) -> Access:
    """The access to the block of a descriptor at `offsets`. Lanes outside the descriptor's shape are masked."""
    block, stores = _block(op), not op.results
    rank, size = len(block.shape), block.dtype.itemsize
    if (offsets[-1].astype(np.int64) * size % 16).any():
        raise KernelFault(MisalignedDescriptorOffset())
    if stores and any((offset < 0).any() for offset in offsets):
        raise KernelFault(NegativeDescriptorOffset())
    pointers = Pointers(rows[:, 0], block.shape, (0,) * rank)
    mask: Any = True
    for axis, (side, offset) in enumerate(zip(block.shape, offsets, strict=True)):
        index = offset[:, None] + lanes(side) if offset.ndim == 1 else full(offset, (side,))
        place = (-1, *(side if other == axis else 1 for other in range(rank)))
        pointers = pointers.advanced((index * rows[:, 2 + rank + axis, None]).reshape(place), 1)
        extent = rows[:, 2 + axis, None]
        inside = ((index >= 0) & (index < extent)).reshape(place)
        if stores and axis == rank - 1 and (extent * size % 16).any():  # rows are written 16 bytes at a time
            overhang = (index < extent + -extent % (16 // size)).reshape(place)
            inside = inside | overhang & _allocated(frame, pointers.addresses(), rows[:, 0])
        mask = mask & inside
    return Access(op, frame, block.dtype, pointers, mask)


def _allocated(frame: Frame, addresses: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Which addresses come before the end of their allocation. Torch pads that, so an overhang there does no harm."""
    allocations = frame.launch.allocations
    ends = [
        (owner << ADDRESS_BITS) + (allocations[owner].data.size if owner in allocations else 0)
        for owner in owner_of(bases).tolist()
    ]
    return addresses < np.reshape(ends, (-1, *(1,) * (addresses.ndim - 1)))


def _reshaped(values: np.ndarray, old: Type, new: Type) -> np.ndarray:
    """A descriptor's block may have leading axes of size 1 that the tensor lacks."""
    return (
        values if old.shape == new.shape else np.broadcast_to(values, (len(values), *old.shape)).reshape(-1, *new.shape)
    )


@implements("tt.descriptor_load", "tt.descriptor_gather")
def _descriptor_load(op: Operation) -> Run:
    block, result = _block(op), op.types[-1]

    def run(frame: Frame, rows: np.ndarray, *offsets: np.ndarray) -> np.ndarray:
        padding = None
        if is_float(block.dtype) and rows[:, 1].any():
            padding = np.where(rows[:, 1], np.nan, 0).astype(block.dtype).reshape(-1, *(1,) * len(block.shape))
        return _reshaped(_tile(op, frame, rows, offsets).load(padding), block, result)

    return run


@implements("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce")
def _descriptor_store(op: Operation) -> Run:
    block, source = _block(op), op.types[-1]
    combine = None
    if op.name == "tt.descriptor_reduce":
        if op.keywords[0] not in UPDATES:
            raise Unsupported(f"the simulator lacks the descriptor reduction `{op.keywords[0]}`")
        combine = UPDATES["u" * (op.keywords[0] in ("min", "max") and block.unsigned) + op.keywords[0]]

    def run(frame: Frame, rows: np.ndarray, *operands: np.ndarray) -> None:
        access, values = _tile(op, frame, rows, operands[:-1]), _reshaped(operands[-1], source, block)
        if combine:
            access.update(combine, values, wanted=False)
        else:
            access.store(values)

    return run
