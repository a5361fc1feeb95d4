"""Cap a block that has to hold a whole row."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_settings
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    sides = ((launch, side) for launch, _, given in launch_settings(source) for side in launch.host.definitions(given))
    for launch, side in sides:
        floor = launch.host.call(side, "max")  # as in `max(triton.next_power_of_2(n), 16)`
        parts = [argument.value for argument in floor.node.args] if floor else [side]
        if any(launch.host.call(part, "triton.next_power_of_2") for part in parts):
            yield source.replace(side, f"min({source.of(side)}, 64)")


FAULT = Fault(
    sites=sites,
    kind=Kind.BLOCK_SIZE,
    predicts=(Reason.UNINITIALIZED, Reason.WRONG_VALUES),
    symptom="Right up to some width. Wider rows are cut off there.",
    cause="The kernel has no loop along the row, so it sees one block of it.",
    fix="Make the block as wide as the row, or loop over blocks.",
    exposed_by="a row wider than the cap",
    hints=(
        "Narrow inputs work. From which width on does it fail?",
        "How much of a row does one program see?",
        "The block on line {line} must not be capped.",
    ),
    seen_in="fla-org/flash-linear-attention@e4c7f88008da",
    matches=(
        """
          @triton.jit
          def kernel(x_ptr, BLOCK: tl.constexpr):
              tl.store(x_ptr + tl.arange(0, BLOCK), 0)
          def launch(x, n):
        -     kernel[(1,)](x, BLOCK=triton.next_power_of_2(n))
        +     kernel[(1,)](x, BLOCK=min(triton.next_power_of_2(n), 64))
        """,
        """
          @triton.jit
          def kernel(x_ptr, n, BLOCK: tl.constexpr):
              tl.load(tl.make_block_ptr(x_ptr, (n,), (1,), (0,), (BLOCK,), (0,)))
          def launch(x, n):
              if n < 16:
                  block = 16
              else:
        -         block = triton.next_power_of_2(n)
        +         block = min(triton.next_power_of_2(n), 64)
              kernel[(1,)](x, n, BLOCK=block)
        """,
    ),
    spares=("kernel[(triton.next_power_of_2(n),)](x)",),
)
