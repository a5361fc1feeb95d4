"""Address with the constant that is declared next to the right one, such as H for HQ."""

import itertools
from functools import partial

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import Function
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        role = roles(kernel)
        placed = {name: [use for use in kernel.uses(name) if use in role.addresses] for name in kernel.parameters}
        names = [name for name in placed if placed[name] and kernel.is_constexpr(name) and name not in role.tiles]
        for first, second in itertools.pairwise(name for name in names if not _is_option(kernel, name)):
            for name, other in ((first, second), (second, first)):
                for _, uses in itertools.groupby(placed[name], partial(_statement_of, kernel)):
                    yield [source.replace(use, other) for use in uses]


def _is_option(kernel: Function, name: str) -> bool:
    return any(getattr(kernel.parents[use], "test", None) is use for use in kernel.uses(name))


def _statement_of(kernel: Function, node: cst.CSTNode) -> cst.CSTNode:
    return next(outer for outer in kernel.ancestors(node) if isinstance(outer, cst.BaseStatement))


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Right while two sizes are equal, as the widths of keys and values often are.",
    cause="A statement was copied from another tensor's, and kept that tensor's size.",
    fix="Write the shape of each tensor beside its address.",
    exposed_by="head counts and widths that all differ",
    hints=(
        "Try it with equal head counts and widths.",
        "Check each address against its tensor's shape.",
        "Line {line} has a size of another tensor.",
    ),
    seen_in="fla-org/flash-linear-attention@95a895680065",
    matches=(
        """
          k = tl.load(k_ptr + row * K + cols)
        - v = tl.load(v_ptr + row * V + cols)
        + v = tl.load(v_ptr + row * K + cols)
        """,
    ),
    spares=("k = tl.load(k_ptr + row * K + cols)",),
    makes_exercises=False,
)
