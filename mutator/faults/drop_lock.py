"""Update shared memory without taking its lock, or from every program instead of one."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import ATOMICS
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for kernel, loop in source.find(cst.While):
        if any(kernel.call(part, "tl.atomic_cas") for part in kernel.within(loop.test)):
            releases = [kernel.parents[call.node] for call in kernel.calls("tl.atomic_xchg")]
            yield [
                kernel.remove_statement(statement)
                for statement in (loop, *releases[-1:])
                if isinstance(statement, cst.While | cst.Expr)
            ]
    for kernel, guard in source.find(cst.If):
        match guard:
            case cst.If(
                test=cst.Comparison(comparisons=[cst.ComparisonTarget(operator=cst.Equal())]),
                body=cst.IndentedBlock() as body,
                orelse=None,
            ):
                writes = any(kernel.call(part, "tl.store", *ATOMICS) for part in kernel.within(body))
                by_id = kernel.comes_from(guard.test, "tl.program_id") and not kernel.comes_from(guard.test, "tl.load")
                if writes and by_id and not isinstance(kernel.parents[guard], cst.If):
                    yield Edit(*source.lines_span(guard), source.dedented(body, guard))


FAULT = Fault(
    sites=sites,
    kind=Kind.RACE,
    predicts=(Reason.RACE, Reason.WRONG_VALUES),
    symptom="Results that change from run to run, once there are enough programs.",
    cause="Programs that share an element update it at the same time.",
    fix="Let one program write, or take a lock with `tl.atomic_cas` and release it with `tl.atomic_xchg`.",
    exposed_by="enough programs for several to share an element",
    hints=(
        "Small inputs work. What do programs start to share on large ones?",
        "What keeps two programs from updating one element at once?",
        "The update after line {line} needs a lock, or a single writer.",
    ),
    seen_in="fla-org/flash-linear-attention@2cec2a333f06",
    matches=(
        """
        - while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        -     pass
          tl.store(sum_ptr, tl.load(sum_ptr) + part)
        - tl.atomic_xchg(lock_ptr, 0)
        """,
        """
        - if tl.program_id(1) == 0:
        -     tl.store(out_ptr, total)
        + tl.store(out_ptr, total)
        """,
    ),
    spares=(
        """
        while start < n:
            start += BLOCK
        """,
    ),
)
