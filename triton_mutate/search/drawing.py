"""Draws the values of a case's tensors."""

import numpy as np

from triton_mutate.base.views import View, distinct_shape
from triton_mutate.search.cases import Case, Tensor


def input_views(case: Case) -> list[View]:
    return [
        View(number, tensor.dtype, tensor.layout.offset, tensor.shape, tensor.strides)
        for number, tensor in enumerate(case.tensors.values())
    ]


def draw(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    """A tensor's values, with size 1 along any axis whose stride is 0."""
    return np.asarray(tensor.values(rng, distinct_shape(tensor.shape, tensor.strides))).astype(tensor.dtype)
