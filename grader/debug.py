"""From a candidate's source to a debugger on it."""

from dataclasses import replace

from triton_mutate.grader.feedback.debugging import Debugging
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Extras, Grader, Progress, Result


def debug_candidate(
    grader: Grader, candidate: Candidate, against: bytes | None = None, progress: Progress = lambda done: None
) -> Result:
    """Its `debugging` is None only if the grader failed. Two sources are run on a case that one of them fails."""
    result = grader.grade(candidate, progress, timed=False, extras=Extras(debug=True, against=against))
    if against is not None and (result.otherwise or result.verdict).correct:
        extras = Extras(debug=True, against=candidate.source)
        theirs = grader.grade(candidate.answered(against), progress, timed=False, extras=extras).debugging
        if theirs and theirs.other:
            result = replace(result, debugging=Debugging(theirs.other, theirs.debugger))
    if result.debugging and (debugger := result.debugging.debugger):
        verdict = result.verdict
        headline = " ".join(filter(None, [verdict.verdict.upper(), verdict.reason]))
        said = debugger.about["failure"] if debugger.about["failure"] and not result.otherwise else verdict.message
        debugger.about |= {"verdict": verdict.verdict, "reason": verdict.reason, "message": verdict.message}
        debugger.about |= {"op": verdict.op, "config": (result.otherwise or verdict).config}
        debugger.headline = f"{headline}: {said}"
    return result
