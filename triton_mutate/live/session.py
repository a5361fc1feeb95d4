"""One run of a script or of pytest on the simulator, from its settings to its closing account."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from triton_mutate.base import storage
from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.processes import usable_cores
from triton_mutate.capture.target import Target
from triton_mutate.live.accepting import Baseline
from triton_mutate.live.account import Account
from triton_mutate.live.children import Children
from triton_mutate.live.progress import Progress
from triton_mutate.live.reporting import Reproducers
from triton_mutate.live.sarif import sarif_of
from triton_mutate.live.simulation import simulate
from triton_mutate.live.watching import Watcher


@dataclass(frozen=True)
class SessionSettings:
    target: Target | None = None
    whole_storage: bool = False
    checks: bool = True
    strict: bool = False  # what was not simulated fails the run
    baseline: Path | None = None
    update_baseline: bool = False
    sarif: Path | None = None
    reproducers: Path | None = None
    pdb: bool = False  # open it at a fault


class Session:
    def __init__(self, settings: SessionSettings, ledger: Path | None = None) -> None:
        """Raises `UsageError` before anything has run. A spawned process is given its parent's `ledger`."""
        if settings.update_baseline and not settings.baseline:
            raise UsageError("name the baseline that is to be updated")
        if settings.sarif:
            check_output(settings.sarif, "SARIF", begins_with(r'.{0,400}"driver":\s*\{\s*"name":\s*"triton-mutate"'))
        baseline = Baseline(settings.baseline, settings.update_baseline) if settings.baseline else None
        self.settings, self._root = settings, Path.cwd()  # the program may change its folder
        self.live = live = simulate(settings.target)
        live.whole_storage, live.checks, live.baseline = settings.whole_storage, settings.checks, baseline
        live.thorough = live.compiler.on_disk = True
        live.reproducers = Reproducers(settings.reproducers and self._root / settings.reproducers, live.compiler)
        live.watcher = Watcher(live.front_end)
        live.watcher.stops_at_faults = settings.pdb
        live.children = Children(partial(Session, settings), ledger)
        torch.compile = live.compiling.compile
        # The simulator's products are small, and BLAS's idle threads spin between them.
        threadpool_limits(1, "blas")
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        gc.set_threshold(20_000)  # compiling makes many small objects

    def show_progress(self) -> Progress:
        self.live.progress = Progress()
        if self.live.watcher:
            self.live.watcher.breakpoints.terminals.append(self.live.progress.paused)
        return self.live.progress

    def close(self, account: Account, in_full: bool = False) -> Iterator[str]:
        """Write the files that were asked for, and yield the closing lines."""
        yield from account.lines(self.live.target.name, self.settings.checks, in_full)
        if (baseline := self.live.baseline) and baseline.growing:
            added = baseline.add(fault for fault in account.faults.values() if fault.accepted == "baseline")
            yield f"Findings added to {self.settings.baseline}: {added}"
        if self.settings.sarif:
            storage.write_document(self._root / self.settings.sarif, sarif_of(account, self._root))
