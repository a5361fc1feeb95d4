"""What a fault is: a pass that finds its sites, and all that a learner is told about it."""

import enum
import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from triton_mutate.grader.formats.manifest import Sheet
from triton_mutate.grader.verdict import Hazard, Reason, Task
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit

Site = Edit | Sequence[Edit]
Sites = Iterable[Site]

# How a wrong address shows depends on where it lands.
MISPLACED = (Reason.OUT_OF_BOUNDS, Reason.WRONG_VALUES, Reason.UNINITIALIZED, Reason.RACE)
MISCOMPUTED = (Reason.WRONG_VALUES, Reason.IMPRECISE)


class Kind(enum.StrEnum):
    """The kinds of bug found in public fixes to Triton kernels."""

    INT32_OVERFLOW = "int32 overflow"
    WRONG_FORMULA = "wrong formula"
    RECOMPILES = "recompiles"
    MISSING_MASK = "missing mask"
    WRONG_DIMENSION = "wrong dimension"
    LAUNCH_CONFIG = "launch config"
    PADDING_LEAK = "padding leak"
    MISSING_OFFSET = "missing offset term"
    LOW_PRECISION = "low-precision intermediate"
    UNSTABLE_MATHS = "unstable maths"
    GRID_SIZE = "grid or buffer size"
    WRONG_BOUND = "wrong bound"
    RACE = "race"
    INCOMPLETE_MASK = "incomplete mask"
    STRIDE_ASSUMPTION = "stride assumption"
    RETUNES = "retunes"
    MISSING_CONTIGUOUS = "missing contiguous"
    WRONG_AXIS = "wrong axis"
    BLOCK_SIZE = "block size"
    UNWRITTEN_OUTPUT = "unwritten output"
    RESOURCE_LIMIT = "resource limit"
    FILL_VALUE = "fill value"
    NARROWING_CAST = "narrowing cast"
    TF32 = "tf32 by default"
    AUTOTUNE_SIDE_EFFECT = "autotune side effect"
    INPUT_OVERWRITTEN = "input overwritten"
    NEEDLESS_TRAFFIC = "needless traffic"
    FALSE_PROMISE = "false promise"
    ACCESS_PATTERN = "access pattern"
    CONTENTION = "contention"


@dataclass(frozen=True, kw_only=True)
class Fault:
    """Each module in `faults` names one `FAULT`. The module's name is the fault's, and its docstring the summary."""

    sites: Callable[[Source], Sites]
    kind: Kind
    predicts: tuple[Reason, ...]  # a mutant becomes an exercise only if it fails for one of these
    symptom: str
    cause: str
    fix: str
    exposed_by: str  # the kind of input that shows it
    hints: tuple[str, str, str]  # from vague to exact; `{line}` is the line of the change
    seen_in: str | None = None  # a public bug of this kind, as owner/repository@commit or owner/repository#number
    matches: tuple[str, ...]  # examples, as diffs; see `examples.py`
    spares: tuple[str, ...]  # code in which it finds no site
    makes_exercises: bool = True  # or it is for a user's code, and makes one only when it is asked for by name
    needs_two_gpus: bool = False
    hazards: tuple[Hazard, ...] = ()  # for a speed fault: the reasons that an estimate may rightly give first

    @property
    def name(self) -> str:
        return self.sites.__module__.rpartition(".")[2]

    @property
    def summary(self) -> str:
        return (importlib.import_module(self.sites.__module__).__doc__ or "").partition("\n")[0]

    @property
    def sheet(self) -> Sheet:
        return Sheet(**{name: getattr(self, name) for name in Sheet.__struct_fields__})

    @property
    def changes_results(self) -> bool:
        return self.task is Task.DEBUG and Reason.COMPILE_ERROR not in self.predicts and not self.needs_two_gpus

    @property
    def task(self) -> Task:
        return {Reason.TOO_SLOW: Task.OPTIMIZE, Reason.RECOMPILES: Task.RECOMPILE}.get(self.predicts[0], Task.DEBUG)
