"""Which accesses of different programs are ordered by atomics."""

import numpy as np


class HappensBefore:
    """What happens before what, as vector clocks. They are worked out only when a conflict asks for them.

    One thread of a program does a release, and before Triton 3.9 it does not wait for the other warps. So a clock has
    two entries for each program: one for accesses that fit its first warp, and one for wider ones, which a release
    covers only up to the last barrier.
    """

    def __init__(self) -> None:
        self.pending: list[tuple[int, np.ndarray, np.ndarray, np.ndarray, bool, bool]] = []
        self._seen: dict[int, np.ndarray] = {}  # by program: before which stamp it has seen each entry's accesses
        self._published: dict[int, np.ndarray] = {}  # the same, by the address of an atomic

    def holds(self, entries: np.ndarray, stamps: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Whether each earlier access is ordered before what its partner, a program in `after`, does now."""
        self._catch_up()
        ordered = np.zeros(len(after), bool)
        for program in self._seen.keys() & set(np.unique(after).tolist()):
            mine = (after == program) & (entries < len(self._seen[program]))
            ordered[mine] = stamps[mine] < self._seen[program][entries[mine]]
        return ordered

    def _catch_up(self) -> None:
        for now, programs, addresses, fences, acquires, releases in self.pending:
            for program, address, fence in zip(programs.tolist(), addresses.tolist(), fences.tolist(), strict=True):
                if acquires and address in self._published:
                    self._seen[program] = _latest(self._published[address], self._seen.get(program))
                if releases:
                    own = np.zeros(2 * program + 2, np.int64)
                    own[-2:] = now, fence
                    self._published[address] = _latest(own, self._seen.get(program), self._published.get(address))
        self.pending.clear()


def _latest(*clocks: np.ndarray | None) -> np.ndarray:
    present = [clock for clock in clocks if clock is not None]
    joined = np.zeros(max(map(len, present)), np.int64)
    for clock in present:
        np.maximum(joined[: len(clock)], clock, out=joined[: len(clock)])
    return joined
