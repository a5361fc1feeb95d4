"""What the grader and the GPU's process say to each other. Both are trusted, so these travel as pickles."""

from dataclasses import dataclass

import numpy as np

from triton_mutate.base.views import View
from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Call, Kernel, Trace
from triton_mutate.grader.verdict import Reason
from triton_mutate.seeds import Normal
from triton_mutate.seeds.harvested.folder import Leeway


@dataclass(frozen=True)
class Greeting:
    target: Target
    triton: str
    twins: tuple[int, ...]  # the other GPUs of the same model


@dataclass(frozen=True)
class Binary:
    metadata: str
    cubin: bytes
    signature: tuple[str, ...]


@dataclass(frozen=True)
class TimingPair:
    """A candidate and the seed on one case, each with a trace for each config."""

    inputs: tuple[tuple[View, Normal | np.ndarray], ...]
    candidate: list[Trace]
    seed: list[Trace]
    leeway: Leeway | None = None  # for a harvested op, whose seed's own error is all that is known
    slack: tuple[float, ...] = ()  # for any other: what its contract allows each output, as `slack_of` gives it


@dataclass(frozen=True)
class TimingJob:
    """Check and time some pairs. Each gets a reply of its own, up to the first that is `Faulted`."""

    pairs: list[TimingPair]
    binaries: dict[Kernel, Binary]


@dataclass(frozen=True)
class SanitizerJob:
    """Run one call under compute-sanitizer, and reply with the bytes of each buffer that is no input."""

    call: Call
    inputs: tuple[tuple[View, bytes], ...]
    kept: dict[int, np.ndarray]
    binaries: dict[Kernel, Binary]


@dataclass(frozen=True)
class Timed:
    candidate_us: float  # of each side's fastest trace
    seed_us: float
    candidate_traces_us: list[float]  # a rough figure for each of its traces, only to rank them
    seed_traces_us: list[float]


@dataclass(frozen=True)
class Faulted:
    reason: Reason | None  # None if the candidate is not to blame
    message: str
    trace: int | None = None
    fatal: bool = False  # the process has lost its CUDA context
