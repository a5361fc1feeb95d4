"""What "correct" means. Each folder here is one op: a `kernel.py` and the `spec.py` that it meets."""

from triton_mutate.search.cases import (
    BROADCAST,
    DENSE,
    FAR,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Given,
    Integers,
    Layout,
    Normal,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.catalogue import Op, OpError, load_op, op_names
from triton_mutate.seeds.spec import EPSILON, Expected, Host, Spec, summation_slack

__all__ = [
    "BROADCAST",
    "DENSE",
    "EPSILON",
    "FAR",
    "SLICED",
    "STEPPED",
    "TRANSPOSED",
    "Arguments",
    "Case",
    "Expected",
    "Given",
    "Host",
    "Integers",
    "Layout",
    "Normal",
    "Op",
    "OpError",
    "Spec",
    "Tensor",
    "Values",
    "case_builder",
    "load_op",
    "op_names",
    "summation_slack",
]
