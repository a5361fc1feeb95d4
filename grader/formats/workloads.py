"""A user's own GEMM shapes to time on: kernel-benchmark's JSON, or a CSV of M, N and K."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_mutate.base.errors import UsageError
from triton_mutate.base.tables import read_table, read_text
from triton_mutate.seeds import DENSE, TRANSPOSED, Case, Op

_DTYPES = {"bf16": "bfloat16", "f16": "float16", "fp16": "float16", "f32": "float32", "fp32": "float32", "i8": "int8"}


@dataclass(frozen=True)
class Workloads:
    cases: tuple[Case, ...]
    skipped: dict[str, int]  # how many, by why


def read_workloads(path: Path, op: Op, tags: Sequence[str] = ()) -> Workloads:
    if op.spec.gemm is None:
        raise UsageError(f"--shapes takes GEMM problems, and {op.name} is no matrix product")
    cases, skipped, seen_tags = [], Counter[str](), set()
    wanted, usual = {tag.lower() for tag in tags}, next(iter(op.spec.timing[0].tensors.values())).dtype
    for where, row in _rows(path):
        seen_tags.add(tag := row.get("tag", "").lower())
        if wanted and tag not in wanted:
            continue
        if (kind := row.get("kerneltype", "").lower() or "gemm") != "gemm":
            skipped[f"of type {kind}"] += 1
            continue
        m, n, k = (_size(where, name, row.get(name, "")) for name in "mnk")
        a, b = (_layout(where, name, row.get(name, "")) for name in ("ta", "tb"))
        dtype = row.get("dtype", "").lower() or usual
        case = op.spec.gemm(m, n, k, _DTYPES.get(dtype, dtype), a, b) if max(m * k, k * n, m * n) < 2**31 else None
        if case:
            cases.append(case)
        else:
            skipped[f"outside {op.name}'s contract"] += 1
    if unknown := wanted - seen_tags:
        raise UsageError(
            f"{path} has no tag {min(unknown)!r}; its tags are: {', '.join(sorted(seen_tags - {''})) or 'none'}"
        )
    if not cases:
        raise UsageError(
            f"{path} has no problem that {op.name} can run" + "".join(f"; {n} {why}" for why, n in skipped.items())
        )
    return Workloads(tuple(cases), dict(skipped))


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    if path.suffix.lower() != ".json":
        for line, row in read_table(path, lambda names: {"m", "n", "k"} <= {*names}, "the columns M, N and K"):
            yield f"{path}, line {line}", {name.replace(" ", ""): cell for name, cell in row.items()}
        return
    try:
        entries: Any = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(entries, list):
        raise UsageError(f"{path} must hold a list of workloads")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(problem := entry.get("problem", {}), dict):
            raise UsageError(f"{path}, workload {number}: it must be an object, and so must its `problem`")
        yield (
            f"{path}, workload {number}",
            {name.lower(): str(value).strip() for name, value in (entry | problem).items() if value is not None},
        )


def _size(where: str, name: str, text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,12})(\.00?)?", text)) or not int(found[1]):
        raise UsageError(f"{where}: {name.upper()} is {text[:40]!r}; write a whole number from 1, with no separators")
    return int(found[1])


def _layout(where: str, name: str, text: str) -> Any:
    if text.upper() not in ("", "N", "T"):
        raise UsageError(f"{where}: t{name[1].upper()} is {text[:40]!r}; write N or T")
    return TRANSPOSED if text.upper() == "T" else DENSE
