"""Pointer arithmetic, loads, stores, atomics and barriers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.access import Access
from triton_mutate.simulator.floats import FLOAT32, flushed
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ops.arithmetic import unsigned
from triton_mutate.simulator.scheduler import Waiting
from triton_mutate.simulator.values import Pointers

UPDATES: dict[str, Callable[..., np.ndarray]] = {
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
        if volatile and op in frame.launch.kernel.concurrency.polls:  # the usual way to wait for a flag
            access.synchronize(acquires=True, releases=False)
            return access.load(other, Use.ATOMIC)
        return access.load(other)

    return run


@implements("tt.store")
def _store(op: Operation) -> Run:
    dtype = op.types[0].dtype
    return lambda frame, pointers, values, mask=None: Access(op, frame, dtype, pointers, mask).store(values)


def _synchronize(op: Operation, frame: Frame, access: Access, wanted: bool) -> None:
    """What an atomic does besides its access."""
    if "cta" not in op.keywords:  # that scope takes in no other program
        ordered = "acq_rel" in op.keywords
        access.synchronize(wanted and (ordered or "acquire" in op.keywords), ordered or "release" in op.keywords)
    # One thread does a scalar one, and hands the result to the others through a barrier.
    if wanted and (not op.types[0].shape or op.name == "tt.atomic_poll"):
        frame.launch.hooks.call("on_barrier", frame.programs)


def _atomic(op: Operation, frame: Frame, access: Access, combine: Any, *operands: np.ndarray) -> np.ndarray:
    wanted = op in frame.launch.kernel.concurrency.wanted_atomics
    old = access.update(combine, *operands, wanted=wanted, reads=wanted or combine is not UPDATES["exch"])
    _synchronize(op, frame, access, wanted)
    return old


@implements("tt.atomic_rmw", "tt.atomic_store")
def _read_modify_write(op: Operation) -> Run:
    combine, dtype = UPDATES[op.keywords[0] if op.results else "exch"], op.types[0].dtype
    flushes = combine is np.add and dtype == FLOAT32

    def run(frame: Frame, pointers: Pointers, values: np.ndarray, mask: Any = None) -> np.ndarray:
        access = Access(op, frame, dtype, pointers, mask)
        return _atomic(op, frame, access, combine, flushed(values) if flushes else values)

    return run


@implements("tt.atomic_load")
def _atomic_load(op: Operation) -> Run:
    def run(frame: Frame, pointers: Pointers, mask: Any = None) -> np.ndarray:
        access = Access(op, frame, op.types[0].dtype, pointers, mask)
        values = access.load(None, Use.ATOMIC)
        _synchronize(op, frame, access, wanted=True)
        return values

    return run


@implements("tt.atomic_poll")
def _poll(op: Operation) -> Run:
    """A time limit runs out only once no other program can do anything."""

    def run(frame: Frame, pointers: Pointers, expected: np.ndarray, timeout: Any = None) -> Waiting:
        dtype, seen = op.types[0].dtype, np.zeros((1, *pointers.shape), bool)
        while True:
            with frame.launch.scheduler.trip(op, frame) as trip:
                seen = seen | (Access(op, frame, dtype, pointers, ~seen).load(None, Use.ATOMIC) == expected)
            if seen.all():
                break
            trip.may_expire = timeout is not None
            frame.launch.hooks.call("on_wait", op, frame)
            yield trip
            if trip.expired:
                break
        _synchronize(op, frame, Access(op, frame, dtype, pointers, seen), wanted=True)
        return [seen]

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


@implements("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def _grid_dependency(op: Operation) -> Run:
    """Launches run one after another, so the one before has always ended."""
    return lambda frame: None
