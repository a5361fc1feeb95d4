"""The order of the checks on one candidate, and the verdict that follows from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from triton_mutate.base import debug_log
from triton_mutate.capture.trace import describe_configs
from triton_mutate.grader.card import card_for
from triton_mutate.grader.checks import recompiles
from triton_mutate.grader.checks.correctness import CorrectnessCheck
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.estimate.calls import profile_cases
from triton_mutate.grader.estimate.certain import does_what_the_seed_does
from triton_mutate.grader.estimate.ratio import compare
from triton_mutate.grader.estimate.work import Shapes
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.workloads import Workloads
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.measure import measure
from triton_mutate.grader.gpu.sanitized import SanitizedReplay
from triton_mutate.grader.gpu.seed import Seed
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import (
    Estimate,
    Failure,
    NeedsGpu,
    Outcome,
    Reason,
    Speed,
    Stop,
    Task,
    Undecided,
    Verdict,
)
from triton_mutate.seeds import Case

_SECONDS_PER_SHAPE = 0.5


class Stages:
    def __init__(
        self,
        candidate: Candidate,
        recording: Recording,
        seed: Callable[[], Seed],
        gpu: Timer | None,
        deadline: Deadline,
        progress: Callable[[float], None],
        workloads: Workloads | None,
        settings: Settings | None = None,
    ) -> None:
        """With no `settings`, speed is neither settled nor estimated."""
        self._candidate, self._recording, self._seed, self._gpu = candidate, recording, seed, gpu
        self._deadline, self._progress, self._workloads = deadline, progress, workloads
        self._settings, self._how = settings, ""
        self.profiles: Shapes | None = None  # the candidate's, if its speed was estimated
        recording.gluon_only = candidate.task is Task.PORT
        self.correctness = CorrectnessCheck(candidate.op.spec, recording, Simulation(recording, deadline), progress)

    def run(self) -> tuple[Verdict, Failure | None]:
        """The verdict, and the failure behind it if that was found before the timing."""
        op, task = self._candidate.op, self._candidate.task
        try:
            self._check_correctness()
            if not op.source and (task not in (Task.DEBUG, Task.WRITE) or self._workloads):
                raise Undecided(f"it is right, but {op.name} has no kernel.py to judge its speed or recompiles against")
            if task is Task.RECOMPILE:
                recompiles.compare(op.spec, self._recording, self._seed().recording)
            speed = self._check_speed()
        except Stop as stop:
            self.correctness.digest.update(f"{stop.reason} {stop.case}".encode())
            outcome = Outcome.FAIL if isinstance(stop, Failure) else Outcome.UNVERIFIED
            config = describe_configs(stop.configs)
            verdict = Verdict(op.name, task, outcome, stop.message, stop.reason, stop.line, stop.case, config)
            failure = stop if isinstance(stop, Failure) else None
            return replace(verdict, correct=stop.reason is Reason.RECOMPILES), failure
        return self._with_no_gpu(self._conclude(speed)), None

    def _check_correctness(self) -> None:
        depth = Depth.BINARY if self._gpu else Depth.RESOURCES
        try:
            self.correctness.run(depth)
        except NeedsGpu as gap:
            if not self._gpu:
                raise
            replay = SanitizedReplay(self._gpu, self._recording, self._deadline)
            self.correctness = CorrectnessCheck(self._candidate.op.spec, self._recording, replay, self._progress)
            self._how = f" on the GPU with compute-sanitizer, since {gap.message}"
            try:
                self.correctness.run(depth)
            except Undecided as undecided:
                undecided.message, undecided.line = f"{gap.message}, and {undecided.message}", gap.line
                raise

    def _check_speed(self) -> Speed | None:
        if not self._gpu or not self._candidate.op.source:
            return None
        op, cases = self._candidate.op, self._timing_cases
        return measure(self._gpu, op, cases, self._recording, self._seed(), self._deadline, self._progress)

    @property
    def _timing_cases(self) -> Sequence[Case]:
        return self._workloads.cases if self._workloads else self._candidate.op.spec.timing

    def _with_no_gpu(self, verdict: Verdict) -> Verdict:
        """Add what can be said of a right candidate's speed without timing it. Nothing here can make it fail."""
        if not self._settings or not self._candidate.op.source:
            return verdict
        is_open, cases = verdict.verdict is Outcome.UNVERIFIED, self._timing_cases
        asked = self._settings.estimate
        is_wanted = (is_open and not self._workloads) if asked is None else asked
        if not (is_open or is_wanted):
            return verdict
        self._deadline.extend(self._settings.timeout - self._deadline.remaining + _SECONDS_PER_SHAPE * len(cases))
        try:
            if is_open and does_what_the_seed_does(self._recording, self._seed().recording, cases):
                message = f"{self._right}, and as fast as the seed, since it gives the GPU the same work"
                verdict, is_wanted = replace(verdict, verdict=Outcome.PASS, message=message), bool(asked)
            return replace(verdict, estimate=self._estimate(self._settings)) if is_wanted else verdict
        except Stop as stop:
            return replace(verdict, message=f"{verdict.message}; there is no estimate, since {stop.message}")
        except (ArithmeticError, LookupError, ValueError) as error:
            why = f"there is no estimate, since the model failed; {debug_log.keep(error)}"
            return replace(verdict, message=f"{verdict.message}; {why}")

    def _estimate(self, settings: Settings) -> Estimate:
        cases, target, seed = self._timing_cases, self._recording.target, self._seed()
        if target.amd or not cases:
            raise Undecided("the model knows only NVIDIA's GPUs" if cases else "the op has no timing shapes")
        card, names = card_for(target, settings.card), tuple(map(str, cases))
        self.profiles = profile_cases(self._recording, cases, self._deadline)
        if names not in seed.memory.profiles:
            seed.memory.profiles = {names: profile_cases(seed.recording, cases, self._deadline)}
        return compare(names, self.profiles, seed.memory.profiles[names], card)

    @property
    def _right(self) -> str:
        cases, configs = self.correctness.cases_passed, self.correctness.configs
        return f"right on all {cases} cases" + f" under {configs} configs" * (configs > 1) + self._how

    def _conclude(self, speed: Speed | None) -> Verdict:
        task, right = self._candidate.task, self._right
        op = self._candidate.op
        untimed = "speed was not measured" if op.source else "speed is not judged, as the op has no kernel.py to time"
        verdict = Verdict(op.name, task, Outcome.PASS, f"{right}; {untimed}", speed=speed, correct=True)
        if speed is None:
            is_open = task.needs_gpu or self._workloads
            return (
                replace(verdict, verdict=Outcome.UNVERIFIED, message=f"{right}, but judging its speed needs a GPU")
                if is_open
                else verdict
            )
        time = f"{speed.ratio:.2f}× the seed's time on the {speed.device}"
        slow = replace(verdict, verdict=Outcome.FAIL, reason=Reason.TOO_SLOW)
        if speed.ratio > task.speed_limit:
            worst = max(speed.shapes, key=lambda shape: shape.candidate_us / shape.seed_us)
            return replace(
                slow, message=f"{right}, but takes {time}; the limit is {task.speed_limit}×", case=worst.case
            )
        return replace(verdict, message=f"{right}, and takes {time}")
