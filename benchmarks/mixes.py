"""The candidates that several benchmarks use, and the same in KernelBench's form."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from common import BASIC_OPS, command, run

from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.seeds import load_op

_TORCH = {
    "vector_add": "x + y",
    "elementwise_mul": "x * y",
    "relu": "torch.relu(x)",
    "row_sum": "x.sum(1)",
    "softmax_row": "x.softmax(1)",
    "matmul_2d": "a @ b",
}
_MODEL = "\nimport torch\n\nclass {}(torch.nn.Module):\n    def forward(self, {}):\n        return {}\n"
_INPUTS = "\ndef get_inputs():\n    return [{}]\n\ndef get_init_inputs():\n    return []\n"


def exercises(folder: Path, *options: object) -> list[Entry]:
    if not (folder / "manifest.jsonl").exists():
        run(command("mutate", "generate", "--task", "debug", "--device", "cpu", "--out", folder, *options))
    return list(read_manifest(folder).values())


def renamed(source: str, number: int) -> str:
    """With other names for its kernels, so that nothing compiled for another candidate serves it."""
    return re.sub(r"kernel\b", f"kernel_{number}", source)


def even_mix(folder: Path) -> Iterator[tuple[Entry, str]]:
    """Without end: a right and a wrong repair of each basic op in turn, all distinct."""
    entries = exercises(folder, "--op", *BASIC_OPS)
    by_op = [itertools.cycle([entry for entry in entries if entry.op == op]) for op in BASIC_OPS]
    for number, entry in enumerate(itertools.chain.from_iterable(zip(*by_op, strict=True))):
        yield entry, renamed(entry.solution, 2 * number)
        yield entry, renamed(entry.source, 2 * number + 1)


def write_replies(path: Path, pairs: list[tuple[Entry, str]]) -> Path:
    path.write_text(
        "".join(
            json.dumps({"task_id": entry.id, "completion": f"```python\n{code}```"}) + "\n" for entry, code in pairs
        )
    )
    return path


def as_kernelbench(name: str, source: str, large: bool) -> tuple[str, str]:
    """A task and its answer, at one shape: one of the op's timing shapes if `large`, and else a small ragged one."""
    spec = load_op(name).spec
    case = (
        spec.timing[-4]
        if large
        else spec.cases(128)[8 if name == "matmul_2d" else 2 if name in list(_TORCH)[:3] else 5]
    )
    inputs = ", ".join(f"torch.rand({tensor.shape}).to(torch.{tensor.dtype})" for tensor in case.tensors.values())
    arguments = ", ".join(case.tensors)
    task = _MODEL.format("Model", arguments, _TORCH[name]) + _INPUTS.format(inputs)
    return task, source + _MODEL.format("ModelNew", arguments, f"{spec.launcher}({arguments})")
