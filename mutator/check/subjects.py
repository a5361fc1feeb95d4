"""What is varied: one case of a test, or one call. Each proposes inputs, and says what goes wrong on one."""

import abc
import enum
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from triton_mutate.mutator.check.bench import Bench, Observed, launch_error
from triton_mutate.mutator.check.failures import Comparisons, doubt_about
from triton_mutate.mutator.check.findings import Place, Symptom
from triton_mutate.mutator.check.reproducers import script_for_test
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.harness.runs import Ending, real_path
from triton_mutate.mutator.probes.assumptions import meets
from triton_mutate.mutator.probes.calls import OTHER_CONFIGS
from triton_mutate.mutator.probes.execution import TooSlow
from triton_mutate.mutator.probes.parameters import VariedTest
from triton_mutate.mutator.probes.watching import SMALL_WORK
from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred

_WHOLE_TILES = 128


class Fate(enum.Enum):
    RAN = enum.auto()
    IDLE = enum.auto()  # it launched nothing in the files that are checked
    REFUSED = enum.auto()
    LATE = enum.auto()


@dataclass
class Trial:
    fate: Fate
    symptoms: list[Symptom] = field(default_factory=list)
    seen: Observed | None = None
    why: str = ""  # it was refused


class Subject(abc.ABC):
    domain: Inferred

    @abc.abstractmethod
    def attempt(self, case: Case, only: str | None = None) -> Trial:
        """With `only`, spare the runs that look for other reasons than that. "" spares them all."""

    @abc.abstractmethod
    def inputs(self, base: Case, seen: Observed) -> Iterator[Case]:
        """Others to try, after one that has run."""

    @abc.abstractmethod
    def strangeness(self, case: Case) -> float: ...

    @abc.abstractmethod
    def describe(self, case: Case) -> str: ...

    @abc.abstractmethod
    def script(self, case: Case, symptom: Symptom, folder: str) -> str:
        """A reproducer, for that folder."""

    def is_misdrawn(self, trial: Trial) -> bool:
        """Whether the faults on its first input are owed to how that was made."""
        return False

    def simpler(self, case: Case) -> Iterator[Case]:
        """With fewer of its options."""
        return (case.changed({name: None}) for name, value in case.options if value)

    def starts(self) -> list[Case]:
        """From the one that shows most to the one that surely runs."""
        small = self.domain.reduced(self.domain.anchor, SMALL_WORK)
        return list(dict.fromkeys([self.domain.uneven(small), small, self.domain.anchor]))


def innermost_place(error: BaseException | None, bench: Bench) -> Place | None:
    frames = traceback.extract_tb(error.__traceback__) if error else []
    own = [frame for frame in frames if real_path(frame.filename) in bench.library.files]
    return Place(own[-1].name, real_path(own[-1].filename), own[-1].lineno or 0) if own else None


class TestSubject(Subject):
    def __init__(self, bench: Bench, runner: Runner, test: VariedTest, comparisons: Comparisons) -> None:
        self.domain, self.test = test.domain, test
        self._bench, self._runner, self._comparisons = bench, runner, comparisons

    def attempt(self, case: Case, only: str | None = None) -> Trial:
        bench, runner, parameters = self._bench, self._runner, self.test.parameters(case)
        if not meets(bench.assumptions, parameters):
            return Trial(Fate.REFUSED, why="an assumption excludes it")
        self._comparisons.last = []
        with bench.observing(case.settings.get("config") or 0) as seen:
            run = runner.run(self.test.test, parameters=parameters)
        if seen.is_late or isinstance(runner.error, TooSlow):
            runner.tear_down()
            return Trial(Fate.LATE, seen.faults, why=f"it takes more than {bench.seconds:g} seconds")
        symptoms = [*seen.faults, *launch_error(runner.error, innermost_place(runner.error, bench))]
        place = seen.trail.last_store()
        if run.ending is Ending.PASSED:
            return Trial(Fate.RAN if place else Fate.IDLE, symptoms, seen)
        if run.ending is Ending.SKIPPED:
            return Trial(Fate.IDLE)
        doubt, stored_nan = None, bool(seen.trail.first(lambda touch: touch.stores_nan))
        if run.ending is Ending.FAILED:
            doubt = doubt_about(runner.error, bench.library, self._comparisons.last, stored_nan)
        is_own = self.test.is_given(case) and not case.settings.get("config")
        if doubt == 0 and seen.faults:  # so a GPU is likely to show it too
            symptoms = [with_doubt(replace(s, message=f"{s.message}. The test fails too"), -0.5) for s in symptoms]
        if place and doubt is not None and not symptoms and not is_own:
            said = " ".join(run.summary.partition("\n +")[0].split())[:300]
            symptoms.append(Symptom("test_failure", place, f"the test fails at these parameters: {said}", doubt))
        return Trial(Fate.REFUSED, symptoms, seen, run.summary)

    def inputs(self, base: Case, seen: Observed) -> Iterator[Case]:
        neighbours = list(self.domain.neighbours(base, seen.sighting.tiles, SMALL_WORK))
        first, count = self.starts()[:2], len(base.sizes)
        yield from (*first, *neighbours[:count])
        even = first[-1]  # so that a fault at a tile's edge does not hide a wrong result
        for index in [index for index, size in enumerate(self.domain.sizes) if size.is_free][-1:]:
            even = self.domain.reduced(even.resized(index, _WHOLE_TILES), SMALL_WORK, keep=index)
        for config in OTHER_CONFIGS if seen.is_tuned else ():
            yield from (case.changed({"config": config}) for case in (base, even) if self.domain.contains(case))
        yield from neighbours[count:]
        if self.domain.work(self.domain.anchor) <= 64 * SMALL_WORK:
            yield self.domain.anchor

    def strangeness(self, case: Case) -> float:
        return self.domain.strangeness(case) + bool(case.settings.get("config")) / 4

    def describe(self, case: Case) -> str:
        return self.test.describe(case)

    def script(self, case: Case, symptom: Symptom, folder: str) -> str:
        own, config = self.test.given, case.settings.get("config")
        changed = {name: value for name, value in self.test.parameters(case).items() if repr(value) != repr(own[name])}
        return script_for_test(symptom, self._runner, self.test.test, changed, config)


def with_doubt(symptom: Symptom, more: float) -> Symptom:
    return replace(symptom, doubt=symptom.doubt + more)
