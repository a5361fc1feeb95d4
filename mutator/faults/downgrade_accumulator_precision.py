"""Accumulate in fp16 instead of fp32."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import Function
from triton_mutate.mutator.syntax.roles import MAXIMA, MINIMA, number, roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    half = f"{source.tl}.float16"
    for kernel in source.kernels:
        accumulators = set()
        for name, assignments in kernel.assignments.items():
            start = kernel.call(assignments[0][1], "tl.zeros", "tl.full")
            dtype = start and start.value("dtype", 1 if start.name == "tl.zeros" else 2)
            updates = roles(kernel).updates(name)
            is_selected = any(kernel.call(step.value, "tl.where", *MAXIMA, *MINIMA) for step in updates)  # not a sum
            if dtype and source.resolve(dtype) == "tl.float32" and updates and not is_selected:
                accumulators.add(name)
                # A variable keeps one type through a loop, so each update is narrowed too.
                yield [
                    source.replace(dtype, half),
                    *(edit for update in updates for edit in _narrow(kernel, update.value, half)),
                ]
        for call in kernel.calls("tl.sum", "tl.cumsum"):
            terms = call.value("input", 0)
            if terms and roles(kernel).is_data(terms) and source.of(terms) not in accumulators:
                yield _narrow(kernel, terms, half)


def _narrow(kernel: Function, value: cst.BaseExpression, half: str) -> list[Edit]:
    source = kernel.source
    if number(value) is not None:
        return []
    if cast := next((other for other in roles(kernel).casts if other.node is value), None):
        return [source.replace(cast.dtype, half)]
    if (dot := kernel.call(value, "tl.dot")) and (total := dot.argument("acc", 2)):
        start, end = source.span(value)
        added = Edit(start, start, f"{source.of(total.value)} + ")
        return [added, *source.remove_arguments(dot.node, [total]), Edit(end, end, f".to({half})")]
    return [source.replace(value, f"{source.operand(value)}.to({half})")]


FAULT = Fault(
    sites=sites,
    kind=Kind.LOW_PRECISION,
    predicts=(Reason.IMPRECISE,),
    symptom=(
        "Results that are nearly right, with an error that grows with the length of the sum. Large values overflow."
    ),
    cause=("fp16 keeps 11 bits. Each addition rounds to those, and a large running sum loses most of each small term."),
    fix="Keep running sums in `tl.float32`, and cast once, at the store.",
    exposed_by="a long reduction, with a tolerance near the output's rounding",
    hints=(
        "The answer is close. Which values get rounded, and how often?",
        "Follow the dtype of the running sum.",
        "The sum that starts on line {line} is kept in fp16.",
    ),
    seen_in="fla-org/flash-linear-attention@99db89bfe2c4",
    matches=(
        """
        - acc = tl.zeros((M, N), dtype=tl.float32)
        + acc = tl.zeros((M, N), dtype=tl.float16)
          for k in range(n):
        -     acc += tl.dot(a, b)
        +     acc += tl.dot(a, b).to(tl.float16)
        """,
        """
        - acc = tl.zeros((M, N), tl.float32)
        + acc = tl.zeros((M, N), tl.float16)
          for k in range(n):
        -     acc = tl.dot(a, b, acc)
        +     acc = acc + tl.dot(a, b).to(tl.float16)
        """,
        """
          x = tl.load(x_ptr + offs)
        - total = tl.sum(x * x)
        + total = tl.sum((x * x).to(tl.float16))
        """,
    ),
    spares=(
        "zero = tl.zeros((M, N), dtype=tl.float32)",
        """
        count = tl.zeros((N,), dtype=tl.int32)
        for k in range(n):
            count += 1
        """,
    ),
)
