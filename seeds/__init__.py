"""What "correct" means. Each folder here is one op: a `kernel.py` and the `spec.py` that it meets."""

from triton_mutate.seeds.catalogue import Op, OpError, load_op, op_names
from triton_mutate.seeds.inputs import (
    BROADCAST,
    DENSE,
    FLOATS,
    HALVES,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Case,
    Integers,
    Layout,
    Normal,
    Tensor,
    case_builder,
)
from triton_mutate.seeds.spec import EPSILON, Expected, Host, Spec, summation_slack

__all__ = [
    "BROADCAST",
    "DENSE",
    "EPSILON",
    "FLOATS",
    "HALVES",
    "SLICED",
    "STEPPED",
    "TRANSPOSED",
    "Case",
    "Expected",
    "Host",
    "Integers",
    "Layout",
    "Normal",
    "Op",
    "OpError",
    "Spec",
    "Tensor",
    "case_builder",
    "load_op",
    "op_names",
    "summation_slack",
]
