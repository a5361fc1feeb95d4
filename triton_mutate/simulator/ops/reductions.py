"""Reductions, scans, maps and histograms."""

from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import is_narrow
from triton_mutate.ir.module import Operation
from triton_mutate.simulator import regions
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ops.arithmetic import FLOAT, INTEGER
from triton_mutate.simulator.regions import along_last_axis, apply_region
from triton_mutate.simulator.values import full, lanes

_ASSOCIATIVE = {
    np.add,
    np.multiply,
    np.minimum,
    np.maximum,
    np.fmin,
    np.fmax,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
}
_LONGEST_CHAIN = 64  # of additions, one after another: a GPU adds in a tree, which loses less


def _as_ufunc(op: Operation) -> Any:
    """The NumPy function that the op's region amounts to, if NumPy would round as the kernel does."""
    block = op.regions[0][0]
    if len(block.ops) != 2 or sorted(block.ops[0].operands) != sorted(block.arguments):
        return None
    function = (INTEGER | FLOAT).get(block.ops[0].name)
    exact = not is_narrow(op.types[0].dtype) and op.types[0].element != "i1"
    return function if function in _ASSOCIATIVE and exact and block.ops[1].operands == block.ops[0].results else None


@implements("tt.reduce")
def _reduce(op: Operation) -> Run:
    axis, shape, ufunc = op.attributes["axis"] + 1, op.types[0].shape, _as_ufunc(op)
    in_a_chain = ufunc is np.add and axis < len(shape) and shape[axis - 1] > _LONGEST_CHAIN

    def run_ufunc(frame: Frame, x: np.ndarray) -> np.ndarray:
        x = full(x, shape)
        while in_a_chain and x.shape[axis] > _LONGEST_CHAIN:  # NumPy adds in a tree only along the last axis
            x = np.add(*np.split(x, 2, axis))
        return ufunc.reduce(x, axis, x.dtype)

    def run(frame: Frame, *operands: np.ndarray) -> Any:
        results = regions.reduce(op, frame, operands)
        return results if len(results) > 1 else results[0]

    return run_ufunc if ufunc else run


@implements("tt.scan")
def _scan(op: Operation) -> Run:
    axis, ufunc = op.attributes["axis"] + 1, _as_ufunc(op)
    direction = -1 if op.attributes.get("reverse", False) else 1

    def run(frame: Frame, *operands: np.ndarray) -> Any:
        parts = [part[..., ::direction] for part in along_last_axis(op, frame, operands)]
        if ufunc:
            dtype = parts[0].dtype
            in_a_chain = ufunc is np.add and dtype.kind == "f" and parts[0].shape[-1] > _LONGEST_CHAIN
            parts = [ufunc.accumulate(parts[0], -1, np.float64 if in_a_chain else dtype).astype(dtype, copy=False)]
        else:
            for level in range(parts[0].shape[-1].bit_length() - 1):
                reach = 1 << level
                later = apply_region(
                    op, frame, [part[..., :-reach] for part in parts] + [part[..., reach:] for part in parts]
                )
                parts = [np.concatenate([old[..., :reach], new], -1) for old, new in zip(parts, later, strict=True)]
        results = [np.moveaxis(part[..., ::direction], -1, axis) for part in parts]
        return results if len(results) > 1 else results[0]

    return run


@implements("tt.map_elementwise")
def _map(op: Operation) -> Run:
    if op.attributes.get("pack") != 1 or len(op.regions[0]) > 1:
        raise Unsupported("the simulator lacks `tl.map_elementwise` with packing or early returns")

    def run(frame: Frame, *operands: np.ndarray) -> Any:
        results = apply_region(op, frame, [full(part, op.types[0].shape, len(frame.programs)) for part in operands])
        return results if len(results) > 1 else results[0]

    return run


@implements("tt.histogram")
def _histogram(op: Operation) -> Run:
    (bins,) = op.types[-1].shape

    def run(frame: Frame, x: np.ndarray, mask: Any = True) -> np.ndarray:
        if period := frame.launch.options.hardware.histogram_period:
            x = x.astype(np.int64) & max(bins, period) - 1
        counted = full((x >= 0) & (x < bins) & mask, op.types[0].shape)
        slots = np.broadcast_to(x + lanes(len(counted))[:, None] * bins, counted.shape)[counted]
        return np.bincount(slots, minlength=len(counted) * bins).reshape(-1, bins).astype(np.int32)

    return run
