"""Conversions between element types."""

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import bits, convert, widen
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.values import Pointers


@implements("arith.extf", "arith.truncf")
def _resize_float(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    return lambda frame, x: convert(x, dtype)


@implements("arith.extsi", "arith.sitofp")
def _from_signed(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    return lambda frame, x: (-x.astype(np.int8) if x.dtype == bool else x).astype(dtype)


@implements("arith.extui", "arith.uitofp")
def _from_unsigned(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    return lambda frame, x: bits(x).astype(dtype)


@implements("arith.trunci")
def _truncate(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    return lambda frame, x: (x & 1 if dtype.kind == "b" else x).astype(dtype)


def to_integer(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As the GPU converts: towards zero, saturating, and NaN to zero."""
    bounds, wide = np.iinfo(dtype), widen(x).astype(np.float64)
    inside = np.where(np.isnan(wide), 0, wide).clip(bounds.min, np.nextafter(bounds.max + 1.0, 0)).astype(dtype)
    return np.where(wide >= bounds.max, dtype.type(bounds.max), inside)


@implements("arith.fptosi", "arith.fptoui")
def _to_integer(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    through = np.dtype(f"{'i' if op.name == 'arith.fptosi' else 'u'}{dtype.itemsize}")
    return lambda frame, x: to_integer(x, through).astype(dtype)


@implements("tt.fp_to_fp")
def _convert_float(op: Operation) -> Run:
    dtype, towards_zero = op.types[-1].dtype, op.attributes.get("rounding") == "rtz"

    def run(frame: Frame, x: np.ndarray) -> np.ndarray:
        x = widen(x)
        if dtype.itemsize == 1:  # conversions to fp8 saturate
            largest = float(ml_dtypes.finfo(dtype).max)
            x = x.clip(-largest, largest)
        result = x.astype(dtype)
        if towards_zero:
            return (bits(result) - (abs(widen(result)) > abs(x))).view(dtype)
        return result

    return run


@implements("tt.bitcast", "arith.bitcast")
def _bitcast(op: Operation) -> Run:
    result = op.types[-1]
    return (lambda frame, x: x) if result.pointer else (lambda frame, x: x.view(result.dtype))


@implements("tt.ptr_to_int")
def _to_address(op: Operation) -> Run:
    return lambda frame, pointers: pointers.addresses()


@implements("tt.int_to_ptr")
def _to_pointer(op: Operation) -> Run:
    def run(frame: Frame, addresses: np.ndarray) -> Pointers:
        moved = addresses
        for start, length, simulated in frame.launch.options.relocations:
            moved = np.where(
                (addresses >= start) & (addresses < start + length), addresses + (simulated - start), moved
            )
        return Pointers.at(moved, op.types[-1].shape)

    return run
