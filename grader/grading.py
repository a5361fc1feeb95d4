"""From a candidate's source to its verdict."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Self

from threadpoolctl import ThreadpoolController

from triton_mutate.grader import limits, recompiles
from triton_mutate.grader.candidate import Candidate
from triton_mutate.grader.deadline import Deadline
from triton_mutate.grader.examination import Examination
from triton_mutate.grader.gpu.device import Timer, choose_gpu
from triton_mutate.grader.gpu.measure import measure
from triton_mutate.grader.record.recording import Recording
from triton_mutate.grader.record.toolchain import Toolchain
from triton_mutate.grader.record.workers import Nursery
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.target import DEFAULT_TARGET
from triton_mutate.grader.verdict import Failure, Outcome, Reason, Speed, Stop, Task, UsageError, Verdict
from triton_mutate.seeds import Op

Progress = Callable[[float], None]  # takes the share of the work that is done


@dataclass(frozen=True)
class Result:
    """A verdict, with what generating exercises needs to know besides."""

    verdict: Verdict
    cases_passed: int = 0
    digest: str = ""  # the same for candidates whose traces were the same, as far as grading went
    target: str = ""


class Grader:
    """Grades one candidate after another, and keeps torch, Triton and the GPU warm between them."""

    def __init__(
        self,
        settings: Settings | None = None,
        nursery: Nursery | None = None,
        gpu: Timer | None = None,
        builders: int | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self._nursery = nursery or Nursery(sandboxed=not settings.trusted)
        self._toolchain = Toolchain(self._nursery, builders)
        self.gpu = gpu
        try:
            self.gpu = gpu or choose_gpu(settings)
        except BaseException:
            self.close()
            raise
        self.target = self.gpu.greeting.target if self.gpu else settings.target or DEFAULT_TARGET
        self._blas = ThreadpoolController()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._toolchain.close()
        self._nursery.close()
        if self.gpu:
            self.gpu.close()

    def grade(self, candidate: Candidate, progress: Progress = lambda done: None) -> Verdict:
        return self.examine(candidate, progress).verdict

    def examine(self, candidate: Candidate, progress: Progress = lambda done: None, timed: bool = True) -> Result:
        """Grade, and unless `timed` leave the GPU out of it."""
        if len(candidate.source) > limits.SOURCE_BYTES:
            raise UsageError(f"the source is larger than {limits.SOURCE_BYTES >> 20} MiB")
        try:
            self._revive()
            # The tiles are small, and BLAS's threads would only take the recorder's core.
            with self._blas.limit(limits=1):
                return self._examine(candidate, progress, self.gpu if timed else None)
        except UsageError:
            raise
        except Exception as error:
            logging.getLogger(__name__).debug("the grader failed", exc_info=True)
            message = f"the grader failed: {type(error).__name__}: {error}"
            return Result(Verdict(candidate.op.name, candidate.task, Outcome.ERROR, message))
        finally:
            self._toolchain.tidy()

    def record(self, source: bytes, op: Op, deadline: Deadline) -> "closing[Recording]":
        return closing(Recording(self._nursery, self._toolchain, source, op.spec, self.target, deadline))

    def _revive(self) -> None:
        if self._nursery.was_ready and not self._nursery.alive:
            self._toolchain.close()
            self._nursery.restart()
        self._nursery.wait_until_ready()

    def _examine(self, candidate: Candidate, progress: Progress, gpu: Timer | None) -> Result:
        op, task, deadline = candidate.op, candidate.task, Deadline(self.settings.timeout)
        correct, speed = False, None
        with self.record(candidate.source, op, deadline) as recording, ExitStack() as stack:
            examination = Examination(op.spec, recording, deadline, progress)
            try:
                if gpu or task is Task.RECOMPILE:
                    seed = stack.enter_context(self.record(op.source.encode(), op, deadline))
                examination.run(binaries=gpu is not None)
                correct = True
                if task is Task.RECOMPILE:
                    recompiles.compare(op.spec, recording, seed)
                if gpu:
                    speed = measure(gpu, op, recording, seed, deadline)
                verdict = _conclude(candidate, examination, speed)
            except Stop as stop:
                outcome = Outcome.FAIL if isinstance(stop, Failure) else Outcome.UNVERIFIED
                verdict = Verdict(op.name, task, outcome, stop.message, stop.reason, stop.line, stop.case, stop.config)
                correct = correct and stop.reason is Reason.RECOMPILES  # the GPU may have shown otherwise
                examination.digest.update(f"{stop.reason} {stop.case}".encode())
        return Result(
            replace(verdict, correct=correct),
            examination.cases_passed,
            examination.digest.hexdigest(),
            self.target.name,
        )


def _conclude(candidate: Candidate, examination: Examination, speed: Speed | None) -> Verdict:
    op, task = candidate.op, candidate.task
    right = f"right on all {examination.cases_passed} cases"
    if examination.configs > 1:
        right += f" under {examination.configs} configs"
    if speed is None:
        if task is Task.OPTIMIZE:
            return Verdict(
                op.name, task, Outcome.UNVERIFIED, f"{right}, but this task is about speed, which needs a GPU"
            )
        return Verdict(op.name, task, Outcome.PASS, f"{right}; speed was not measured")
    time = f"{speed.ratio:.2f}× the seed's time on the {speed.device}"
    if speed.ratio > task.speed_limit:
        worst = max(speed.shapes, key=lambda shape: shape.candidate_us / shape.seed_us)
        message = f"{right}, but takes {time}; the limit is {task.speed_limit}×"
        return Verdict(op.name, task, Outcome.FAIL, message, Reason.TOO_SLOW, case=worst.case, speed=speed)
    if task is Task.OPTIMIZE and examination.digest.hexdigest() == candidate.untouched:
        return Verdict(
            op.name, task, Outcome.FAIL, f"it is the exercise unchanged, and takes {time}", Reason.TOO_SLOW, speed=speed
        )
    return Verdict(op.name, task, Outcome.PASS, f"{right}, and takes {time}", speed=speed)
