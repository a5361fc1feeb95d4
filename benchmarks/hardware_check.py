"""Checks the simulator's findings on a real GPU, by running the files themselves. Needs compute-sanitizer.

python benchmarks/hardware_check.py seeds                  every case of every seed is clean under the sanitizer
python benchmarks/hardware_check.py exercises DIR [COUNT]  a random sample of exercises shows its faults on the GPU
"""

import itertools
import os
import random
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.search import variety
from triton_mutate.seeds import Case, Op, load_op, op_names

SANITIZER = "compute-sanitizer --padding 256 --print-limit 0 --show-backtrace no".split()
GOING_ON = [*SANITIZER, "--destroy-on-device-error", "kernel"]  # so that one process serves for many faults
IS_SANITIZED = "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ
PROCESSES = max(len(os.sched_getaffinity(0)) - 2, 1)


def run_seed(name: str) -> str:
    import native
    import torch

    op = load_op(name)
    module = native.load(op.source)
    for case in op.spec.cases(128 if "tl.dot" in op.source else 1024):
        for _ in native.each_config(module):
            getattr(module, op.spec.launcher)(*native.arguments(case))
    torch.cuda.synchronize()
    return ""


def run_exercise(entry: Entry) -> str:
    """What the GPU shows on the case that the simulator reported, or nothing."""
    import native
    import numpy as np
    import torch

    from triton_mutate.grader.checks.problem import Problem

    op, evidence, module = load_op(entry.op), entry.evidence, native.load(entry.source)
    launcher = getattr(module, op.spec.launcher)
    if evidence.reason is Reason.RECOMPILES:
        counts = [_count_compilations(native.load(source), op) for source in (entry.source, entry.solution)]
        return "more compilations or tuning" * any(mine > seeds for mine, seeds in zip(*counts, strict=True))
    case = _case_described(op, evidence.case)
    if not case:
        return "not run: its input was drawn at random"
    problem = None if case.numel > 2**27 else Problem(op.spec, case, np.random.default_rng(0))
    for _ in [None] if "only in a call where the autotuner" in evidence.message else native.each_config(module):
        for _ in range(20 if evidence.reason is Reason.RACE else 1):
            arguments = native.arguments(case, problem)
            tensors = list(filter(torch.is_tensor, arguments))
            before = [native.to_numpy(tensor).tobytes() for tensor in tensors] if problem else []
            outputs = native.outputs(launcher(*arguments))
            torch.cuda.synchronize()
            if any(old != native.to_numpy(new).tobytes() for old, new in zip(before, tensors, strict=False)):
                return "an input changed"
            for reference, output in zip(problem.references if problem else (), outputs, strict=False):
                if output.shape != reference.value.shape:
                    return "a wrong shape"
                try:
                    reference.check("", native.to_numpy(output))
                except Failure as failure:
                    return str(failure.reason)
    return ""


def run_harvested(entry: Entry, op: Op) -> str:
    """The same for a harvested op. Under the sanitizer only memory counts; otherwise the original must pass first."""
    import native
    import torch

    from triton_mutate.grader.checks.answers import Answers, usual_values
    from triton_mutate.grader.checks.oracle import draw_answers
    from triton_mutate.seeds.harvested.statement import launcher_source

    case = next(case for case in op.spec.launches if str(case) == entry.evidence.case)

    def shown(source: str, answers: Answers, runs: int) -> str:
        launch = native.load(f"{source}\n\n{launcher_source(case.launch, 'launch')}").launch
        for _ in range(runs):
            tensors = native.arguments(case, answers)
            before = [native.to_numpy(tensor).tobytes() for tensor in tensors]
            outputs = [native.to_numpy(output) for output in launch(*tensors)]
            torch.cuda.synchronize()
            if any(old != native.to_numpy(new).tobytes() for old, new in zip(before, tensors, strict=True)):
                return "an input changed"
            try:
                if not IS_SANITIZED:
                    answers.check_values(outputs)
            except Failure as failure:
                return str(failure.reason)
        return ""

    if IS_SANITIZED:
        return shown(entry.source, Answers(case, usual_values(case)), 1)
    with _grader().recording_of_harvested(op.source.encode(), op, 60) as original:
        answers = draw_answers(case, original, usual_values(case))
    if problem := shown(op.source, answers, 1):
        return f"THE ORIGINAL FAILS as {problem}"
    return shown(entry.source, answers, 20 if entry.evidence.reason is Reason.RACE else 1)


@cache
def _grader():
    from triton_mutate.grader.grade import Grader
    from triton_mutate.grader.settings import Device, Settings

    return Grader(Settings(Device.CPU, trusted=True))  # these files run here with no sandbox anyway


def _case_described(op: Op, description: str) -> Case | None:
    """One of the op's own cases, or one that the grader made from it."""
    spec = op.spec
    own = [case for power in range(4, 16) for case in spec.cases(2**power)]
    twins = variety.twins(spec.domain, own) if spec.domain else ()
    large = [*spec.limits, *spec.timing, *spec.past_fp32]
    numbers = {int(number) for number in re.findall(r"\b[1-9]\d*\b", description)}
    resized = (
        replace(case, sizes=sizes) for case in large for sizes in itertools.product(numbers, repeat=len(case.sizes))
    )
    cases = itertools.chain(own, twins, large, resized)
    return next(
        (case for plain in cases for case in (plain, plain.changed(spec.sharp)) if str(case) == description), None
    )


def _count_compilations(module: ModuleType, op: Op) -> tuple[int, int]:
    import native

    for case in op.spec.sweep:
        getattr(module, op.spec.launcher)(*native.arguments(case))
    kernels = [value for name, value in vars(module).items() if name.endswith("_kernel")]
    tunings = [len(getattr(kernel, "cache", ())) for kernel in kernels]
    compiled = (kernel.fn if count else kernel for kernel, count in zip(kernels, tunings, strict=True))
    return sum(len(kernel.device_caches[0][0]) for kernel in compiled), sum(tunings)


def work(folder: str, names: list[str]) -> None:
    import torch

    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills what `torch.empty` returns with NaN
    entries = read_manifest(Path(folder))
    for name in names:
        print(f"\n@@ {name}", flush=True)
        try:
            if name not in entries:
                shown = run_seed(name)
            elif (op := op_of(entries[name], Path(folder))).harvested:
                shown = run_harvested(entries[name], op)
            else:
                shown = run_exercise(entries[name])
        except Exception as error:
            shown = f"raises {type(error).__name__} ({str(error)[:40].strip()})"
        print(f"\n@shown {shown}", flush=True)
        if "CUDA" in shown or "Accelerator" in shown:  # the context is gone
            return


def observe(folder: str, names: list[str], under: list[str]) -> dict[str, str]:
    """What each of these shows, running as many as survive in one process."""
    shown: dict[str, str] = {}
    while left := [name for name in names if name not in shown]:
        command = [
            *"timeout -s KILL 150".split(),
            *under,
            sys.executable,
            __file__,
            "work",
            folder,
            *left,
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if under else {})
        output = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout
        if "\n@@ " not in output:
            raise RuntimeError(output)
        for part in output.split("\n@@ ")[1:]:
            result = re.search(r"@shown (.*)", part)
            invalid = re.search(r"Invalid __\w+__ \w+|[Mm]isaligned|Out-of-range|Illegal instruction", part)
            invalid = invalid or re.search(r"cudaError\w+|CUDA_ERROR_\w+", part)
            if not (result or invalid) and part.split()[0] != left[0]:  # an earlier fault may have killed it
                break
            ending = result[1] if result else f"died: {part[-200:]!r}"
            shown[part.split()[0]] = f"sanitizer: {invalid[0]}" if invalid else ending
    return shown


def observe_all(folder: str, names: list[str], under: list[str]) -> dict[str, str]:
    with ThreadPoolExecutor(PROCESSES) as pool:
        shares = pool.map(lambda start: observe(folder, names[start::PROCESSES], under), range(PROCESSES))
        return {name: shown for share in shares for name, shown in share.items()}


def check_exercises(folder: str, count: int) -> None:
    pool = list(read_manifest(Path(folder)).values())
    entries = random.Random(0).sample(pool, min(count, len(pool)))
    shown = {entry.id: "measured slower" for entry in entries if entry.evidence.speed_ratio}
    for sanitized in (True, False):
        names = [
            entry.id
            for entry in entries
            if entry.id not in shown and (entry.evidence.reason is Reason.OUT_OF_BOUNDS) == sanitized
        ]
        shown |= observe_all(folder, names, GOING_ON if sanitized else [])
    # Going on without the threads that faulted makes the next tensor-core instruction illegal, which hides the fault.
    shown |= observe_all(folder, [name for name, seen in shown.items() if "Illegal" in seen], SANITIZER)
    # An overrun that stays within the padding of an allocation may still show in the values.
    unseen = (entry for entry in entries if entry.evidence.reason is Reason.OUT_OF_BOUNDS and not shown[entry.id])
    shown |= observe_all(folder, [entry.id for entry in unseen if entry.op_folder], [])
    for (reason, seen), number in sorted(
        Counter((entry.evidence.reason.value, shown[entry.id]) for entry in entries).items()
    ):
        print(f"{number:4} {reason}: {seen or 'NOT SHOWN'}")
    for entry in (
        entry for entry in entries if not shown[entry.id] or re.search("Illegal|ORIGINAL|died|raises", shown[entry.id])
    ):
        print(
            f"{entry.id} {entry.fault}: {shown[entry.id] or 'NOT SHOWN'}",
            entry.evidence.message[:200],
            entry.evidence.case,
            sep="\n  ",
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work", folder, *names]:
            work(folder, names)
        case ["seeds"]:
            findings = observe_all("none", op_names(), SANITIZER)
            print(f"{len(findings)} seeds ran; findings: { {name: seen for name, seen in findings.items() if seen} }")
        case ["exercises", folder, *count]:
            check_exercises(folder, int(count[0]) if count else 200)
        case _:
            sys.exit(__doc__)
