"""Pointer arithmetic, loads, stores, atomics, tensor descriptors and barriers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import bits, is_float
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation, Type
from triton_mutate.simulator.access import Access
from triton_mutate.simulator.faults import KernelFault, MisalignedDescriptor, MisalignedDescriptorOffset
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ops.arithmetic import unsigned
from triton_mutate.simulator.values import Pointers, lanes

_UPDATES: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "fadd": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "umax": unsigned(np.maximum),
    "umin": unsigned(np.minimum),
    "exch": lambda old, new: new,
}


@implements("tt.addptr")
def _add_pointer(op: Operation) -> Run:
    size = op.types[0].dtype.itemsize
    return lambda frame, pointers, offsets: pointers.advanced(
        -offsets.astype(np.int8) if offsets.dtype == bool else offsets, size
    )


@implements("tt.load")
def _load(op: Operation) -> Run:
    dtype, volatile = op.types[0].dtype, op.attributes.get("isVolatile", False)

    def run(frame: Frame, pointers: Pointers, mask: Any = None, other: Any = None) -> np.ndarray:
        access = Access(op, frame, dtype, pointers, mask)
        if volatile and op in frame.launch.kernel.polls:  # the usual way to wait for a flag
            access.synchronize(acquires=True, releases=False)
            return access.load(other, Use.ATOMIC)
        return access.load(other)

    return run


@implements("tt.store")
def _store(op: Operation) -> Run:
    dtype = op.types[0].dtype
    return lambda frame, pointers, values, mask=None: Access(op, frame, dtype, pointers, mask).store(values)


def _atomic(op: Operation, frame: Frame, access: Access, combine: Any, *operands: np.ndarray) -> np.ndarray:
    wanted = op in frame.launch.kernel.wanted_atomics
    old = access.update(combine, *operands, wanted=wanted, reads=wanted or "exch" not in op.keywords)
    ordered = "acq_rel" in op.keywords
    access.synchronize(wanted and (ordered or "acquire" in op.keywords), ordered or "release" in op.keywords)
    if wanted and not op.types[0].shape:  # one thread does it, and hands the result to the others through a barrier
        frame.launch.hooks.call("on_barrier", frame.programs)
    return old


@implements("tt.atomic_rmw")
def _read_modify_write(op: Operation) -> Run:
    combine, dtype = _UPDATES[op.keywords[0]], op.types[0].dtype

    def run(frame: Frame, pointers: Pointers, values: np.ndarray, mask: Any = None) -> np.ndarray:
        return _atomic(op, frame, Access(op, frame, dtype, pointers, mask), combine, values)

    return run


@implements("tt.atomic_cas")
def _compare_and_swap(op: Operation) -> Run:
    def swap(old: np.ndarray, expected: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.where(bits(old) == bits(expected), new, old)

    def run(frame: Frame, pointers: Pointers, expected: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _atomic(op, frame, Access(op, frame, op.types[0].dtype, pointers, None), swap, expected, new)

    return run


@implements("gpu.barrier", "ttg.barrier")
def _barrier(op: Operation) -> Run:
    return lambda frame: frame.launch.hooks.call("on_barrier", frame.programs)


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


def _tile(op: Operation, frame: Frame, rows: np.ndarray, offsets: Sequence[np.ndarray]) -> Access:
    """The access to the block of a descriptor at `offsets`. Lanes outside the descriptor's shape are masked."""
    block: Type = op.types[0]
    rank = len(block.shape)
    if (offsets[-1].astype(np.int64) * block.dtype.itemsize % 16).any():
        raise KernelFault(MisalignedDescriptorOffset())
    pointers = Pointers(rows[:, 0], block.shape, (0,) * rank)
    mask: Any = True
    for axis, (side, offset) in enumerate(zip(block.shape, offsets, strict=True)):
        index = offset[:, None] + lanes(side)
        place = (-1, *(side if other == axis else 1 for other in range(rank)))
        pointers = pointers.advanced((index * rows[:, 2 + rank + axis, None]).reshape(place), 1)
        mask = mask & ((index >= 0) & (index < rows[:, 2 + axis, None])).reshape(place)
    return Access(op, frame, block.dtype, pointers, mask)


def _reshaped(values: np.ndarray, old: Type, new: Type) -> np.ndarray:
    """A descriptor's block may have leading axes of size 1 that the tensor lacks."""
    return (
        values if old.shape == new.shape else np.broadcast_to(values, (len(values), *old.shape)).reshape(-1, *new.shape)
    )


@implements("tt.descriptor_load")
def _descriptor_load(op: Operation) -> Run:
    block, result = op.types[0], op.types[-1]

    def run(frame: Frame, rows: np.ndarray, *offsets: np.ndarray) -> np.ndarray:
        padding = None
        if is_float(block.dtype) and rows[:, 1].any():
            padding = np.where(rows[:, 1], np.nan, 0).astype(block.dtype).reshape(-1, *(1,) * len(block.shape))
        return _reshaped(_tile(op, frame, rows, offsets).load(padding), block, result)

    return run


@implements("tt.descriptor_store", "tt.descriptor_reduce")
def _descriptor_store(op: Operation) -> Run:
    block, source = op.types[0], op.types[-1]
    combine = None
    if op.name == "tt.descriptor_reduce":
        if op.keywords[0] not in _UPDATES:
            raise Unsupported(f"the simulator lacks the descriptor reduction `{op.keywords[0]}`")
        combine = _UPDATES["u" * (op.keywords[0] in ("min", "max") and block.unsigned) + op.keywords[0]]

    def run(frame: Frame, rows: np.ndarray, *operands: np.ndarray) -> None:
        access, values = _tile(op, frame, rows, operands[:-1]), _reshaped(operands[-1], source, block)
        if combine:
            access.update(combine, values, wanted=False)
        else:
            access.store(values)

    return run
