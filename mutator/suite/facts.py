"""What never varied while the tests ran, such as a mask that was never false."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from triton_mutate.base.views import View
from triton_mutate.ir.module import Operation
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.harness.runs import real_path
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.search.cases import DENSE
from triton_mutate.simulator.frame import Frame, RunOptions
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Value

_MASKS = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}  # the position of the operand
_OF_A_LINE = (*_MASKS, "scf.for", "scf.if")
_PLACES = (Kind.MISSING_OFFSET, Kind.WRONG_DIMENSION, Kind.GRID_SIZE, Kind.WRONG_FORMULA)
_BEARS_ON: dict[str, Sequence[Kind]] = {
    "axis": (*_PLACES, Kind.RACE),
    "batch": (*_PLACES, Kind.STRIDE_ASSUMPTION),
    "scf.for": (Kind.MISSING_OFFSET, Kind.WRONG_BOUND, Kind.UNSTABLE_MATHS, Kind.WRONG_FORMULA),
    "tt.load": (Kind.PADDING_LEAK, Kind.WRONG_BOUND, Kind.INCOMPLETE_MASK),
    "layout": (Kind.STRIDE_ASSUMPTION, Kind.MISSING_CONTIGUOUS),
    "dtype": (Kind.LOW_PRECISION, Kind.NARROWING_CAST, Kind.TF32),
}
_MOST_SHOWN = 3


class Facts:
    """For each question about a place, the answers so far. "" is one that tells nothing."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, int, str], set[str]] = defaultdict(set)

    def about(self, file: str, site: ScannedMutant) -> tuple[str, ...]:
        """Those of its own lines, and those of its kernel that bear on its kind of fault."""
        kind, found = all_faults()[site.fault].kind, []
        for (path, line, question), answers in sorted(self._answers.items()):
            if path == file and line in site.scope and len(answers) == 1 and "" not in answers:
                if site.line <= line <= site.end[0] and question in _OF_A_LINE:
                    found.append(min(answers))
                elif kind in _BEARS_ON.get(question.partition(" ")[0], ()):
                    found.append(min(answers).replace("this ", f"on line {line}, the "))
        return tuple(dict.fromkeys(found))[:_MOST_SHOWN]

    def add(self, other: "Facts") -> None:
        for question, answers in other._answers.items():
            self._answers[question] |= answers

    def note(self, op: Operation, question: str, answer: object) -> None:
        if op.file and op.line:
            self._answers[real_path(op.file), op.line, question].add(str(answer or ""))

    def carry_out(self, launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        module = launch.executable.module
        for op in (op for op in module.ops if op.name == "tt.get_program_id"):
            axis = "xyz".index(op.keywords[0])
            self.note(op, f"axis {axis}", launch.grid[axis] == 1 and f"`tl.program_id({axis})` was always 0")
        views = [view for _, _, view in launch.views()]
        if views and (last := next((op for op in reversed(module.entry.blocks[-1].ops) if op.file), None)):
            for question, answer in _about_tensors(views).items():
                self.note(last, question, answer)
        launch.run(replace(options, observers=[_Conditions(self), *options.observers]))


def _about_tensors(views: Sequence[View]) -> dict[str, object]:
    rank = max(len(view.shape) for view in views)
    dtypes = {view.dtype for view in views if "float" in view.dtype}
    is_single = rank > 1 and all(view.shape[0] == 1 for view in views if len(view.shape) == rank)
    is_dense = all(view.strides == DENSE.strides(view.shape) for view in views)
    return {
        "batch": is_single and "the batch (the first size) was always 1",
        "layout": is_dense and "every tensor was contiguous",
        "dtype": len(dtypes) == 1 and f"every float tensor was {min(dtypes)}",
    }


class _Conditions(Observer):
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in ("scf.for", "scf.if") or len(op.operands) > _MASKS.get(op.name, len(op.operands))

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        answer: object
        if op.name == "scf.for":
            start, end, step = operands[:3]
            answer = (end - start <= step).all() and "this loop never ran twice"
        elif op.name == "scf.if":
            taken = operands[0]
            answer = (
                "this condition was always true" if taken.all() else not taken.any() and "this condition never held"
            )
        else:
            answer = operands[_MASKS[op.name]].all() and "this mask was never false"
        self._facts.note(op, op.name, answer)
