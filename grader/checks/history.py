"""Checks that a result does not depend on the calls that came before it."""

import ast
import itertools
import re
from collections.abc import Sequence

import msgspec

from triton_mutate.capture.trace import Launch
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.search import variety
from triton_mutate.search.domain import Inputs
from triton_mutate.seeds import Case

_REMEMBERING = re.compile(r"cache|memo(?!ry)|setdefault|dict(ionary)?$", re.IGNORECASE)


def check_first_calls(whole: WholeCases, listed: Sequence[Case]) -> None:
    """A launcher whose first calls are unlike its later ones gets each case as its first."""
    recording = whole.recording

    def changes(case: Case) -> bool:
        calls = recording.traces(case)[0].calls
        if len(calls) > 2:
            return True
        calls = calls[any(buffer.kept is not None for buffer in calls[1].buffers) :]
        steps = ([step for step in call.steps if isinstance(step, Launch) and not step.trial] for call in calls)
        if any(launch.trial for launch in calls[0].launches):
            calls = tuple(msgspec.structs.replace(call, steps=tuple(next(steps))) for call in calls)
        return len({(recording.outline(call), *(launch.kernel for launch in call.launches)) for call in calls}) > 1

    if changes(listed[0]):
        for case in itertools.filterfalse(changes, [case for case in listed if case.key in whole.passed]):
            with recording.afresh() as fresh:
                whole.run(case, fresh)


def check_caches(whole: WholeCases, domain: Inputs, first: Case) -> None:
    """A launcher that seems to remember things starts afresh on cases that too coarse a key would confuse."""
    if any(map(_remembers, ast.walk(ast.parse(whole.recording.source)))):
        with whole.recording.afresh() as fresh:
            for case in fresh.ahead([case for case in variety.neighbours(domain, first) if domain.work(case) < 2**18]):
                whole.run(case, fresh)


def _remembers(node: ast.AST) -> bool:
    is_empty_dict = isinstance(node, ast.Dict) and not node.keys
    called = node.func if isinstance(node, ast.Call) else None
    names = (getattr(part, "attr", getattr(part, "id", "")) for part in (called, *getattr(node, "decorator_list", ())))
    return is_empty_dict or any(map(_REMEMBERING.search, names)) or isinstance(node, ast.Global | ast.Nonlocal)
