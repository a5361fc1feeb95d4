"""Makes each student's exercises on variants of their own, so that no two students share an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.formats.assignments import read_assignments
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.grade import Progress
from triton_mutate.grader.settings import Settings
from triton_mutate.mutator.exercises.varied import Order, can_be_varied, fill
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.variants.drawing import can_vary
from triton_mutate.seeds import Op


def varies_by_default(out: Path) -> bool:
    """A new class does. One that was dealt already goes on as it began."""
    record = read_assignments(out / "key")
    return not record.students or bool(record.choices and record.choices.vary)


@dataclass(frozen=True)
class OwnVariants:
    ops: Sequence[Op]
    settings: Settings
    seed: int
    progress: Progress

    def __call__(self, slots: Sequence[Sequence[Entry]], count: int, dealt: Sequence[Entry]) -> list[list[Entry]]:
        """For each slot, up to `count` exercises with the op and the difficulty of those in it, and their faults."""
        made: list[list[Entry]] = []
        with Pool(self.settings) as pool:
            for slot in slots:
                op, bugs = next(op for op in self.ops if op.name == slot[0].op), len(slot[0].changes)
                names = {change.fault for entry in slot for change in entry.changes}
                faults = [fault for name, fault in all_faults().items() if name in names]
                faults = [fault for fault in faults if can_vary(op) and can_be_varied(fault, pool, bugs)]
                earlier = [entry for entries in (dealt, *made) for entry in entries if entry.op == op.name]
                known = [entry.variation for entry in earlier if entry.variation]
                order = Order(op, count, faults, bugs, 1, slot[0].difficulty, f"{self.seed} {len(known)}", known)
                filled = fill(
                    pool, [order] if faults else [], lambda done: self.progress((len(made) + done) / len(slots))
                )
                made.append([entry for filling in filled for entry in filling.entries])
        return made
