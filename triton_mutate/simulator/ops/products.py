"""Matrix products."""

from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import bits, convert, is_float, is_narrow, widen
from triton_mutate.ir.module import Operation, Type
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.values import full

_MMA_DEPTH = 16  # how many products a tensor core adds before it rounds to a narrow accumulator
_FP8_DEPTH = 32
_FP8_BITS = 13  # how many bits after the leading one Hopper keeps as it adds up products of fp8
_E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def _keep_bits(x: np.ndarray, count: int) -> np.ndarray:
    """Cut fp32 down to this many bits after the leading one."""
    return (bits(x) & 2**32 - 2 ** (23 - count)).view(np.float32)


def _to_tf32(x: np.ndarray) -> np.ndarray:
    """Tensor cores drop the low 13 bits; they do not round."""
    return _keep_bits(x, 10)


def _to_two_bf16(x: np.ndarray) -> np.ndarray:
    high = widen(x.astype(ml_dtypes.bfloat16))
    return np.where(np.isfinite(high), high + widen((x - high).astype(ml_dtypes.bfloat16)), x)


def _add_fp8_products(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The zeros that pad a tile add nothing, unless they meet NaN, and are left out for speed."""
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return _add_in_few_bits(a, b, total)
    rows, depth, columns = _used(a, -2), min(_used(a, -1), _used(b, -2)), _used(b, -1)
    shape = np.broadcast_shapes(total.shape, (*a.shape[:-1], 1), (*b.shape[:-2], 1, b.shape[-1]))
    result, part = _keep_bits(np.broadcast_to(total, shape).copy(), _FP8_BITS), np.s_[..., :rows, :columns]
    result[part] = _add_in_few_bits(a[..., :rows, :depth], b[..., :depth, :columns], result[part])
    return result


def _used(x: np.ndarray, axis: int) -> int:
    """Past this index along the axis, all are zero."""
    return int(np.flatnonzero(x.swapaxes(axis, 0).reshape(x.shape[axis], -1).any(1)).max(initial=0)) + 1


def _add_in_few_bits(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
    """As Hopper's `wgmma` does: each step cuts the total and 32 products to the bits that the largest of them has."""
    for start in range(0, a.shape[-1], _FP8_DEPTH):
        left, right = a[..., start : start + _FP8_DEPTH, None], b[..., None, start : start + _FP8_DEPTH, :]
        largest = (_keep_bits(abs(left), 0) * _keep_bits(abs(right), 0)).max(-2)
        unit = np.fmax(largest, _keep_bits(abs(total), 0)).clip(2.0**-100, 2.0**127) * 2.0**-_FP8_BITS
        products = left * right / unit[..., None, :]
        total = _keep_bits((np.trunc(products, out=products).sum(-2) + np.trunc(total / unit)) * unit, _FP8_BITS)
    return total


@implements("tt.dot")
def _dot(op: Operation) -> Run:
    left, right, result = op.types
    dtype, depth = result.dtype, left.shape[-1]
    prepare: Any = widen
    if left.element == "f32":
        prepare = {"tf32": _to_tf32, "bf16x3": _to_two_bf16}.get(op.attributes.get("inputPrecision", "ieee"), widen)
    imprecise = op.attributes.get("maxNumImpreciseAcc", 0)  # how many products may be added up in fewer bits
    fits_wgmma = len(result.shape) == 2 and result.shape[0] % 64 == 0 and result.shape[1] % 8 == 0
    is_fast_fp8 = left.element.startswith("f8") and result.element == "f32" and imprecise >= _FP8_DEPTH and fits_wgmma

    def run(frame: Frame, a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
        a, b, options = prepare(a), prepare(b), frame.launch.options
        if is_fast_fp8 and options.hardware.capability == 90 and options.hardware.num_warps % 4 == 0:
            a, b = full(a, left.shape), full(b, right.shape)
            if imprecise > depth:
                return _add_fp8_products(a, b, total)
            for part in (slice(start, start + imprecise) for start in range(0, depth, imprecise)):
                total = total + _add_fp8_products(a[..., part], b[..., part, :], np.zeros(1, dtype))
            return total
        if dtype.kind == "i" or options.exact_products:  # BLAS has no integers, but fp64 holds them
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


def _unpacked(x: np.ndarray, axis: int) -> np.ndarray:
    """Each byte holds two numbers of four bits, the first in its low half."""
    pairs = np.stack([_E2M1[bits(x) & 15], _E2M1[bits(x) >> 4]], axis)
    return pairs.reshape(*x.shape[:axis], -1, *x.shape[x.ndim + axis + 1 :])


def _scaled(x: np.ndarray, scale: np.ndarray, kind: Type) -> np.ndarray:
    """Each scale is for a group of neighbours along the last axis. A byte is a power of two, or NaN if it is 255."""
    factors = widen(scale if is_float(scale.dtype) else scale.view(ml_dtypes.float8_e8m0fnu).astype(np.float32))
    return x * full(factors, kind.shape).repeat(x.shape[-1] // kind.shape[-1], -1)


@implements("tt.dot_scaled")
def _dot_scaled(op: Operation) -> Run:
    def run(frame: Frame, *operands: np.ndarray) -> np.ndarray:
        given, sides = zip(operands, op.types, strict=True), []
        for side in ("lhs", "rhs"):  # both get K as their last axis
            values, kind = next(given)
            values = full(values, kind.shape) if side == "lhs" else full(values, kind.shape).mT
            if op.attributes[side] == "e2m1":
                values = _unpacked(values, -1 if op.attributes.get(f"{side}_k_pack", True) else -2)
            values = widen(values)
            sides.append(_scaled(values, *next(given)) if op.attributes[f"{side}_scale"] else values)
        wide = np.float64 if frame.launch.options.exact_products else np.float32
        return np.matmul(sides[0], sides[1].mT, dtype=wide).astype(np.float32, copy=False) + operands[-1]

    return run
