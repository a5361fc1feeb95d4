"""What "correct" means. Each folder here is one op: a `kernel.py` and the `spec.py` that it meets."""

from triton_mutate.search.cases import (
    BROADCAST,
    DENSE,
    FAR,
    PADDED,
    SHIFTED,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Layout,
    Tensor,
    case_builder,
)
from triton_mutate.search.domain import MAX_OFFSET, STRETCH, Domain
from triton_mutate.search.values import Given, Integers, Magnitudes, Normal, Sparse, Uniform, Values
from triton_mutate.seeds.catalogue import Op, OpError, load_op, op_names
from triton_mutate.seeds.spec import EPSILON, Expected, Host, PartialReference, Spec, summation_slack

__all__ = [
    "BROADCAST",
    "DENSE",
    "EPSILON",
    "FAR",
    "MAX_OFFSET",
    "PADDED",
    "SHIFTED",
    "SLICED",
    "STEPPED",
    "STRETCH",
    "TRANSPOSED",
    "Arguments",
    "Case",
    "Domain",
    "Expected",
    "Given",
    "Host",
    "Integers",
    "Layout",
    "Magnitudes",
    "Normal",
    "Op",
    "OpError",
    "PartialReference",
    "Sparse",
    "Spec",
    "Tensor",
    "Uniform",
    "Values",
    "case_builder",
    "load_op",
    "op_names",
    "summation_slack",
]
