"""How far a contract lets an output stray that is stored in more bits than it is computed in."""

from functools import lru_cache

import numpy as np

from triton_mutate.grader.checks.problem import Problem
from triton_mutate.ir.dtypes import is_float
from triton_mutate.seeds import Case, Normal, Op

_TILE, _MOST_ELEMENTS = 64, 2**18


def slack_of(op: Op, case: Case) -> tuple[float, ...]:
    """For each output, as a share of its size. It is taken from a small case with the same dtypes."""
    return _slack(op, _dtypes(case))


@lru_cache(maxsize=64)
def _slack(op: Op, dtypes: tuple[str, ...]) -> tuple[float, ...]:
    narrowest = min((dtype.itemsize for dtype in map(np.dtype, dtypes) if is_float(dtype)), default=8)
    alike = [case for case in op.spec.cases(_TILE) if _dtypes(case) == dtypes and case.numel <= _MOST_ELEMENTS]
    if narrowest >= 4 or not alike:
        return ()
    case = max(alike, key=lambda case: (sum(one.values == Normal() for one in case.tensors.values()), case.numel))
    shares = []
    for output in Problem(op.spec, case, np.random.default_rng(0)).references:
        allowed = np.broadcast_to(output.allowed, output.value.shape)
        counts = np.isfinite(allowed) & np.isfinite(output.value)
        size = np.linalg.norm(output.value[counts])
        is_wider = is_float(output.dtype) and output.dtype.itemsize > narrowest
        shares.append(float(np.linalg.norm(allowed[counts]) / size) if is_wider and size else 0.0)
    return tuple(shares)


def _dtypes(case: Case) -> tuple[str, ...]:
    return tuple(tensor.dtype for tensor in case.tensors.values())
