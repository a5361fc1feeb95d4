"""Element types, under the IR's names and torch's, and conversions between them."""

from functools import cache

import ml_dtypes
import numpy as np

IR_DTYPES: dict[str, np.dtype] = {
    name: np.dtype(kind)
    for name, kind in {
        "i1": np.bool_,
        "i8": np.int8,
        "i16": np.int16,
        "i32": np.int32,
        "i64": np.int64,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "f32": np.float32,
        "f64": np.float64,
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f8E5M2": ml_dtypes.float8_e5m2,
    }.items()
}
_NARROW = {IR_DTYPES[name] for name in ("f16", "bf16", "f8E4M3FN", "f8E5M2")}


def is_narrow(dtype: np.dtype) -> bool:
    """Whether this is a float of fewer than 32 bits."""
    return dtype in _NARROW


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype in _NARROW


def bits(values: np.ndarray) -> np.ndarray:
    """The same bytes, as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def widen(values: np.ndarray) -> np.ndarray:
    """Narrow floats as fp32, in which NumPy is fast. Anything else as it is."""
    if values.dtype not in _NARROW:
        return values
    if values.dtype == ml_dtypes.bfloat16:
        return values.astype(np.float32)
    return _table(values.dtype).take(bits(values), mode="wrap")


def convert(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values if values.dtype == dtype else widen(values).astype(dtype, copy=False)


@cache
def _table(dtype: np.dtype) -> np.ndarray:
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)
