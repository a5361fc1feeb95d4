"""A program's variables after one step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from triton_mutate.debugger.tape import Step
from triton_mutate.debugger.tiles import Tile, addresses_of, plain, tile_of
from triton_mutate.debugger.why import Source, code_at
from triton_mutate.debugger.wording import parse_part


@dataclass(frozen=True)
class State:
    step: Step
    code: str
    tiles: dict[str, Tile]  # every variable in scope
    accesses: Sequence[Tile]  # the addresses of each load and store of the step
    visit: int  # how often the program had run this line before
    visits: int

    @property
    def line(self) -> int:
        return self.step.mark.line

    @property
    def program(self) -> tuple[int, ...]:
        return self.step.tape.ids

    @property
    def values(self) -> dict[str, Any]:
        """Arrays by name. A pointer's are offsets into its tensor."""
        return {name: tile.values for name, tile in self.tiles.items()}

    def only(self, parts: Sequence[str]) -> "State":
        """With just these variables, each as `x` or as a part such as `x[2, 30:40]`. With none, it is as it was."""
        chosen = (parse_part(text, list(self.tiles)) for text in parts)
        return (
            replace(self, tiles={name: self.tiles[name].part(key) for name, key in chosen}, accesses=())
            if parts
            else self
        )

    def to_json(self) -> dict[str, Any]:
        step, launch = self.step, self.step.tape.launch
        return {
            "line": self.line,
            "program": self.program[0] if len(self.program) == 1 else self.program,
            "values": {name: plain(values) for name, values in self.values.items()},
            "variables": {name: tile.describe() for name, tile in self.tiles.items()},
            "accesses": [
                {"does": tile.name, "offsets": plain(tile.values)} | tile.describe() for tile in self.accesses
            ],
            "file": step.mark.file,
            "code": self.code,
            "kernel": launch.name,
            "grid": launch.grid,
            "trip": self.visit,
            "trips": self.visits,
            "finished": step.is_finished,
        }


def visits_of(steps: Sequence[Step]) -> list[Step]:
    """Of the steps of one line, those that count as its runs."""
    return [step for step in steps if not step.is_minor] or list(steps)


def state_after(step: Step, source: Source) -> State:
    variables = step.scope | {variable.name: variable for variable in step.assigned}
    visits = visits_of([other for other in step.tape.steps if other.place == step.place])
    return State(
        step,
        code_at(source, *step.place, step.mark.last_line),
        {name: tile_of(variable) for name, variable in variables.items()},
        [addresses_of(access) for access in step.accesses],
        max(sum(other.number <= step.number for other in visits) - 1, 0),
        len(visits),
    )
