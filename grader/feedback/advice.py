"""What to look at next. Advice rests on an experiment or on a fact of the kernel; otherwise there is none."""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triton_mutate.grader.feedback.reruns import Attempt, Reruns
from triton_mutate.grader.verdict import Failure, Reason, Stop
from triton_mutate.ir.dtypes import is_narrow
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Module, Operation
from triton_mutate.search.cases import DENSE, PADDED, Coordinate, Layout, Tensor
from triton_mutate.seeds import Case
from triton_mutate.simulator.faults import Race

_MOST_ELEMENTS = 2**20  # of a case that is tried for the sake of advice
_LEAST_TILE = 8
_ON_MEMORY_OR_VALUES = (Reason.WRONG_VALUES, Reason.IMPRECISE, Reason.OUT_OF_BOUNDS, Reason.RACE, Reason.UNINITIALIZED)


class Cause(enum.StrEnum):
    TUNING = "tuning"
    LARGE_OFFSETS = "large offsets"
    STRIDES = "strides"
    PRECISION = "precision"
    EDGES = "edges"
    LOST_UPDATE = "lost update"
    SAME_ADDRESS = "same address"


_TEXTS = {
    Cause.TUNING: "The autotuner runs the kernel many times on the same tensors: see what one run leaves behind.",
    Cause.LARGE_OFFSETS: "It is right when the rows of `{}` lie closer. Here offsets pass 2^31, too much for int32.",
    Cause.STRIDES: "It is right on contiguous inputs of this shape, but here {}. Do the addresses follow the strides?",
    Cause.PRECISION: "{}. Follow the dtype of each value from the load to the store.",
    Cause.EDGES: "It is right when the sizes fill whole tiles, as with {}. Look at the last, partly filled tile.",
    Cause.LOST_UPDATE: "One program reads what another writes. To share an element, they need an atomic or a lock.",
    Cause.SAME_ADDRESS: "Two programs store to one element. See how each makes its address, and the output's shape.",
}


@dataclass(frozen=True)
class Advice:
    cause: Cause
    evidence: str = ""
    explains_a_race: bool = False

    @property
    def text(self) -> str:
        return "The race is only a symptom. " * self.explains_a_race + _TEXTS[self.cause].format(self.evidence)


def advise(reruns: Reruns) -> Advice | None:
    failure = reruns.failure
    if failure and failure.while_tuning:
        return Advice(Cause.TUNING)
    if not failure or failure.reason not in _ON_MEMORY_OR_VALUES or not reruns.original:
        return None
    return next(_Experiments(reruns, reruns.original, failure).advice(), None)


class _Experiments:
    """Each changes one thing about the failing case. That says something only if the case fails on any values."""

    def __init__(self, reruns: Reruns, attempt: Attempt, failure: Failure) -> None:
        self._reruns, self._case, self._failure = reruns, attempt.case, failure
        self._modules = [reruns.recording.executable(launch).module for launch in attempt.call.launches]

    def advice(self) -> Iterator[Advice]:
        yield from self._layouts()
        if isinstance(race := self._failure.finding, Race):
            yield from _of_race(race)
            return
        if self._failure.reason in (Reason.IMPRECISE, Reason.WRONG_VALUES):
            yield from self._precision()
        yield from self._edges()

    def _attempts(self, case: Case, draws: Sequence[int]) -> Iterator[Attempt | None]:
        """None if the contract lacks the case, or it cannot be tried."""
        domain = self._reruns.spec.domain
        is_allowed = case is self._case or (case.numel <= _MOST_ELEMENTS and (not domain or domain.contains(case)))
        for draw in draws:
            try:
                yield self._reruns.attempt(case, draw) if is_allowed else None
            except Stop:
                yield None

    def _cures(self, case: Case) -> bool:
        passes = all(attempt and not attempt.failure for attempt in self._attempts(case, (0, 1)))
        return passes and all(attempt and attempt.failure for attempt in self._attempts(self._case, (1, 2)))

    def _fails_alike(self, case: Case) -> bool:
        """Values may be only a little off where fewer lanes are."""
        (attempt,) = self._attempts(case, (1,))
        reasons = {self._failure.reason, attempt.failure.reason if attempt and attempt.failure else None}
        return len(reasons) == 1 or reasons == {Reason.WRONG_VALUES, Reason.IMPRECISE}

    def _layouts(self) -> Iterator[Advice]:
        case = self._case
        unusual = [name for name, value in case.settings.items() if isinstance(value, Layout) and value != DENSE]
        if not unusual or not self._cures(dense := case.changed(dict.fromkeys(unusual, DENSE))):
            return
        changed = {name: given for name, given in case.tensors.items() if given.strides != dense.tensors[name].strides}
        far = [name for name, tensor in changed.items() if tensor.span >= 2**31]
        if far and self._cures(case.changed(dict.fromkeys(unusual, PADDED))):
            yield Advice(Cause.LARGE_OFFSETS, far[0])
        elif changed:
            strides = (f"`{name}` has strides {tensor.strides}" for name, tensor in changed.items())
            yield Advice(Cause.STRIDES, " and ".join(strides), isinstance(self._failure.finding, Race))

    def _precision(self) -> Iterator[Advice]:
        dtype = self._case.settings.get("dtype")
        if dtype in ("float16", "bfloat16") and self._cures(self._case.changed({"dtype": "float32"})):
            yield Advice(Cause.PRECISION, f"It is right on such inputs in float32, and wrong in {dtype}")
        elif self._failure.reason is Reason.IMPRECISE:
            # All of them, since a contract may ask for one.
            losses = sorted({(op.line, what) for module in self._modules for op, what in _losses(module)})[:4]
            if said := " and ".join(f"line {line} {what}" for line, what in losses):
                yield Advice(Cause.PRECISION, f"L{said[1:]}, which has fewer digits than float32")

    def _edges(self) -> Iterator[Advice]:
        """Sizes become distinct and several tiles long, so that no other kind of fault hides by chance."""
        if (tile := max((module.longest_side for module in self._modules), default=0)) < _LEAST_TILE:
            return
        ragged = {index: size for index, size in enumerate(self._case.sizes) if size % tile}
        filled = {index: 2 * 2 ** math.ceil(math.log2(max(size, tile))) for index, size in ragged.items()}
        changes: list[dict[Coordinate, int]] = [{index: size} for index, size in reversed(filled.items())]
        if len(filled) > 1:
            changes.append({index: size << shift for shift, (index, size) in enumerate(filled.items())})
        for change in changes:
            whole, short = (self._case.changed({at: size - less for at, size in change.items()}) for less in (0, 3))
            if self._cures(whole) and self._fails_alike(short):
                yield Advice(Cause.EDGES, _first_change(self._case, whole))


def _first_change(before: Case, after: Case) -> str:
    def sizes(case: Case) -> Iterator[str]:
        for name, value in case.arguments.items():
            yield f"`{name}` of shape {list(value.shape)}" if isinstance(value, Tensor) else f"{name}={value}"

    return next((new for old, new in zip(sizes(before), sizes(after), strict=True) if old != new), str(after))


def _of_race(race: Race) -> Iterator[Advice]:
    """Within one program, or with locks, the message itself says what is missing."""
    if race.first.lane.program != race.second.lane.program and not race.synchronizes:
        yield Advice(Cause.LOST_UPDATE if Use.READ in (race.first.use, race.second.use) else Cause.SAME_ADDRESS)


def _losses(module: Module) -> Iterator[tuple[Operation, str]]:
    """Sums in a narrow float, values that go through one and back, and products in tf32."""
    narrowed = {op.results[0]: op for op in module.ops if op.name == "arith.truncf"}
    for op in (op for op in module.ops if op.line and op.types):
        dtype = op.types[-1].dtype
        if op.name in ("tt.reduce", "tt.scan", "tt.dot", "tt.atomic_rmw") and is_narrow(dtype):
            yield op, f"adds up in {dtype}"
        elif op.name == "tt.dot" and op.types[0].element == "f32" and op.attributes.get("inputPrecision") == "tf32":
            yield op, "multiplies in tf32"
        elif op.name in ("arith.extf", "arith.addf") and (
            cast := next(filter(None, map(narrowed.get, op.operands)), None)
        ):
            yield cast, f"rounds to {cast.types[-1].dtype}"
