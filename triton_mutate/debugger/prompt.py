"""pdb, in a frame that stands for one program of a kernel. Its variables are NumPy arrays."""

import ast
import bdb
import enum
import linecache
import pdb
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.base.text import printable
from triton_mutate.debugger.session import Debugger
from triton_mutate.debugger.tape import Step
from triton_mutate.debugger.text import focus_of, step_heading, tile_lines, why_lines
from triton_mutate.debugger.tiles import Tile
from triton_mutate.debugger.wording import parse_element, parse_numbers


class Resume(enum.Enum):
    CONTINUE = enum.auto()  # up to the next breakpoint
    GO = enum.auto()  # and stop at no more of them


class Offsets(np.ndarray):
    """Pointers, as offsets into a tensor."""

    tensor = ""

    def __repr__(self) -> str:
        return f"{self.tensor} + " * bool(self.tensor) + repr(np.asarray(self) if self.ndim else self.item())


def _value_of(tile: Tile) -> Any:
    if tile.tensor:
        offsets = np.array(tile.values).view(Offsets)
        offsets.tensor = tile.tensor
        return offsets
    return np.array(tile.values) if tile.values.ndim else tile.values.item()


class Prompt(pdb.Pdb):
    """Nothing is traced, since no Python runs in a kernel. `quit` raises `BdbQuit`."""

    def __init__(self) -> None:
        super().__init__(nosigint=True)
        self.tiles: Mapping[str, Tile] = {}
        self._resume: Resume | None = None

    def stop_at(self, file: str, line: int, function: str, tiles: Iterable[Tile], **more: Any) -> Resume | None:
        self.tiles, self._resume = {tile.name: tile for tile in tiles}, None
        variables = {"np": np, **more, **{name: _value_of(tile) for name, tile in self.tiles.items()}}
        tree = ast.increment_lineno(ast.parse("__stop__()"), max(line - 1, 0))
        self.reset()
        code = compile(tree, file, "exec").replace(co_name=function)
        exec(code, {"__stop__": lambda: self.interaction(sys._getframe(1), None), **variables})
        return self._resume

    def say(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.message(printable(line))

    def precmd(self, line: str) -> str:
        """Kernels call their tiles `a`, `b` and `q`, which are commands too. Only `c` and `n` stay those."""
        found = re.match(r"(\w+)(?![\w\s]*\w)", line)
        is_variable = found and found[1] in self.tiles and line.strip() not in ("c", "n")
        return super().precmd(f"!{line}" if is_variable else line)

    def get_stack(self, f: FrameType | None, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        assert f
        return [(f, f.f_lineno)], 0

    def format_stack_entry(self, frame_lineno: tuple[FrameType, int], lprefix: str = ": ") -> str:
        return printable(super().format_stack_entry(frame_lineno, lprefix))

    def do_continue(self, arg: str) -> bool:
        """c(ontinue): go on to the next breakpoint, which may be this one in the next program."""
        self._resume = Resume.CONTINUE
        return True

    def do_go(self, arg: str) -> bool:
        """go: go on, and stop at no more breakpoints."""
        self._resume = Resume.GO
        return True

    def do_EOF(self, arg: str) -> bool:
        self.message("")
        return self.do_go(arg)

    def do_quit(self, arg: str) -> bool:
        """q(uit): end the program."""
        raise bdb.BdbQuit

    def do_next(self, arg: str) -> bool | None:
        self.error("a running kernel stops only at its breakpoints; `mutate debug --pdb` can step, forwards and back")
        return None

    def do_show(self, arg: str) -> None:
        """show NAME: draw a tile as a grid, with its masked lanes marked."""
        if arg in self.tiles:
            self.say(tile_lines(self.tiles[arg], 12, shutil.get_terminal_size().columns))
        else:
            self.error(printable(f"the variables are {', '.join(self.tiles)}"))

    do_c = do_cont = do_continue
    do_q = do_exit = do_quit
    do_n = do_s = do_step = do_r = do_return = do_unt = do_until = do_j = do_jump = do_next


class RecordedPrompt(Prompt):
    """On a recording, it can step both ways and change to another program."""

    def __init__(self, debugger: Debugger, files: Mapping[str, str]) -> None:
        """`files` has the real path of each file that the kernels know by another name."""
        super().__init__()
        self._debugger, self._files = debugger, files

    def visit(self, stops: Sequence[Step]) -> None:
        self.message("Also: n(ext), back, program P, why [INDEX], show NAME. `tensors` has memory after the launch.")
        for self._step in stops:
            while not (resume := self._stop()):
                pass
            if resume is Resume.GO:
                return

    def _stop(self) -> Resume | None:
        step, launch = self._step, self._step.tape.launch
        file = self._files.get(step.mark.file, step.mark.file)
        if not (lines := self._debugger.source(step.mark.file)):
            file = "<unknown>"
        linecache.cache[file] = (0, None, [f"{printable(line)}\n" for line in lines], file)
        self.say([step_heading(step)])
        tensors = {tensor.name: tensor.array(launch.after[buffer]) for buffer, tensor in launch.tensors.items()}
        tiles = self._debugger.state(step).tiles.values()
        return self.stop_at(file, step.mark.line, step.mark.function, tiles, tensors=tensors)

    def _move(self, by: int) -> bool | None:
        steps = self._step.tape.steps
        if not 0 <= (number := self._step.number + by) < len(steps):
            self.error(f"this is the program's {'last' if by > 0 else 'first'} step")
            return None
        self._step = steps[number]
        return True

    def do_next(self, arg: str) -> bool | None:
        """n(ext): go to the next step of this program."""
        return self._move(1)

    def do_back(self, arg: str) -> bool | None:
        """back: go to the step before."""
        return self._move(-1)

    def do_program(self, arg: str) -> bool | None:
        """program P: go to this line in another program."""
        try:
            self._step = self._debugger.step_beside(self._step, parse_numbers(arg))
        except UsageError as error:
            self.error(printable(str(error)))
            return None
        return True

    def do_why(self, arg: str) -> None:
        """why [INDEX]: trace the fault or an element back, as `mutate debug --why` does."""
        try:
            why = self._debugger.why(*parse_element(arg)) if arg else self._debugger.why()
        except UsageError as error:
            return self.error(printable(str(error)))
        self.say(why_lines(why, shutil.get_terminal_size().columns))

    def do_show(self, arg: str) -> None:
        if arg not in self.tiles:
            return super().do_show(arg)
        focus = focus_of(self._debugger.why(), self._step).get(arg, ())
        self.say(tile_lines(self.tiles[arg], 12, shutil.get_terminal_size().columns, focus))

    do_show.__doc__ = Prompt.do_show.__doc__
    do_n = do_s = do_step = do_next


def open_prompt(debugger: Debugger, stops: Sequence[Step], files: Mapping[str, str] | None = None) -> None:
    """Stop at each of the steps in turn. Raises `BdbQuit` if the user quits."""
    RecordedPrompt(debugger, files or {}).visit(stops)
