"""An answer's reasoning: from the symptom, along the values that the debugger saw, to the lines that must change.

Nothing here comes from a fault's sheet. What is said of a kind of fault need not hold for one kernel.
"""

import re
from collections.abc import Iterator, Sequence

from triton_mutate.debugger.comparing import Parting
from triton_mutate.grader.feedback.advice import Advice, Cause
from triton_mutate.grader.formats.manifest import Evidence
from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.datasets.edits import Difference
from triton_mutate.mutator.datasets.observations import Observations, Traced

_MOST_LINES, _MOST_VALUES = 4, 2
_READINGS = {
    Reason.OUT_OF_BOUNDS: "Either that address is wrong, or the lane should not be active.",
    Reason.UNINITIALIZED: "Either no store reaches it, or one is masked off or goes elsewhere.",
    Reason.RACE: "Either they should not share that address, or something must order them.",
    Reason.IMPRECISE: "That is near the right result, but further off than rounding explains.",
    Reason.INPUT_MODIFIED: "The launcher must leave its arguments as they are.",
    Reason.RECOMPILES: "Something that changes from call to call is part of what is compiled or tuned.",
    Reason.TOO_SLOW: "The results need no change, only the way that they are reached.",
}
_EXPERIMENTS = {
    Cause.TUNING: "It is right when the kernel runs once, so one run leaves something behind for the next.",
    Cause.LARGE_OFFSETS: "It is right when the rows of `{}` lie closer. Here their offsets pass 2^31.",
    Cause.STRIDES: "It is right on contiguous inputs of this shape, but here {}, so the layout is what matters.",
    Cause.PRECISION: "{}.",
    Cause.EDGES: "It is right with {}, where the sizes fill whole tiles.",
}


def reasoning(symptom: Evidence, seen: Observations, mends: Sequence[Difference], with_parting: bool) -> list[str]:
    """Paragraphs. `mends` are those of the right repair, which say what part of the trace matters."""
    where = f"On line {symptom.line}, " if symptom.line else ""
    sentences = [_sentence(where + symptom.message), _READINGS.get(symptom.reason, "")]
    if seen.verdict.reason is None:  # a speed exercise, or one that this release no longer fails
        return [" ".join(filter(None, sentences))]
    if (seen.verdict.case, seen.verdict.message) != (symptom.case, symptom.message):
        sentences.append(f"Take the case {seen.verdict.case}, where {seen.verdict.message}." * bool(seen.verdict.case))
    is_on_memory = seen.verdict.reason in (Reason.OUT_OF_BOUNDS, Reason.RACE)  # the values after that mean nothing
    if seen.pattern and not is_on_memory:
        sentences += map(_pattern, seen.pattern.split("; "))
    if seen.advice and seen.advice.cause in _EXPERIMENTS and not _blames_right_code(seen.advice, mends):
        sentences.append(_EXPERIMENTS[seen.advice.cause].format(seen.advice.evidence))
    is_stray = is_on_memory and seen.parting and isinstance(seen.parting.theirs.value, float)
    parting = _parting(seen.parting) if seen.parting and with_parting and not is_stray else ""
    origin = seen.verdict.nan_origin and _sentence(seen.verdict.nan_origin)
    lines = () if seen.verdict.reason is Reason.RUNTIME_ERROR else seen.trace  # which need not be of the lane at fault
    paragraphs = " ".join(filter(None, sentences)), "\n".join(_trace(lines, mends)), origin, parting
    return list(filter(None, paragraphs))


def conclusion(changes: Sequence[Difference]) -> str:
    if len(changes) == 1:
        return f"So {changes[0].words}:"
    return "\n".join(["So these have to change:", *(f"- {change.words}" for change in changes)])


def _blames_right_code(advice: Advice, mends: Sequence[Difference]) -> bool:
    """A contract may itself ask for a rounding to fp16."""
    return not {*map(int, re.findall(r"[Ll]ine (\d+)", advice.evidence))} <= {mend.line for mend in mends}


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."


def _pattern(text: str) -> str:
    """The grader's "every row" allows for a few that are right, so that is put the other way round."""
    if not text.startswith(("only", "every")):
        return _sentence(text)
    places = re.sub(r"every (.+?) but the first", r"never in the first \1", text.replace("only the", "only in the"))
    return f"The errors are {places}."


def _trace(lines: Sequence[Traced], mends: Sequence[Difference]) -> Iterator[str]:
    """The lines that are mended, those just after them, and the last of each program."""
    if not (lines := [one for one in lines if not one.values[-1].startswith("(result)")]):
        return
    mended = [at for at, one in enumerate(lines) if any(one.line <= mend.line <= one.last_line for mend in mends)]
    ends = [at for at, one in enumerate(lines) if at + 1 == len(lines) or lines[at + 1].program != one.program]
    start = mended[0] if mended else 0
    others = [start - 1, start + 1] if mended else reversed(range(len(lines)))
    chosen = list(dict.fromkeys(at for at in (*ends[-2:], *mended, *others) if 0 <= at < len(lines)))[:_MOST_LINES]
    programs = dict.fromkeys(lines[at].program for at in sorted(chosen))
    yield "Following it back" + (f", in program {_program(*programs)}:" if len(programs) == 1 else ":")
    for one in (lines[at] for at in sorted(chosen)):
        who = f" of program {_program(one.program)}" * (len(programs) > 1)
        values = re.sub(r"(\w+)'+", r"the copy of \1", "; ".join(one.values[-_MOST_VALUES:]))
        yield f"- line {one.line}{who}: {'the condition is ' * (values in ('True', 'False'))}{values}"


def _program(ids: tuple[int, ...]) -> str:
    return str(ids[0]) if not any(ids[1:]) else str(ids if ids[2:] and ids[2] else ids[:2])


def _parting(parting: Parting) -> str:
    if not parting.mine.line or not (found := re.fullmatch(r"(.*), and there (.*?)(; [\d,]+ of .*)?", parting.message)):
        return ""
    if "'" in parting.message:  # the debugger's name for a copy, which means nothing here
        return ""
    who = f" in program {_program(parting.program)}," if parting.program else ""
    return f"At line {parting.mine.line},{who} {found[1]}, where it should be {found[2]}."
