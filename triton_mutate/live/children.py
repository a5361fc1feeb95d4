"""Simulates in the processes that `multiprocessing` starts too, and brings what they checked into the account."""

import multiprocessing
import os
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing import reduction, spawn
from pathlib import Path
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_tensor

from triton_mutate.capture import torch_api
from triton_mutate.live.account import Account
from triton_mutate.live.sides import side_of


class Children:
    """A child adds to the ledger, a temporary file, after each launch, since it may end with no notice."""

    def __init__(self, start: Callable[[Path], Any], ledger: Path | None = None) -> None:
        """A spawned child calls `start` with the ledger, before it imports anything of the user's."""
        self._parent = None if ledger else os.getpid()
        if ledger is None:
            self._file = tempfile.NamedTemporaryFile(prefix="triton-mutate-")  # noqa: SIM115
            ledger = Path(self._file.name)
        self._ledger = ledger
        prepare, call = spawn.get_preparation_data, _CalledOnArrival(start, ledger)
        spawn.get_preparation_data = lambda name: prepare(name) | {"triton_mutate": call}
        for kind in (torch.Tensor, torch.nn.Parameter):
            reduction.register(kind, _reduce_with_side)

    def report(self, account: Account, stop: BaseException | None) -> bool:
        """In a child, pass on what it has checked, and the fault or gap that ended a launch. Elsewhere, False."""
        if os.getpid() == self._parent or multiprocessing.parent_process() is None:
            return False
        with self._ledger.open("ab", buffering=0) as file:
            file.write(pickle.dumps((account, stop)))
        return True

    def collect(self, account: Account) -> list[BaseException]:
        """Add what the children have reported since the last call, and return their faults and gaps."""
        stops = []
        while self._file.peek(1):
            theirs, stop = pickle.load(self._file)
            account.add(theirs)
            stops += [stop] if stop else []
        return stops


class _CalledOnArrival(partial):
    def __reduce__(self) -> tuple[Any, ...]:
        return self.func, self.args


def _reduce_with_side(tensor: torch.Tensor) -> tuple[Any, ...]:
    with torch_api.no_function_modes():
        return _rebuild_with_side, (side_of(tensor), *reduce_tensor(tensor))


def _rebuild_with_side(side: bool | None, rebuild: Callable[..., torch.Tensor], arguments: Any) -> torch.Tensor:
    with torch_api.no_function_modes():
        tensor = rebuild(*arguments)
        if side:
            tensor.untyped_storage().on_gpu = True  # type: ignore[attr-defined]
    return tensor
