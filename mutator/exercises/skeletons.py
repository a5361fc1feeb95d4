"""Exercises that hand over a launcher and the kernels' signatures, for the learner to write the rest."""

import ast
import itertools
import re
from collections.abc import Sequence

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.candidate import Candidate, header
from triton_mutate.grader.formats.manifest import Difficulty, Entry, Evidence
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.proof import decided, new_entry
from triton_mutate.mutator.syntax.text import split_lines
from triton_mutate.seeds import Op, Tensor

_STATEMENTS = (8, 16)  # a kernel of more than these is of medium difficulty, or hard
_EMPTY = """import torch
import triton
import triton.language as tl


@triton.jit
def kernel():
    pass  # Write the kernel here.


def {launcher}({parameters}):
    raise NotImplementedError("allocate the result, launch the kernel, and return the result")
"""
_PLAN = "Make its offsets and a mask, load, compute, and store."


def _kernels(source: str) -> list[ast.FunctionDef]:
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return [node for node in functions if any("jit" in ast.unparse(one) for one in node.decorator_list)]


def skeleton_of(source: str) -> str:
    """Each kernel keeps its signature, and the docstring or the comment that it opens with."""
    lines = split_lines(source)
    for kernel in reversed(_kernels(source)):
        first = kernel.body[ast.get_docstring(kernel) is not None and len(kernel.body) > 1]
        kept = lines[first.lineno - 1].encode()[: first.col_offset].decode()
        lines[first.lineno - 1 : kernel.end_lineno] = [f"{kept}pass  # Write the kernel here.\n"]
    return "".join(lines)


def _from_scratch(op: Op) -> str:
    """For an op with no seed, only the launcher's signature is known."""
    arguments = op.spec.cases(16)[0].arguments.items()
    kinds = {name: "torch.Tensor" if isinstance(value, Tensor) else type(value).__name__ for name, value in arguments}
    return _EMPTY.format(launcher=op.spec.launcher, parameters=", ".join(map(": ".join, kinds.items())))


def make_skeletons(pool: Graders, ops: Sequence[Op]) -> list[Entry]:
    sources = [header(op, Task.WRITE) + (skeleton_of(op.source) or _from_scratch(op)) for op in ops]
    results = pool.grade_all(
        [Candidate(source.encode(), op, Task.WRITE) for op, source in zip(ops, sources, strict=True)]
    )
    entries = []
    for op, source, result in zip(ops, sources, map(decided, results), strict=True):
        if not (reason := (verdict := result.verdict).reason):
            raise UsageError(f"{op.name} gives no kernel to write: with its kernels empty, it is {verdict.verdict}")
        size = sum(isinstance(node, ast.stmt) for kernel in _kernels(op.source) for node in ast.walk(kernel))
        entry = new_entry(
            op,
            source,
            result,
            task=Task.WRITE,
            difficulty=list(Difficulty)[sum(size > most for most in _STATEMENTS)] if op.source else Difficulty.HARD,
            changes=(),
            evidence=Evidence(reason, verdict.message, verdict.line, verdict.case, verdict.config),
            solution=op.source and header(op, Task.WRITE) + op.source,
        )
        entries.append(entry)
    return entries


def writing_hints(solution: str) -> list[str]:
    """From the plan of any kernel to the steps of the original, if there is one."""
    if not solution:
        return [
            f"Decide which part of the result is one program's. {_PLAN}",
            "Pass the sizes and strides to the kernel, and compute in fp32 whatever the inputs' dtype is.",
        ]
    bodies = [node for kernel in _kernels(solution) for node in kernel.body]
    calls = dict.fromkeys(re.findall(r"\btl\.\w+(?=\()", "\n".join(map(ast.unparse, bodies))))
    nodes = itertools.chain.from_iterable(map(ast.walk, bodies))
    stored = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    names = dict.fromkeys(node.id for node in sorted(stored, key=lambda node: (node.lineno, node.col_offset)))
    return [
        f"The launcher's grid says which part is one program's. {_PLAN}",
        f"The original uses {', '.join(f'`{call}`' for call in calls)}.",
        f"The original works these out, in this order: {', '.join(f'`{name}`' for name in names)}.",
    ]
