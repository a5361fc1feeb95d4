"""Let all programs take turns at one lock."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for launch in source.launches:
        kernel = launch.kernel
        locks = kernel.flows(call.value("pointer", 0) for call in kernel.calls("tl.atomic_cas")) if kernel else ()
        for node in locks:
            if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Modulo):
                given = launch.arguments.get(source.of(node.right))
                if given and isinstance(count := launch.host.definition(given.value), cst.Integer):
                    yield source.replace(count, "1")


FAULT = Fault(
    sites=sites,
    kind=Kind.CONTENTION,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.CONTENDED_ATOMICS,),
    symptom="Right results, but the time grows with the number of programs.",
    cause="Only one program holds a lock at a time, and handing it on takes microseconds.",
    fix="Keep several buffers, each with a lock of its own, and add them up afterwards.",
    exposed_by="a benchmark",
    hints=(
        "What do programs do once their own work is done?",
        "How many can be in the critical section at one time?",
        "Line {line} leaves only one lock.",
    ),
    matches=(
        """
          @triton.jit
          def kernel(locks_ptr, GROUPS: tl.constexpr):
              tl.atomic_cas(locks_ptr + tl.program_id(0) % GROUPS, 0, 1)
          def launch(locks):
        -     kernel[(64,)](locks, GROUPS=32)
        +     kernel[(64,)](locks, GROUPS=1)
        """,
    ),
    spares=("tl.atomic_cas(lock_ptr, 0, 1)",),
)
