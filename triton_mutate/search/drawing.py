"""Draws the values of a case's tensors."""

import ml_dtypes
import numpy as np

from triton_mutate.base.views import View, distinct_shape
from triton_mutate.ir.dtypes import is_float
from triton_mutate.search.cases import Case, Tensor
from triton_mutate.search.values import Independent


def input_views(case: Case) -> list[View]:
    return [
        View(number, tensor.dtype, tensor.layout.offset, tensor.shape, tensor.strides)
        for number, tensor in enumerate(case.tensors.values())
    ]


def draw(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    """A tensor's values, with size 1 along any axis whose stride is 0."""
    if tensor.layout.overlaps:
        flat = as_dtype(np.asarray(tensor.values(rng, (tensor.span + 1,))), tensor)
        return flat[np.tensordot(tensor.strides, np.indices(tensor.shape), 1)]
    return as_dtype(np.asarray(tensor.values(rng, distinct_shape(tensor.shape, tensor.strides))), tensor)


def as_dtype(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Values of a kind that takes no account of the dtype stay finite in it."""
    dtype = np.dtype(tensor.dtype)
    if is_float(dtype) and isinstance(tensor.values, Independent):
        largest = float(ml_dtypes.finfo(dtype).max)
        values = values.clip(-largest, largest)
    return values.astype(dtype)
