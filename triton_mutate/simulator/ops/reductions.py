"""Reductions, scans, histograms and matrix products."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import bits, convert, is_narrow, widen
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.blocks import finish, run_block
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ops.arithmetic import FLOAT, INTEGER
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
_MMA_DEPTH = 16  # how many products a tensor core adds before it rounds to a narrow accumulator


def _as_ufunc(op: Operation) -> Any:
    """The NumPy function that the op's region amounts to, if NumPy would round as the kernel does."""
    block = op.regions[0][0]
    if len(block.ops) != 2 or sorted(block.ops[0].operands) != sorted(block.arguments):
        return None
    function = (INTEGER | FLOAT).get(block.ops[0].name)
    exact = not is_narrow(op.types[0].dtype) and op.types[0].element != "i1"
    return function if function in _ASSOCIATIVE and exact and block.ops[1].operands == block.ops[0].results else None


def _apply_region(op: Operation, frame: Frame, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Run a region of scalars on arrays of one shape. Each lane counts as a program, so the region may branch."""
    shape, count = operands[0].shape, operands[0].size
    rows = lanes(len(operands[0])).repeat(count // len(operands[0]))
    results = finish(
        run_block(op.regions[0][0], frame.narrowed(rows, op.captured), [part.reshape(-1) for part in operands])
    )
    return [full(result, (), count).reshape(shape) for result in results]


def _along_last_axis(op: Operation, frame: Frame, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    axis = op.attributes["axis"] + 1
    return [np.moveaxis(full(part, op.types[0].shape, len(frame.programs)), axis, -1) for part in operands]


@implements("tt.reduce")
def _reduce(op: Operation) -> Run:
    axis, shape = op.attributes["axis"] + 1, op.types[0].shape
    if ufunc := _as_ufunc(op):
        return lambda frame, x: ufunc.reduce(full(x, shape), axis, x.dtype)

    def run(frame: Frame, *operands: np.ndarray) -> Any:
        parts = _along_last_axis(op, frame, operands)
        while parts[0].shape[-1] > 1:
            parts = _apply_region(op, frame, [part[..., start::2] for start in (0, 1) for part in parts])
        return [part[..., 0] for part in parts] if len(parts) > 1 else parts[0][..., 0]

    return run


@implements("tt.scan")
def _scan(op: Operation) -> Run:
    axis, ufunc = op.attributes["axis"] + 1, _as_ufunc(op)
    direction = -1 if op.attributes.get("reverse", False) else 1

    def run(frame: Frame, *operands: np.ndarray) -> Any:
        parts = [part[..., ::direction] for part in _along_last_axis(op, frame, operands)]
        if ufunc:
            parts = [ufunc.accumulate(parts[0], -1, parts[0].dtype)]
        else:
            for level in range(parts[0].shape[-1].bit_length() - 1):
                reach = 1 << level
                later = _apply_region(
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
        results = _apply_region(op, frame, [full(part, op.types[0].shape, len(frame.programs)) for part in operands])
        return results if len(results) > 1 else results[0]

    return run


@implements("tt.histogram")
def _histogram(op: Operation) -> Run:
    (bins,) = op.types[-1].shape

    def run(frame: Frame, x: np.ndarray, mask: Any = True) -> np.ndarray:
        counted = full((x >= 0) & (x < bins) & mask, op.types[0].shape)
        slots = np.broadcast_to(x + lanes(len(counted))[:, None] * bins, counted.shape)[counted]
        return np.bincount(slots, minlength=len(counted) * bins).reshape(-1, bins).astype(np.int32)

    return run


def _to_tf32(x: np.ndarray) -> np.ndarray:
    """Tensor cores drop the low 13 bits; they do not round."""
    return (bits(x) & 0xFFFFE000).view(np.float32)


def _to_two_bf16(x: np.ndarray) -> np.ndarray:
    high = widen(x.astype(ml_dtypes.bfloat16))
    return np.where(np.isfinite(high), high + widen((x - high).astype(ml_dtypes.bfloat16)), x)


@implements("tt.dot")
def _dot(op: Operation) -> Run:
    left, right, result = op.types
    dtype, depth = result.dtype, left.shape[-1]
    prepare: Any = widen
    if left.element == "f32":
        prepare = {"tf32": _to_tf32, "bf16x3": _to_two_bf16}.get(op.attributes.get("inputPrecision", "ieee"), widen)

    def run(frame: Frame, a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
        a, b = prepare(a), prepare(b)
        if dtype.kind == "i" or frame.launch.options.exact_products:  # BLAS has no integers, but fp64 holds them
            a, b = a.astype(np.float64), b.astype(np.float64)
        a, b = full(a, left.shape), full(b, right.shape)
        if not is_narrow(dtype):
            product = a @ b
            return (product.astype(np.int64) if dtype.kind == "i" else product).astype(dtype, copy=False) + total
        for start in range(0, depth, _MMA_DEPTH):
            part = slice(start, start + _MMA_DEPTH)
            total = convert(a[..., part] @ b[..., part, :] + widen(total), dtype)
        return total

    return run
