"""Share the work among far fewer programs than the GPU has multiprocessors."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import Function
from triton_mutate.mutator.syntax.source import LaunchSite, Source
from triton_mutate.mutator.syntax.text import Edit, split_lines

_PROGRAMS = 64


def sites(source: Source) -> Sites:
    for launch in source.launches:
        sizes = launch.grid_sizes
        if len(sizes) != 1 or not launch.kernel:
            continue
        if cap := launch.host.call(sizes[0], "min"):
            yield from (
                source.replace(side.value, "16") for side in cap.node.args if isinstance(side.value, cst.Integer)
            )
        elif isinstance(rows := sizes[0], cst.Name) and len(source.launches_of(launch.kernel)) == 1:
            yield from _loop_over_rows(source, launch, launch.kernel, rows)


def _loop_over_rows(source: Source, launch: LaunchSite, kernel: Function, rows: cst.Name) -> Sites:
    """For a kernel that starts with `row = tl.program_id(0)`."""
    first, *rest = kernel.node.body.body
    start = first.body[0] if isinstance(first, cst.SimpleStatementLine) else None
    if not (rest and isinstance(start, cst.Assign) and kernel.call(start.value, "tl.program_id")):
        return
    names = {*kernel.parameters, *kernel.assignments}
    if kernel.find(cst.Return) or rows.value in names or not kernel.parameters.keys().isdisjoint(kernel.assignments):
        return
    indent, newline = source.indentation(first), source.module.default_newline
    trips = f"{source.of(start.value)}, {rows.value}, {source.tl}.num_programs(axis=0)"
    begin, end = source.span(rest[0])[0], source.span(rest[-1])[1]
    body = "".join(indent * bool(line.strip()) + line for line in split_lines(source.code[begin:end]))
    loop = f"{indent}for {source.of(start.targets[0].target)} in range({trips}):{newline}"
    last = [*kernel.parameters.values()][-1]
    yield [
        source.append(last.annotation or last.name, f", {rows.value}"),
        Edit(source.lines_span(first)[0], end, loop + body),
        source.replace(rows, f"min({rows.value}, {_PROGRAMS})"),
        source.add_arguments(launch.call.node, [f"{rows.value}={rows.value}"]),
    ]


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.TOO_FEW_PROGRAMS,),
    symptom="Right results, with most of the GPU idle.",
    cause=(
        "A program runs on one multiprocessor, of which an H100 has 132, and each needs several programs to hide "
        "the time that loads take."
    ),
    fix="Launch a program for each piece of work, or at least a few for each multiprocessor.",
    exposed_by="a benchmark",
    hints=(
        "How much of the GPU is at work?",
        "Compare the grid with the number of multiprocessors.",
        "The kernel near line {line} is launched with too few programs.",
    ),
    matches=(
        """
          @triton.jit
          def kernel(x_ptr, n):
              tl.store(x_ptr + tl.program_id(0), n)
          def launch(x, n):
        -     kernel[(min(n, 512),)](x, n)
        +     kernel[(min(n, 16),)](x, n)
        """,
        """
          @triton.jit
        - def kernel(x_ptr):
        -     row = tl.program_id(0)
        -     tl.store(x_ptr + row, 0)
        + def kernel(x_ptr, m):
        +     for row in range(tl.program_id(0), m, tl.num_programs(axis=0)):
        +         tl.store(x_ptr + row, 0)
          def launch(x, m):
        -     kernel[(m,)](x)
        +     kernel[(min(m, 64),)](x, m=m)
        """,
    ),
    spares=("kernel[(m, n)](x)",),
)
