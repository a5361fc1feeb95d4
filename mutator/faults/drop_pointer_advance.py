"""Never move a loop's pointers on."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        for name in kernel.assignments:
            for update in roles(kernel).updates(name):
                if update in roles(kernel).addresses and isinstance(kernel.loop_around(update), cst.For):
                    yield kernel.remove_statement(update)


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_OFFSET,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Right while the loop runs once.",
    cause="Every trip round the loop reads the first tile again.",
    fix="Advance each pointer by a tile at the end of the loop.",
    exposed_by="a loop of more than one tile",
    hints=(
        "One tile works. What does the second trip read?",
        "Which values change from one trip to the next, and which should?",
        "A pointer should advance near line {line}.",
    ),
    seen_in="state-spaces/mamba@442fab4b1fd5",
    matches=(
        """
          for k in range(n):
              acc += tl.load(ptrs)
        -     ptrs += BLOCK * stride
        """,
    ),
    spares=(
        """
        for k in range(n):
            acc += tl.load(ptr + k)
        """,
    ),
)
