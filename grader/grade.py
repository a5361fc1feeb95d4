"""From a candidate's source to its verdict."""

import errno
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from triton_mutate.base import debug_log, limits
from triton_mutate.base.errors import UsageError
from triton_mutate.capture.target import DEFAULT_TARGET
from triton_mutate.grader.checks.answers import Answers
from triton_mutate.grader.checks.oracle import Oracle
from triton_mutate.grader.checks.untouched import has_same_code, has_same_launches
from triton_mutate.grader.estimate.certain import with_stored_timing
from triton_mutate.grader.estimate.work import Shapes
from triton_mutate.grader.feedback.debugging import Debugging, nan_origin, open_debugger
from triton_mutate.grader.feedback.diagnosis import Diagnosis, diagnose
from triton_mutate.grader.feedback.explanation import Compiled, explain
from triton_mutate.grader.feedback.reruns import Reruns
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.workloads import Workloads
from triton_mutate.grader.gpu.device import Timer, choose_gpu
from triton_mutate.grader.gpu.seed import SeedMemory
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.fixed_launches import LaunchRecording, SharedRecorder
from triton_mutate.grader.sandbox.machine import MachineTrouble, require_address_space
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.sandbox.toolchain import Toolchain
from triton_mutate.grader.sandbox.workers import ForkServer
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.stages import Stages
from triton_mutate.grader.verdict import Outcome, Reason, Stop, Task, Verdict
from triton_mutate.ir.marks import NOT_ON_A_GPU, Marking
from triton_mutate.seeds import Op
from triton_mutate.seeds.harvested.cases import LaunchSpec

Progress = Callable[[float], None]  # takes the share of the work that is done
_OPS_WITH_ANSWERS = 16  # harvested ones, whose answers are kept
_MUTANT_SECONDS = 10


@dataclass(frozen=True)
class Result:
    """A verdict, with what generating exercises needs to know besides."""

    verdict: Verdict
    cases_passed: int = 0
    digest: str = ""  # the same for candidates whose traces were the same, as far as grading went
    target: str = ""
    diagnosis: Diagnosis | None = None
    compiled: tuple[Compiled, ...] = ()
    unexplained: str | None = None  # why `compiled` lacks a side
    skipped: dict[str, int] | None = None  # if workloads were given, how many were left out, by why
    otherwise: Verdict | None = (
        None  # if it fails for a `breakpoint()` or a bare `print`: how it does with those allowed
    )
    debugging: Debugging | None = None
    profiles: Shapes | None = None  # what its estimate rests on

    def to_json(self, explain: bool = False) -> dict[str, Any]:
        row = self.verdict.to_json() | ({} if self.skipped is None else {"skipped": self.skipped})
        compiled = [
            {key: value for key, value in vars(kernel).items() if key != "listings"} for kernel in self.compiled
        ]
        return row | ({"explain": compiled, "unexplained": self.unexplained} if explain else {})


@dataclass(frozen=True)
class UnprovenMutant(Candidate):
    """One of our own faults in a harvested op. Only a failure means anything, so it is graded just as far as that."""

    reach: frozenset[int] = frozenset()  # lines of the seed. A launch that compiles none of them is not changed


@dataclass(frozen=True)
class Extras:
    """What to work out besides the verdict."""

    diagnose: bool = False
    explain: bool = False
    workloads: Workloads | None = None  # to time on, in place of the op's own shapes
    debug: bool = False
    against: bytes | None = None  # another source, to debug on the same input
    shrink: bool = True  # or diagnose and debug the verdict's own case


class Grader:
    """Grades one candidate after another, and keeps torch, Triton and the GPU warm between them."""

    def __init__(
        self,
        settings: Settings | None = None,
        fork_server: ForkServer | None = None,
        gpu: Timer | None = None,
        builders: int | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self._fork_server = fork_server or ForkServer(sandboxed=not settings.trusted)
        self._toolchain = Toolchain(self._fork_server, builders)
        self.gpu = gpu
        try:
            self.gpu = gpu or choose_gpu(settings)
        except BaseException:
            self.close()
            raise
        self.target = self.gpu.greeting.target if self.gpu else settings.target or DEFAULT_TARGET
        self._blas = ThreadpoolController()
        self._seeds: dict[Op, SeedMemory] = defaultdict(SeedMemory)
        self._oracles = lru_cache(_OPS_WITH_ANSWERS)(lambda op: (SeedMemory(), dict[int, Answers]()))
        self._shared = SharedRecorder(self._fork_server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._shared.close()
        self._toolchain.close()
        self._fork_server.close()
        if self.gpu:
            self.gpu.close()

    def grade(
        self,
        candidate: Candidate,
        progress: Progress = lambda done: None,
        timed: bool = True,
        extras: Extras | None = None,
    ) -> Result:
        """Grade, and unless `timed` leave speed out of it."""
        if len(candidate.source) > limits.SOURCE_BYTES:
            raise UsageError(f"the source is larger than {limits.SOURCE_BYTES >> 20} MiB")
        try:
            self._revive()
            # The tiles are small, and BLAS's threads would only take the recorder's core.
            with self._blas.limit(limits=1):
                if isinstance(candidate, UnprovenMutant):
                    return self._grade_mutant(candidate)
                return self._grade(candidate, progress, timed, extras or Extras())
        except UsageError:
            raise
        except Exception as error:
            where = debug_log.keep(error, self._fork_server.process.printed)
            message = f"the grader failed: {_what_went_wrong(error)}; {where}"
            return Result(Verdict(candidate.op.name, candidate.task, Outcome.ERROR, message))
        finally:
            self.tidy()

    def tidy(self) -> None:
        """Between pieces of work: abandon what is unfinished, and bound what is kept."""
        self._toolchain.tidy()

    def record(self, source: bytes, op: Op, deadline: Deadline) -> Recording:
        kind = LaunchRecording if op.harvested else Recording
        return kind(self._fork_server, self._toolchain, source, op.spec, self.target, deadline)

    @contextmanager
    def recording_of_harvested(self, source: bytes, op: Op, seconds: float) -> Iterator[LaunchRecording]:
        """In a sandbox that is shared with all else that is made from the op's own kernel.py, and with nothing else."""
        self._revive()
        self._shared.begin(op)
        with LaunchRecording(
            self._fork_server, self._toolchain, source, op.spec, self.target, Deadline(seconds)
        ) as recording:
            recording.shared = self._shared
            yield recording

    def _with_oracle(self, candidate: Candidate, waiting: Deadline, stack: ExitStack) -> Candidate:
        """A harvested op is judged by its own kernel, which is compiled only if an answer is not known yet."""
        op = candidate.op
        if not isinstance(op.spec, LaunchSpec):
            return candidate
        traces, answers = self._oracles(op)

        @cache
        def recording() -> LaunchRecording:
            original = stack.enter_context(self.recording_of_harvested(op.source.encode(), op, self.settings.timeout))
            stack.enter_context(traces.applied_to(original))
            return original

        def original() -> LaunchRecording:
            recording().deadline.extend(self.settings.timeout - recording().deadline.remaining)
            return recording()

        oracle = Oracle(
            op.spec, original, waiting, answers, candidate.reach if isinstance(candidate, UnprovenMutant) else None
        )
        return replace(candidate, op=replace(op, spec=replace(op.spec, oracle=oracle)))

    def _grade_mutant(self, mutant: UnprovenMutant) -> Result:
        """All the answers are worked out first, since no exercise may come from an op whose own kernel fails."""
        seconds = min(self.settings.timeout, _MUTANT_SECONDS)
        with ExitStack() as stack:
            judged = self._with_oracle(mutant, Deadline(seconds), stack)
            spec = judged.op.spec
            assert isinstance(spec, LaunchSpec)
            for case in spec.launches:
                spec.oracle.usual(case)
        with self.recording_of_harvested(mutant.source, mutant.op, seconds) as recording:
            no_seed: Any = None
            stages = Stages(judged, recording, no_seed, None, recording.deadline, lambda done: None, None)
            verdict, _ = stages.run()
        return Result(verdict, stages.correctness.cases_passed, stages.correctness.digest.hexdigest(), self.target.name)

    def _revive(self) -> None:
        if self._fork_server.was_ready and not self._fork_server.alive:
            self._shared.close()
            self._toolchain.close()
            self._fork_server.restart()
        self._fork_server.wait_until_ready()

    def _grade(self, candidate: Candidate, progress: Progress, timed: bool, extras: Extras) -> Result:
        gpu, settings = (self.gpu, self.settings) if timed else (None, None)
        op, deadline = candidate.op, Deadline(self.settings.timeout)
        with ExitStack() as stack:
            recording = stack.enter_context(self.record(candidate.source, op, deadline))
            seed = cache(
                lambda: stack.enter_context(self._seeds[op].applied_to(self.record(op.source.encode(), op, deadline)))
            )
            candidate = self._with_oracle(candidate, deadline, stack)
            stages = Stages(candidate, recording, seed, gpu, deadline, progress, extras.workloads, settings)
            verdict, failure = stages.run()
            if verdict.reason in (Reason.COMPILE_ERROR, Reason.RUNTIME_ERROR):
                self._fork_server.require_room()
            verdict = _beside_its_exercise(
                verdict, candidate, recording, lambda source: self.record(source, op, deadline)
            )
            if timed and not extras.workloads:
                verdict = with_stored_timing(verdict, candidate)
            correctness = stages.correctness
            result = Result(verdict, correctness.cases_passed, correctness.digest.hexdigest(), self.target.name)
            result = replace(result, profiles=stages.profiles)
            if extras.workloads:
                result = replace(result, skipped=extras.workloads.skipped)
            if (extras.diagnose or extras.debug) and verdict.message in NOT_ON_A_GPU.values():
                recording = stack.enter_context(recording.afresh(Marking.REQUESTED))
                otherwise, failure = Stages(candidate, recording, seed, None, deadline, progress, None).run()
                result = replace(result, otherwise=otherwise)
            result = self._looked_into(
                result, Reruns(candidate.op.spec, recording, deadline, failure), op, extras, stack
            )
            if extras.explain:
                deadline.extend(self.settings.timeout)
                result = _explained(result, op, recording, seed().recording)
        return result

    def _looked_into(self, result: Result, reruns: Reruns, op: Op, extras: Extras, stack: ExitStack) -> Result:
        reruns.deadline.extend(self.settings.timeout - reruns.deadline.remaining)
        if not extras.shrink:
            reruns.smallest = reruns.original
        if origin := nan_origin(reruns):
            side = "otherwise" if result.otherwise else "verdict"
            result = replace(result, **{side: replace(getattr(result, side), nan_origin=origin)})
        if extras.diagnose:
            result = replace(result, diagnosis=diagnose(reruns, shows_prints=bool(result.otherwise)))
        if extras.debug:
            other = extras.against and stack.enter_context(self.record(extras.against, op, reruns.deadline))
            result = replace(result, debugging=open_debugger(reruns, other or None))
        return result


def _what_went_wrong(error: Exception) -> str:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        try:
            require_address_space(sys.maxsize)
        except MachineTrouble as trouble:
            error = trouble
    return str(error) if isinstance(error, MachineTrouble) else f"{type(error).__name__}: {error}"


def _beside_its_exercise(
    verdict: Verdict, candidate: Candidate, recording: Recording, record: Callable[[bytes], Recording]
) -> Verdict:
    """Add what follows from the exercise that was handed out. Noise in the timing never lets a slow one pass."""
    verdict = replace(verdict, note=candidate.note)
    is_for_speed = candidate.task is Task.OPTIMIZE
    looks_like_progress = verdict.correct and (is_for_speed or verdict.reason is Reason.RECOMPILES)
    if not (has_same_code(candidate) or (looks_like_progress and has_same_launches(candidate, recording, record))):
        return verdict
    if is_for_speed and verdict.verdict is Outcome.PASS:
        verdict = replace(verdict, verdict=Outcome.FAIL, reason=Reason.TOO_SLOW)
    said = "it is the exercise unchanged: " * looks_like_progress
    return replace(verdict, untouched=True, message=said + verdict.message)


def _explained(result: Result, op: Op, candidate: Recording, seed: Recording) -> Result:
    if result.verdict.reason is Reason.TIMEOUT:
        return replace(result, unexplained="nothing was compiled, since the candidate does not finish")
    for side, recording in (("candidate", candidate), ("seed", seed)):
        if side == "seed" and not op.source:
            return replace(result, unexplained=result.unexplained or "the op has no kernel.py to set beside it")
        try:
            result = replace(result, compiled=(*result.compiled, *explain(side, op.spec, recording)))
        except Stop as stop:
            result = replace(result, unexplained=result.unexplained or f"the {side} was not compiled: {stop.message}")
    return result
