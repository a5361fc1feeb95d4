"""Use a tile's number as if it were the position of its first element."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        role = roles(kernel)
        for tile, side in ((node.left, node.right), (node.right, node.left)):
            if (
                role.is_position(node)
                and source.of(side) in role.tiles
                and kernel.comes_from(tile, "tl.program_id")
                and not role.is_index(tile)
            ):
                yield kernel.keep_only(node, tile)


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_OFFSET,
    predicts=MISPLACED,
    symptom="The first tile is right. The others overlap it, and the end of the output is never written.",
    cause="A program id counts tiles, and an offset counts elements.",
    fix="Multiply the id by the tile's side.",
    exposed_by="more than one tile",
    hints=(
        "One tile works. Where does the second one start?",
        "What does a program id count?",
        "The tile's number on line {line} must be multiplied by its side.",
    ),
    seen_in="FlagOpen/FlagGems@9337062ced49",
    matches=(
        """
        - offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        + offs = tl.program_id(0) + tl.arange(0, BLOCK)
          x = tl.load(x_ptr + offs)
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.program_id(0) * stride + tl.arange(0, BLOCK))",),
)
