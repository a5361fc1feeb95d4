"""The outcomes of grading, and the exceptions that carry them out of each stage."""

import enum
import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from triton_mutate.base.errors import LocatedError
from triton_mutate.capture.trace import Configs

if TYPE_CHECKING:  # the commands import this file before NumPy
    from triton_mutate.simulator.faults import Finding


class Task(enum.StrEnum):
    DEBUG = "debug"
    OPTIMIZE = "optimize"
    RECOMPILE = "recompile"
    PORT = "port"
    WRITE = "write"

    @property
    def needs_gpu(self) -> bool:
        return self in (Task.OPTIMIZE, Task.PORT)

    @property
    def speed_limit(self) -> float:
        """The largest ratio of the candidate's time to the seed's that passes."""
        return math.inf if self is Task.WRITE else 1.05 if self.needs_gpu else 1.25


class Outcome(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNVERIFIED = "unverified"
    ERROR = "error"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "unverified": 3, "error": 4}[self]


class Reason(enum.StrEnum):
    WRONG_VALUES = "wrong_values"
    IMPRECISE = "imprecise"
    OUT_OF_BOUNDS = "out_of_bounds"
    RACE = "race"
    UNINITIALIZED = "uninitialized"
    INPUT_MODIFIED = "input_modified"
    COMPILE_ERROR = "compile_error"
    RUNTIME_ERROR = "runtime_error"
    NOT_TRITON = "not_triton"
    TIMEOUT = "timeout"
    DEADLOCK = "deadlock"
    TOO_SLOW = "too_slow"
    RECOMPILES = "recompiles"


class Stop(LocatedError):
    """Ends grading. The stages that it passes through fill in where it happened."""

    reason: Reason | None = None

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message, line)
        self.case: str | None = None
        self.configs: Configs = ()
        self.origin: tuple[Any, Any] = (None, None)  # that case and its trace
        self.while_tuning = False  # it shows only in a call where the autotuner runs the kernel more than once


class Failure(Stop):
    """The candidate is at fault."""

    def __init__(self, reason: Reason, message: str, line: int | None = None, finding: "Finding | None" = None) -> None:
        super().__init__(message, line)
        self.reason, self.finding = reason, finding
        self.is_finite = True  # no wrong value is NaN or infinite
        self.draw: tuple[Any, Any, int] | None = None  # of a case that ran whole: the call, the problem and the seed


class Undecided(Stop):
    """Nothing wrong was found, but this machine cannot tell."""


class NeedsGpu(Undecided):
    """The simulator lacks something that a kernel uses, which a GPU could run instead."""


@dataclass(frozen=True)
class ShapeTiming:
    case: str
    candidate_us: float
    seed_us: float


@dataclass(frozen=True)
class Speed:
    ratio: float  # candidate time / seed time, as a geometric mean over the shapes
    device: str
    triton: str
    shapes: tuple[ShapeTiming, ...]


class Hazard(enum.StrEnum):
    """A reason for being slow."""

    UNCOALESCED = "uncoalesced"
    NOT_VECTORISED = "not_vectorised"
    SPILLS = "spills"
    TOO_FEW_PROGRAMS = "too_few_programs"
    TOO_MANY_PROGRAMS = "too_many_programs"
    TOO_MANY_WARPS = "too_many_warps"
    SMALL_TILE = "small_tile"
    LOW_OCCUPANCY = "low_occupancy"
    NO_PIPELINING = "no_pipelining"
    NO_TENSOR_CORES = "no_tensor_cores"
    CONTENDED_ATOMICS = "contended_atomics"
    FENCES = "fences"
    SECOND_PASS = "second_pass"
    NEEDLESS_FILL = "needless_fill"
    COPY = "copy"
    EXTRA_LAUNCH = "extra_launch"


@dataclass(frozen=True)
class Slowdown:
    hazard: Hazard
    line: int | None
    cost: float  # the share of the time that would go with it
    message: str


@dataclass(frozen=True)
class Estimate:
    """What a model of the card expects a measurement to give. Nothing has run on a GPU."""

    ratio: float  # as in `Speed`
    low: float  # the measurement lies between these nine times in ten
    high: float
    bottleneck: str  # the limit that decides most of its time
    target: str
    device: str
    calibrated: bool
    roofline: float  # its time / the least that the card's data sheet allows
    reasons: tuple[Slowdown, ...]  # that cost it more than they cost the seed, the worst first
    shapes: tuple[ShapeTiming, ...]


@dataclass(frozen=True)
class Verdict:
    op: str
    task: Task | None
    verdict: Outcome
    message: str
    reason: Reason | None = None
    line: int | None = None
    case: str | None = None  # the arguments that showed the fault
    config: str | None = None  # and the autotune config
    speed: Speed | None = None
    correct: bool = False  # it is right on every case, whatever its speed
    untouched: bool = False  # it is the exercise as it was handed out
    note: str | None = None  # set if the op has changed since the exercise was made
    nan_origin: str | None = None  # where a NaN or an infinity in the output was made
    estimate: Estimate | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
