"""Conversions between element types."""

import numpy as np

from triton_mutate.ir.dtypes import bits, convert, widen
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.floats import round_to, saturated, to_integer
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


@implements("arith.fptosi", "arith.fptoui")
def _to_integer(op: Operation) -> Run:
    dtype = op.types[-1].dtype
    # A byte is cut from a conversion to 16 bits, so 200.0 becomes -56.
    through = np.dtype(f"{'i' if op.name == 'arith.fptosi' else 'u'}{max(dtype.itemsize, 2)}")
    return lambda frame, x: to_integer(x, through).astype(dtype)


@implements("tt.fp_to_fp")
def _convert_float(op: Operation) -> Run:
    dtype, towards_zero = op.types[-1].dtype, op.attributes.get("rounding") == "rtz"
    keeps_infinity = towards_zero and op.types[-1].element == "f8E5M2"

    def run(frame: Frame, x: np.ndarray) -> np.ndarray:
        x = widen(x)
        if dtype.itemsize == 1:  # conversions to fp8 saturate, save that cutting down to e5m2 keeps an infinity
            x = np.where(np.isinf(x), x, saturated(x, dtype)) if keeps_infinity else saturated(x, dtype)
        return round_to(x, dtype, "rz") if towards_zero else x.astype(dtype)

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
