"""Mask a position in the whole tensor with the length of one part, or the reverse."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import comparisons, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, _ in comparisons(source):
        role, index = roles(kernel), node.left
        if isinstance(index, cst.Name) and node in role.masks and role.is_index(index):
            for name, found in kernel.assignments.items():
                statement, value = found[0]
                is_earlier = source.span(statement)[1] <= source.span(node)[0] and isinstance(statement, cst.Assign)
                if is_earlier and isinstance(value, cst.BinaryOperation) and isinstance(value.operator, cst.Add):
                    parts = [side for side in (value.left, value.right) if isinstance(side, cst.Name)]
                    for part in (part.value for part in parts if role.is_index(part) and not role.is_pointer(value)):
                        if index.value in (name, part):
                            yield source.replace(index, part if index.value == name else name)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=MISPLACED,
    symptom="Right in the first tile or chunk, and cut short or out of bounds in the later ones.",
    cause="One index counts from the tensor's start and another from the part's, and the mask has the wrong one.",
    fix="Compare each index with a length that starts where it does.",
    exposed_by="several tiles or chunks, the last of them ragged",
    hints=(
        "The first chunk is right.",
        "Where does the masked index count from?",
        "The mask on line {line} tests the wrong index.",
    ),
    seen_in="fla-org/flash-linear-attention@5aea42b7740f",
    matches=(
        """
          local = tl.arange(0, BLOCK)
          position = start + local
        - x = tl.load(x_ptr + position, mask=local < length)
        + x = tl.load(x_ptr + position, mask=position < length)
        """,
    ),
    spares=(
        """
        position = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + position, mask=position < length)
        """,
    ),
    makes_exercises=False,
)
