"""Step by one tile side where another belongs, such as BLOCK_N for BLOCK_M."""

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        tiles = roles(kernel).tiles
        for index, name in enumerate(tiles):
            sibling = tiles[index + 1] if index + 1 < len(tiles) else tiles[index - 1]
            for use in kernel.uses(name):
                # In a shape it would not compile.
                if roles(kernel).is_position(use) and not any(
                    kernel.call(outer, "tl.arange", "tl.make_block_ptr") for outer in kernel.ancestors(use)
                ):
                    yield source.replace(use, sibling)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Right on one tile, or under configs whose tiles are square. Otherwise tiles overlap or leave gaps.",
    cause="A position advances by the side of another axis.",
    fix="Step along each axis by the side that its `tl.arange` has.",
    exposed_by="several tiles, under a config whose sides differ",
    hints=(
        "Which configs fail, and what do the others share?",
        "Compare each step with the width of the tile that takes it.",
        "Line {line} uses the tile side of another axis.",
    ),
    seen_in="fla-org/flash-linear-attention@1c403c3a8289",
    matches=(
        """
        - rows = tl.program_id(0) * BM + tl.arange(0, BM)
        + rows = tl.program_id(0) * BN + tl.arange(0, BM)
          x = tl.load(x_ptr + rows[:, None] * stride + tl.arange(0, BN))
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.program_id(0) * B + tl.arange(0, B))",),
)
