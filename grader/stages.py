"""The order of the checks on one candidate, and the verdict that follows from them."""

from collections.abc import Callable
from dataclasses import replace

from triton_mutate.capture.trace import describe_configs
from triton_mutate.grader.checks import recompiles
from triton_mutate.grader.checks.correctness import CorrectnessCheck
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.workloads import Workloads
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.measure import measure
from triton_mutate.grader.gpu.sanitized import SanitizedReplay
from triton_mutate.grader.gpu.seed import Seed
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure, NeedsGpu, Outcome, Reason, Speed, Stop, Task, Undecided, Verdict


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
    ) -> None:
        self._candidate, self._recording, self._seed, self._gpu = candidate, recording, seed, gpu
        self._deadline, self._progress, self._workloads = deadline, progress, workloads
        self._how = ""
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
        return self._conclude(speed), None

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
        cases = self._workloads.cases if self._workloads else self._candidate.op.spec.timing
        return measure(self._gpu, cases, self._recording, self._seed(), self._deadline, self._progress)

    def _conclude(self, speed: Speed | None) -> Verdict:
        task, correctness = self._candidate.task, self.correctness
        right = (
            f"right on all {correctness.cases_passed} cases"
            + f" under {correctness.configs} configs" * (correctness.configs > 1)
            + self._how
        )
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
