"""One run of `mutate check`: each test function, or the script, is explored in a fork of its own."""

import ast
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from triton_mutate.base import storage
from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import own_memory, usable_cores
from triton_mutate.capture.target import Target
from triton_mutate.live.accepting import Baseline, acceptance
from triton_mutate.live.account import Account
from triton_mutate.live.sarif import sarif_of
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.check.bench import Bench
from triton_mutate.mutator.check.exploration import Exploration
from triton_mutate.mutator.check.findings import Checked, Finding, relative
from triton_mutate.mutator.check.tuners import Tuners
from triton_mutate.mutator.harness.forks import Lost
from triton_mutate.mutator.harness.runs import real_path
from triton_mutate.mutator.harness.session import BaselineError, output_to, prepare_for_forks
from triton_mutate.mutator.harness.workers import Context, Imports, Task, Workers, imported_copy
from triton_mutate.mutator.probes.parameters import by_function
from triton_mutate.mutator.probes.recording import Library

SECONDS_FOR_A_FUNCTION = 30
_MORE_MEMORY = 6 * 2**30  # that an input may take, so that a reference which is quadratic fails by itself
_SILENCE_SECONDS = 900


@dataclass(frozen=True)
class CheckPlan:
    sources: Mapping[Path, str]
    pytest_args: Sequence[str]
    out: Path
    script: Path | None = None
    budget: float | None = None  # seconds in all
    jobs: int | None = None
    target: Target | None = None
    whole_storage: bool = False
    assumptions: Sequence[str] = ()
    baseline: Path | None = None
    update_baseline: bool = False
    sarif: Path | None = None


def check_kernels(plan: CheckPlan, advance: Callable[[float], None]) -> Checked:
    """This takes over the process's torch and Triton for good. Raises `BaselineError` if pytest has no test."""
    if plan.update_baseline and not plan.baseline:
        raise UsageError("name the baseline that is to be updated")
    baseline = Baseline(plan.baseline, plan.update_baseline) if plan.baseline else None
    prepare_for_forks()
    live = simulate(plan.target)
    live.whole_storage, live.compiler.on_disk = plan.whole_storage, True
    log, root = plan.out / "logs" / "check.log", Path.cwd()
    workers = Workers(plan.pytest_args, live, plan.jobs or usable_cores(), log)
    campaign = _Campaign(plan, workers, advance)
    with output_to(log):
        if plan.script:
            campaign.run()
        else:
            workers.open(campaign.run, with_spares=False)
    checked = campaign.checked
    for file in plan.sources if not checked.inputs else ():
        if copy := imported_copy(file, [campaign.imports]):
            raise BaselineError(f"nothing was checked: {copy} is imported in place of {file}. Name that file instead")
    for key, finding in checked.by_key.items():
        fault = finding.symptom.as_fault()
        fault.accepted, fault.reproducer = acceptance(fault, baseline), finding.repro
        fault.message += f"\nThe input: {finding.input}"
        checked.by_key[key] = replace(finding, accepted=fault.accepted)
        checked.account.note_fault(fault)
    if baseline and baseline.growing:
        baseline.add(fault for fault in checked.account.faults.values() if fault.accepted == "baseline")
    if plan.sarif:
        storage.write_document(root / plan.sarif, sarif_of(checked.account, root))
    checked.unlaunched = _unlaunched(plan.sources, checked.account)
    return checked


def _unlaunched(sources: Mapping[Path, str], account: Account) -> list[str]:
    """A function that asks for no program id is taken for a helper."""
    launched = {(real_path(file), name) for file, _, name in (kernel.rpartition(":") for kernel in account.kernels)}
    return [
        f"{relative(real_path(file))}: {node.name}"
        for file, code in sources.items()
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.FunctionDef) and (real_path(file), node.name) not in launched
        if "jit" in "".join(map(ast.unparse, node.decorator_list)) and "program_id(" in ast.unparse(node)
    ]


class _Campaign:
    def __init__(self, plan: CheckPlan, workers: Workers, advance: Callable[[float], None]) -> None:
        self.checked, self.imports = Checked(), Imports()
        self._plan, self._workers, self._advance = plan, workers, advance
        self._library = Library([str(file) for file in plan.sources])
        assert workers.live
        self._tuners = Tuners(workers.live.chooser)
        self._count, self._done, self._spent = 1, 0, 0.0

    def run(self) -> None:
        plan, runner = self._plan, self._workers.runner
        functions = by_function(list(runner.items)) if runner else {str(plan.script): []}
        self.checked.left_out |= runner.uncollected if runner else {}
        self._count = len(functions)
        self._tuners.take_over()
        for name, cases in functions.items():
            work = partial(self._explore, name, cases)
            self._workers.submit(
                Task(work, partial(self._on_end, name), _SILENCE_SECONDS, self._on_note, may_fail=True)
            )
        self._workers.finish()

    def _share(self) -> float:
        """The seconds for the next function. What the earlier ones have left of a budget goes to the later ones."""
        if not (budget := self._plan.budget):
            return SECONDS_FOR_A_FUNCTION * (4 if self._plan.script else 1)
        total = budget * min(self._workers.count, self._count)
        return min(max((total - self._spent) / (self._count - self._done), total / self._count), budget)

    def _explore(self, name: str, cases: Sequence[str], context: Context) -> tuple[Checked, Imports]:
        live, plan, seconds = self._workers.live, self._plan, self._share()
        assert live
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (own_memory()[0] + _MORE_MEMORY, hard))
        live.account = Account()
        bench = Bench(
            live, self._workers.launch_log, self._library, self._tuners, plan.assumptions, max(seconds / 3, 10)
        )
        checked = Checked(dict(self.checked.by_key), dict(self.checked.overflows))
        exploration = Exploration(bench, checked, plan.out / "findings", seconds, context.note)
        if plan.script:
            exploration.of_script(plan.script)
        else:
            exploration.of_tests(context.runner, name, cases)
        live.account.faults.clear()
        checked.account, checked.seconds = live.account, time.process_time()
        return checked, replace(Imports.so_far(live), compiled={})

    def _on_note(self, finding: Finding | None) -> None:
        if finding:
            self.checked.add(finding)

    def _on_end(self, name: str, result: tuple[Checked, Imports] | Lost) -> None:
        checked, self._done = self.checked, self._done + 1
        self._advance(self._done / self._count)
        if isinstance(result, Lost):
            checked.left_out[name] = "it hung" if result.timed_out else "its process ended early; see logs/check.log"
            return
        part, imports = result
        self._spent += part.seconds
        checked.inputs, checked.refused = checked.inputs + part.inputs, checked.refused + part.refused
        checked.left_out |= part.left_out
        checked.cut_short += part.cut_short
        checked.overflows = part.overflows | checked.overflows
        checked.account.add(part.account)
        self.imports.modules.update(imports.modules)
        if self._workers.live and self._workers.runner:
            imports.repeat(self._workers.live)
