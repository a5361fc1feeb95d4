"""`mutate debug`."""

import contextlib
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.errors import CannotSimulate, InternalError, UsageError
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import write_atomically
from triton_mutate.base.text import printable
from triton_mutate.capture.target import Target
from triton_mutate.cli import options, terminal
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.sandbox.workers import ForkServer
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Outcome

if TYPE_CHECKING:
    from triton_mutate.debugger.session import Debugger
    from triton_mutate.debugger.tape import Step

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class _Questions:
    line: int | None
    program: str | None
    trip: int | None
    launch: int | None
    show: tuple[str, ...]
    why: str | None
    against: Path | None
    html: Path | None
    pdb: bool
    as_json: bool

    def check(self) -> None:
        if self.pdb and self.as_json:
            raise UsageError("--pdb and --json do not go together")
        if self.line is None and (self.trip is not None or self.show):
            raise UsageError("--trip and --show go with --line")
        if self.html:
            from triton_mutate.debugger.page import is_page

            check_output(self.html, "a debugger's page", is_page)


@dataclass(frozen=True)
class _Opened:
    debugger: "Debugger"
    other: "Debugger | None"
    file: Path
    is_repair: bool


@click.command()
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="FIX.py | --script FILE [-- ARGS]")
@click.option("--script", type=_EXISTING, help="Run this program, which is not sandboxed, in place of a repair.")
@click.option("--line", type=click.IntRange(1), metavar="N", help="Show the variables after this line.")
@click.option("--program", metavar="P", help="In this program: 3, or 1,2 on a grid of two axes.")
@click.option("--trip", type=int, metavar="T", help="On this trip through the line, from 0; -1 is the last.")
@click.option("--launch", type=int, metavar="N", help="In this launch, from 0; -1 is the last.")
@click.option("--show", multiple=True, metavar="NAME", help="Only this variable, or a part such as 'x[0:4, 30:40]'.")
@click.option("--why", metavar="INDEX", help="Trace this element: 3,5 or 'out[3, 5]'.  [default: the first wrong one]")
@click.option("--against", type=_EXISTING, help="Find the first line at which this other version parts from it.")
@click.option("--html", type=options.FILE, help="Write a page on which to step through it.")
@click.option("--pdb", is_flag=True, help="Open pdb at the fault, or at --line.")
@click.option("--op", metavar="OP", help="The op's name or folder, if the file does not say.")
@options.target("The GPU to compile for.  [default: sm_90]")
@options.bounds
@click.option("--trusted", is_flag=True, help="Run a repair with no sandbox. Only for files that you trust.")
@options.json
@terminal.reports_errors
def debug(
    words: tuple[str, ...],
    script: Path | None,
    op: str | None,
    target: Target | None,
    bounds: str | None,
    trusted: bool,
    **asked: Any,
) -> None:
    """See what a kernel did, and why an element is wrong. A repair runs on its smallest failing case.

    Exit codes: 0 if it has answered, whatever the kernel's faults; 2 for bad usage; 3 if no kernel could be run.
    """
    questions = _Questions(**asked)
    if not script and len(words) != 1:
        raise UsageError("name one repair, such as fix.py, or a program with --script")
    if (op or trusted) if script else bounds:
        raise UsageError("--op and --trusted are for a repair, and --bounds is for --script")
    try:
        if script:
            opened = _open_script(script, words, target, bounds, questions)
        else:
            opened = _open_repair(Path(words[0]), op, Settings(Device.CPU, target, trusted=trusted), questions)
        _answer(opened, questions)
    except CannotSimulate as gap:
        terminal.print_error(f"the debugger cannot run this: {gap.message}")
        sys.exit(Outcome.UNVERIFIED.exit_code)


def _open_script(
    script: Path, words: tuple[str, ...], target: Target | None, bounds: str | None, asked: _Questions
) -> _Opened:
    from triton_mutate.live.debugging import DebuggedScript
    from triton_mutate.live.session import SessionSettings

    asked.check()
    settings = SessionSettings(target, whole_storage=bounds == "storage")
    with contextlib.chdir("."), contextlib.redirect_stdout(sys.stderr if asked.as_json else sys.stdout):
        debugged = DebuggedScript(script, words, settings, breakpoints=not asked.as_json)
    with contextlib.chdir("."), contextlib.redirect_stdout(sys.stderr):
        other = debugged.with_kernels_of(asked.against) if asked.against else None
    if not asked.as_json and (count := debugged.debugger.about["launches_left_out"]):
        _print([f"{count:,} launches were too large or too early to keep."])
    return _Opened(debugged.debugger, other, script, is_repair=False)


def _open_repair(file: Path, op: str | None, settings: Settings, asked: _Questions) -> _Opened:
    with contextlib.closing(ForkServer(sandboxed=not settings.trusted)) as fork_server:  # it imports torch meanwhile
        from triton_mutate.cli.display import Display
        from triton_mutate.grader.batch.inputs import one_candidate
        from triton_mutate.grader.debug import debug_candidate
        from triton_mutate.grader.formats.candidate import read_source
        from triton_mutate.grader.grade import Grader

        asked.check()
        candidate, against = one_candidate(file, op), read_source(asked.against) if asked.against else None
        with Grader(settings, fork_server) as grader, terminal.progress_bar(f"Running {file}") as progress:
            result = debug_candidate(grader, candidate, against, progress)
    if not (found := result.debugging):
        raise InternalError(result.verdict.message)
    if not asked.as_json:
        Display().before_debugging(result, str(file), candidate.source)
    if not found.debugger:
        if asked.as_json:
            terminal.print_json(result.to_json() | {"printed": found.printed, "problem": found.problem})
        raise CannotSimulate(found.problem)
    if asked.against and not found.other:
        raise UsageError(f"{asked.against} cannot be set against it: {found.problem}")
    return _Opened(found.debugger, found.other, file, is_repair=True)


def _answer(opened: _Opened, asked: _Questions) -> None:
    from triton_mutate.debugger import text
    from triton_mutate.debugger.wording import parse_element, parse_numbers

    debugger, width = opened.debugger, shutil.get_terminal_size((100, 24)).columns
    why = debugger.why(*parse_element(asked.why)) if asked.why is not None else debugger.why()
    program = None if asked.program is None else parse_numbers(asked.program)
    state = None
    if asked.line is not None:
        state = debugger.at(asked.line, program, asked.trip, asked.launch, why).only(asked.show)
    elif program is not None or asked.launch is not None:
        state = debugger.state(debugger.start(program, asked.launch))
    parting = debugger.against(opened.other) if opened.other else None
    if asked.html:
        write_atomically(asked.html, debugger.html(why, state.step if state else None).encode())
    if asked.as_json:
        row = debugger.to_json(why) | (state.to_json() if state else {})
        terminal.print_json(row | ({"against": parting and parting.to_json()} if opened.other else {}))
        return
    if opened.other:
        _print(["", *text.parting_lines(parting, (str(opened.file), str(asked.against)), width)])
    if asked.why is not None or not (state or opened.other):
        _print(["", *text.why_lines(why, width)])
        if asked.why is None and opened.is_repair and (origin := debugger.nan_origin()):  # a script's run has said it
            _print(text.wrapped(origin.describe(), width, hanging=""))
    if state and not asked.pdb:
        _print(["", *text.state_lines(state, width, text.focus_of(why, state.step), whole=bool(asked.show))])
    if asked.html:
        _print([f"\nWrote {asked.html}. Open it in a browser."])
    if (state or opened.other or asked.html or asked.why is not None) and not asked.pdb:
        return
    stops = [state.step] if state else debugger.breakpoints() if opened.is_repair else []
    if stops or asked.pdb:
        _prompt(opened, stops or [debugger.start()])
    else:
        _print(_suggestions(why.last_step.mark.line if why.last_step else None))


def _prompt(opened: _Opened, stops: list["Step"]) -> None:
    import bdb

    from triton_mutate.debugger.prompt import open_prompt

    with contextlib.suppress(bdb.BdbQuit):
        open_prompt(opened.debugger, stops, {CANDIDATE_FILE: str(opened.file.resolve())} if opened.is_repair else {})


def _suggestions(line: int | None) -> Iterator[str]:
    yield "\nTo see more, add one of these:"
    yield f"  --line {line or 'N'} [--program P] [--trip T]".ljust(40) + "the variables after a line"
    yield "  --html debug.html".ljust(40) + "step through it in a browser"
    yield "  --pdb".ljust(40) + "step through it in pdb"


def _print(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(printable, lines)))
