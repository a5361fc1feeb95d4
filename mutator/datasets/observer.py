"""The worker that runs exercises under the debugger, for `observations.py`."""

from dataclasses import replace
from multiprocessing.connection import Connection

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.base.workers import serve_parent
from triton_mutate.debugger.why import Why
from triton_mutate.grader.feedback.debugging import Debugging
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Extras, Grader
from triton_mutate.grader.settings import Device
from triton_mutate.grader.verdict import Outcome
from triton_mutate.mutator.datasets.observations import Observations, Traced


def observe(grader: Grader, exercise: Candidate, repair: str) -> Observations:
    extras = Extras(diagnose=True, debug=True, against=repair.encode(), shrink=False)
    result = grader.grade(exercise, timed=False, extras=extras)
    if result.verdict.verdict is Outcome.ERROR:
        raise InternalError(result.verdict.message)
    found, debugging = Observations(result.verdict), result.debugging or Debugging()
    if not (diagnosis := result.diagnosis) or not diagnosis.has_run:
        return found
    found = replace(found, pattern=diagnosis.pattern, advice=diagnosis.advice)
    if debugger := debugging.debugger:
        found = replace(
            found, trace=_trace(debugger.why()), parting=debugger.against(debugging.other) if debugging.other else None
        )
    return found


def _trace(why: Why) -> tuple[Traced, ...]:
    """Each program's lines in the order that they ran, which in a loop is not that of the source."""
    ran = [(line.step, line) for line in why.lines if line.step and line.values]
    tapes = list(dict.fromkeys(step.tape for step, _ in ran))
    return tuple(
        Traced(line.line, line.last_line, step.tape.ids, tuple(shown.text for shown in line.values))
        for step, line in sorted(ran, key=lambda pair: (tapes.index(pair[0].tape), pair[0].clock))
    )


def main(connection: Connection) -> None:
    settings, grader = replace(connection.recv(), device=Device.CPU), None
    while True:
        exercise, repair = connection.recv()
        try:
            grader = grader or Grader(settings)
            connection.send(observe(grader, exercise, repair))
        except (UsageError, InternalError) as error:
            connection.send(error)


if __name__ == "__main__":
    serve_parent(main)
