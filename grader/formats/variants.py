"""Rebuilds the variant of an op that a stored file names."""

import hashlib
from functools import cache

from triton_mutate.base import package
from triton_mutate.base.errors import UsageError
from triton_mutate.seeds import Op, OpError
from triton_mutate.seeds.variants.variation import Variation
from triton_mutate.seeds.variants.varied_op import VariedOp, varied


def variant_of(op: Op, variation: Variation | None, seed: str = "") -> Op:
    """The op itself if there is no variation. The seed needs no trust: it only ever runs as a candidate does."""
    try:
        return varied(op, variation, seed) if variation else op
    except OpError as error:
        raise UsageError(str(error)) from None


def variant_digest(op: VariedOp, of_its_op: str) -> str:
    return hashlib.sha256(f"{of_its_op} {_code_digest()} {op.variation} {op.source}".encode()).hexdigest()[:16]


@cache
def _code_digest() -> str:
    return package.digest("seeds.variants")
