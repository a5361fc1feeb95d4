"""Tries inputs on the subjects of one test function or one script, in turns, and shrinks what it finds."""

import contextlib
import hashlib
import itertools
import os
import runpy
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from triton_mutate.live.reporting import Reproducers
from triton_mutate.mutator.check.bench import AllBut, Bench, Observed
from triton_mutate.mutator.check.failures import Comparisons
from triton_mutate.mutator.check.findings import Checked, Finding, Symptom, rank_of, relative
from triton_mutate.mutator.check.oracles import CallSubject
from triton_mutate.mutator.check.subjects import Fate, Subject, TestSubject, Trial, with_doubt
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.probes.calls import VariedCall
from triton_mutate.mutator.probes.overflow import find_overflows
from triton_mutate.mutator.probes.parameters import variants
from triton_mutate.mutator.probes.recording import Recorder
from triton_mutate.search.cases import Case
from triton_mutate.search.shrinking import bisecting, halving, shrink

_MOST_VARIANTS, _MOST_IDLE = 8, 4
_RUNS_TO_SHRINK = 10
_SCRIPT_SECONDS = 600


@dataclass
class Exploration:
    bench: Bench
    checked: Checked  # starts with what others have found
    folder: Path  # for reproducers
    seconds: float  # of CPU time
    tell: Callable[[Finding | None], None]  # None shows only that it is alive
    _turns: list[Iterator[None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._recorder = Recorder(self.bench.library, self.bench.log)
        self._deadline = time.process_time() + self.seconds
        self._has_launched = False
        self.bench.live.baseline = AllBut()

    @property
    def _has_time(self) -> bool:
        return time.process_time() < self._deadline

    def of_tests(self, runner: Runner, name: str, cases: Sequence[str]) -> None:
        comparisons = Comparisons()

        def begin() -> Iterator[None]:
            """A variant that launches nothing, as when it is skipped, gives way to the next at once."""
            for number, test in enumerate(itertools.islice(variants(runner, cases, cases), _MOST_VARIANTS)):
                if self._start(TestSubject(self.bench, runner, test, comparisons), name):
                    yield
                elif number >= _MOST_IDLE and not self._has_launched:
                    return

        self._turns.append(begin())
        self._take_turns(name)

    def of_script(self, script: Path) -> None:
        sys.argv, sys.path[:0] = [str(script)], [str(script.resolve().parent)]
        with self.bench.observing(limit=_SCRIPT_SECONDS) as seen, self._recorder.recording():
            try:
                runpy.run_path(os.path.abspath(script), run_name="__main__")
            except BaseException as error:
                if not isinstance(error, SystemExit) or error.code:
                    self.checked.left_out[str(script)] = f"{type(error).__name__}: {error}"
        self.checked.inputs += bool(seen.trail.last_store())
        self.bench.tuners.take_over()
        self._deadline = time.process_time() + self.seconds
        for symptom in seen.faults:
            self._keep(Finding(symptom, f"{script}, as it is", 0, str(script)))
        self._start_calls(0)
        self._take_turns(str(script))

    def _take_turns(self, name: str) -> None:
        """Whichever has had the least time goes next, so that dear inputs do not crowd out cheap ones."""
        spent: dict[Iterator[None], float] = defaultdict(float)
        while self._turns and self._has_time:
            turns, started = min(self._turns, key=spent.__getitem__), time.process_time()
            if next(turns, True):
                self._turns.remove(turns)
            spent[turns] += time.process_time() - started
        self.checked.cut_short += [name] * bool(self._turns)

    def _start_calls(self, first: int) -> None:
        def explore(subject: CallSubject) -> Iterator[None]:
            self._start(subject, None)
            yield

        self._turns += (explore(CallSubject(self.bench, VariedCall(call))) for call in self._recorder.calls[first:])

    def _start(self, subject: Subject, name: str | None) -> bool:
        """Find an input that runs, to vary from there. For a test, that also shows its calls."""
        known, failed = len(self._recorder.calls), list[tuple[Case, Trial]]()
        for case in subject.starts():
            with self._recorder.recording() if name else contextlib.nullcontext():
                trial = self._attempt(subject, case)
            if subject.is_misdrawn(trial):
                return False
            if trial.fate is Fate.RAN and trial.seen:
                break
            failed.append((case, trial))
            del self._recorder.calls[known:]
            if trial.fate is Fate.IDLE and len(failed) > 1:
                return False
        else:
            if name and trial.why and not self._has_launched:
                self.checked.left_out.setdefault(name, trial.why)
            for case, trial in failed:  # a test that fails at its own parameters says nothing by failing at others
                is_known = trial.fate is not Fate.LATE and failed[-1][1].fate is not Fate.LATE
                symptoms = [
                    with_doubt(s, s.reason == "test_failure") for s in trial.symptoms if s.is_fault or not is_known
                ]
                self._consider(subject, case, symptoms, ())
            return False
        self._has_launched = True
        self.checked.left_out.pop(name or "", None)
        usual = [symptom.key for symptom in trial.symptoms]
        for other, attempt in (*failed, (case, trial)):
            self._consider(subject, other, attempt.symptoms, ())
        self._turns.append(self._explore(subject, case, trial.seen, usual, {case, *(other for other, _ in failed)}))
        self._start_calls(known)
        return True

    def _attempt(self, subject: Subject, case: Case, only: str | None = None) -> Trial:
        self.tell(None)
        trial = subject.attempt(case, only)
        self.checked.inputs += trial.fate is Fate.RAN or bool(trial.symptoms)
        self.checked.refused += trial.fate is Fate.REFUSED and not trial.symptoms
        return trial

    def _explore(
        self, subject: Subject, base: Case, seen: Observed, usual: Sequence[object], tried: set[Case]
    ) -> Iterator[None]:
        too_large: list[tuple[int, int]] = []
        for number, case in enumerate(subject.inputs(base, seen)):
            if case not in tried and not any(case.sizes[index] >= size for index, size in too_large):
                tried.add(case)
                started = time.process_time()
                trial = self._attempt(subject, case)
                if time.process_time() - started > self.bench.seconds / 3:
                    too_large += [(index, size) for index, size in enumerate(case.sizes) if size > base.sizes[index]]
                self._consider(subject, case, trial.symptoms, usual)
                yield
            if number == len(base.sizes) and not seen.trail.kernels <= self.checked.overflows.keys():
                self._find_overflows(subject, base, seen)

    def _find_overflows(self, subject: Subject, base: Case, seen: Observed) -> None:
        def passes(case: Case) -> bool:
            return self._attempt(subject, case, only="").fate is Fate.RAN

        found = find_overflows(subject.domain, base, passes, subject.describe, seen.sighting.tiles, self.bench.log)
        own = {kernel: overflow for kernel, overflow in found.items() if kernel in seen.trail.kernels}
        self.checked.overflows = own | self.checked.overflows

    def _consider(self, subject: Subject, case: Case, symptoms: Sequence[Symptom], usual: Sequence[object]) -> None:
        """What follows a fault that this input brought about may be its consequence, so only the first counts."""
        new = [symptom for symptom in symptoms if symptom.key not in usual]
        for symptom in new[:1] if usual or case.options else new:
            known = self.checked.by_key.get(symptom.key)
            if not known or subject.strangeness(case) + rank_of(symptom) < known.rank:
                self._write(subject, *self._shrunk(subject, case, symptom))

    def _shrunk(self, subject: Subject, case: Case, symptom: Symptom) -> tuple[Case, Symptom]:
        """First towards the test's own input, and then towards a small one. It never gets stranger."""
        best, runs = (case, symptom), 0
        deadline = time.process_time() + max(self.seconds / 8, 1)

        def holds(other: Case) -> bool:
            nonlocal best, runs
            if not subject.domain.contains(other) or subject.strangeness(other) > subject.strangeness(best[0]):
                return False
            if (runs := runs + 1) > _RUNS_TO_SHRINK or time.process_time() > deadline:
                return False
            again = (
                found for found in self._attempt(subject, other, symptom.reason).symptoms if found.key == symptom.key
            )
            if found := next(again, None):
                best = other, replace(found, doubt=max(symptom.doubt, found.doubt))
            return bool(found)

        any(map(holds, subject.simpler(case)))
        for index, size in enumerate(subject.starts()[-2:][0].sizes):
            if subject.strangeness(other := best[0].resized(index, size)) < subject.strangeness(best[0]):
                holds(other)
        for steps in (bisecting, halving):
            shrink(best[0], holds, steps)
        self._deadline += max(self.seconds / 8, 1) - max(deadline - time.process_time(), 0)
        return best

    def _write(self, subject: Subject, case: Case, symptom: Symptom) -> None:
        given, live = subject.describe(case), self.bench.live
        digest = hashlib.sha256(ascii((symptom.key, given)).encode()).hexdigest()[:8]
        folder = self.folder / f"{Path(symptom.place.file).stem}-{symptom.place.line}-{symptom.reason}-{digest}"
        folder.mkdir(parents=True, exist_ok=True)
        with (
            contextlib.suppress(FileExistsError),
            (folder / "repro.py").open("x", encoding="utf-8", errors="replace") as file,
        ):
            file.write(subject.script(case, symptom, str(folder)))  # one that is there may have been edited
        launch = None
        if symptom.is_fault:
            live.baseline, live.reproducers = AllBut(symptom), Reproducers(folder, live.compiler)
            subject.attempt(case, only="")
            launch = next((fault.reproducer for fault in live.account.faults.values() if fault.reproducer), None)
            live.baseline, live.reproducers = AllBut(), None
        repro = relative(str(folder / "repro.py"))
        self._keep(Finding(symptom, given, subject.strangeness(case), repro, launch and relative(launch)))

    def _keep(self, finding: Finding) -> None:
        self.checked.add(finding)
        self.tell(finding)
