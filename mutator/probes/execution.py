"""Runs the source of a varied call, so that what a written test says is exactly what was tried."""

import contextlib
import importlib
import math
import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from triton_mutate.mutator.harness.runs import Ending, LaunchLog, Run
from triton_mutate.mutator.probes import helpers
from triton_mutate.mutator.probes.calls import Program
from triton_mutate.mutator.probes.recording import Call
from triton_mutate.mutator.probes.tensors import as_array

Namespace = dict[str, Any]


class TooSlow(BaseException):
    """An input has had its time."""


@contextlib.contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises `TooSlow` in whatever is running then."""

    def stop(*_: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass
class Execution:
    run: Run
    error: BaseException | None = None
    results: dict[str, np.ndarray] = field(default_factory=dict)  # by the expression that gives each
    namespace: Namespace = field(default_factory=dict)


def execute(
    call: Call, program: Program, log: LaunchLog, seed: int = 0, adjust: Callable[[Namespace], None] = lambda _: None
) -> Execution:
    """`seed` is for the random numbers that the call itself draws. `adjust` sees the arguments before it does."""
    done = Execution(Run(program.description))
    log.run, started = done.run, time.monotonic()
    # A mutant of a decorator defines the function anew.
    owner = getattr(sys.modules.get(call.module), call.name, call.owner) if call.module != "__main__" else call.owner
    done.namespace = namespace = {**vars(helpers), call.name: owner}
    try:
        for module in program.imports:
            namespace[module.partition(".")[0]] = importlib.import_module(module.partition(".")[0])
        exec("\n".join(program.setup), namespace)
        adjust(namespace)
        inputs = [spec.name for spec in program.tensors]
        torch.manual_seed(seed)
        random.seed(seed)
        exec(program.call[0], namespace)
        # A backward pass may reuse the memory of an input or an output.
        done.results = {f"out[{index}]": as_array(tensor) for index, tensor in enumerate(namespace["out"])}
        done.results |= {name: as_array(namespace[name]) for name in inputs}
        for line in program.call[1:]:
            exec(line, namespace)
            done.results = {name: values for name, values in done.results.items() if _is_same(name, values, namespace)}
        weights = namespace["module"].named_parameters() if "module" in namespace else ()
        for name in (*inputs, *(f'module.get_parameter("{name}")' for name, _ in weights)):
            if (tensor := eval(name, namespace)).is_leaf and tensor.grad is not None:
                done.results[f"{name}.grad"] = as_array(tensor.grad)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        done.error = error
        done.run.end_with(error)
    done.run.seconds = time.monotonic() - started
    return done


def _is_same(name: str, values: np.ndarray, namespace: Namespace) -> bool:
    return np.array_equal(values, as_array(eval(name, namespace)), equal_nan=True)


def has_passed(done: Execution) -> bool:
    return done.run.ending is Ending.PASSED and bool(done.run.launches)


def rounding_of(program: Program, has_products: bool) -> float:
    """How far, relatively, two right results may lie apart. A product of fp32 matrices may be done in tf32."""
    text = "\n".join(program.setup)
    if "float8" in text:
        return 0.3
    return 4e-2 if "bfloat16" in text else 8e-3 if "float16" in text or has_products else 1e-4


@dataclass(frozen=True)
class Difference:
    """The element in which two results differ most."""

    expression: str  # that gives it
    expected: float
    actual: float
    tolerance: float

    def __str__(self) -> str:
        return f"`{self.expression}` is {self.actual:.6g} in place of {self.expected:.6g}"


def difference(expected: dict[str, np.ndarray], actual: dict[str, np.ndarray], rounding: float) -> Difference | None:
    """One of more than twice the tolerance, where the expected value is finite."""
    worst: tuple[float, Difference | None] = 2.0, None
    for name, wanted in expected.items():
        got = actual.get(name, wanted)
        if got.shape != wanted.shape:
            return Difference(
                f"torch.tensor({name}.shape[-1:] or 0).sum()", sum(wanted.shape[-1:]), sum(got.shape[-1:]), 0
            )
        if not (finite := np.isfinite(wanted)).any():
            continue
        with np.errstate(all="ignore"):
            typical = math.sqrt(np.square(wanted[finite], dtype=float).mean())
            exact = wanted.dtype.kind != "f"
            tolerance = np.full(wanted.shape, 0.1) if exact else rounding * (np.abs(wanted) + typical) + 1e-30
            excess = np.abs(got.astype(float) - wanted) / tolerance
            excess = np.where(finite, np.nan_to_num(excess, nan=1e30, posinf=1e30), 0)
        if (most := float(excess.max())) > worst[0]:
            index = tuple(map(int, np.unravel_index(excess.argmax(), wanted.shape)))
            place = f"[{', '.join(map(str, index))}]" if index else ""
            worst = most, Difference(name + place, float(wanted[index]), float(got[index]), float(tolerance[index]))
    return worst[1]
