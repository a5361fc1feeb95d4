"""What a grader remembers of a seed from one verdict to the next. Its time is not among that: it is measured anew."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from triton_mutate.capture.trace import Trace
from triton_mutate.grader.estimate.work import Shapes
from triton_mutate.grader.sandbox.protocol import Depth, Invoke
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure
from triton_mutate.seeds import Case

Choices = tuple[int, ...]
_REMEMBERED_CASES = 64


@dataclass
class SeedMemory:
    traces: dict[Invoke, list[Trace]] = field(default_factory=dict)
    winners: dict[str, tuple[Choices, bool]] = field(default_factory=dict)  # by case, with whether it won twice running
    profiles: dict[tuple[str, ...], Shapes] = field(default_factory=dict)  # on the latest cases that were estimated

    @contextmanager
    def applied_to(self, recording: Recording) -> Iterator["Seed"]:
        with recording:
            recording.recall(self.traces)
            yield Seed(recording, self)
            self.traces = dict(islice(recording.recorded.items(), _REMEMBERED_CASES))


@dataclass(frozen=True)
class Seed:
    """The seed's part in one verdict."""

    recording: Recording
    memory: SeedMemory

    def start_builds(self, case: Case) -> None:
        with _not_the_candidates_fault():
            self.recording.start_builds(self.recording.traces(case), Depth.BINARY)

    def contenders(self, case: Case) -> list[Trace]:
        """A trace for each config that fits. Once two tunings in a row have agreed, only that of their winner."""
        winner, is_settled = self.memory.winners.get(str(case), ((), False))
        with _not_the_candidates_fault():
            traces = self.recording.fitting_traces(case, Depth.BINARY)
            if not is_settled:
                return traces
            return [trace for trace in traces if trace.choices == winner] or self.recording.traces(case, winner)

    def note_winner(self, case: Case, winner: Choices) -> None:
        winners, key = self.memory.winners, str(case)
        if key in winners or len(winners) < _REMEMBERED_CASES:
            winners[key] = winner, key in winners and winners[key][0] == winner


@contextmanager
def _not_the_candidates_fault() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise RuntimeError(f"the seed does not run on this GPU: {failure.message}") from None
