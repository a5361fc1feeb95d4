"""Writes a folder of exercises as a dataset, with a record of where it came from."""

import hashlib
import io
import json
import platform
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Literal

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import is_stream, read_document, write_atomically
from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.formats.candidate import without_header
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.grader.grade import Progress
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.datasets.answers import answer_digest
from triton_mutate.mutator.datasets.formats import EXPLAINED, FORMATS, REWARDED, Example, Row
from triton_mutate.mutator.datasets.observations import observe_all
from triton_mutate.mutator.datasets.wrong_repairs import prove_wrong_repairs
from triton_mutate.seeds import Op, load_op, op_names
from triton_mutate.seeds.harvested.folder import RECORD
from triton_mutate.seeds.variants.varied_op import VariedOp

VERSION = 1
SPLITS = ("train", "dev", "test")
_HELD_OUT = {"reduction": "dev", "softmax": "test"}  # of the built-in families; this must never change


class _Record(msgspec.Struct):
    splits: dict[str, Literal["train", "dev", "test"]]


@dataclass(frozen=True)
class Exported:
    rows: dict[str, int]  # of each split that was asked for, even if it has none
    need_a_gpu: int  # rows that no reply can pass on the CPU
    answers: int  # that differ in more than their names
    unpaired: int  # exercises that were left out, since no wrong repair of them was found


def export(
    exercises: Exercises,
    name: str,
    out: Path,
    split: str | None = None,
    tasks: Collection[Task] = (),
    settings: Settings | None = None,
    jobs: int | None = None,
    progress: Progress = lambda done: None,
) -> Exported:
    """Write `out`, as Parquet if its name says so and else as JSON Lines. With `tasks`, only those are written."""
    record_file = out.with_name(f"{out.name}.record.json")
    check_output(
        out,
        "an unchanged export",
        lambda path: record_file.is_file() and _sha256(path.read_bytes()) in record_file.read_text(errors="replace"),
    )
    if not is_stream(out):
        check_output(record_file, "an export's record", _is_record)
    ops = {entry.id: op_of(entry, exercises.folder) for entry in exercises.entries}
    splits = {op.family: split_of(op.family) for op in ops.values()} | _earlier_splits(out.parent)
    wanted = [entry for entry in exercises.entries if entry.task in (tasks or Task)]
    examples = [
        Example(entry, ops[entry.id], splits[ops[entry.id].family])
        for entry in wanted
        if entry.solution or name in REWARDED
    ]
    if not examples:
        raise UsageError(f"{exercises.folder} has no exercise of these tasks that the {name} format can hold")
    families = ", ".join(sorted({f"{example.op.family} ({example.split})" for example in examples}))
    if not (examples := [example for example in examples if split in (None, example.split)]):
        raise UsageError(f"the {split} split is empty; the families of these exercises are {families}")
    settings, unpaired = replace(settings or Settings(), device=Device.CPU), len(examples)
    share = 0.5 if name == "dpo" else 1.0
    if name in EXPLAINED:
        examples = _observed(examples, settings, jobs, lambda done: progress(share * done))
    if name == "dpo":
        examples = _paired(examples, settings, jobs, lambda done: progress(share + share * done))
    unpaired -= len(examples)
    seeds = {example.op.source for example in examples if example.entry.solution}
    answers = len(set(map(answer_digest, seeds)))
    content = _encode([FORMATS[name](example) for example in examples], out)
    counts = Counter(example.split for example in examples)
    unvaried = {op.base if isinstance(op, VariedOp) else op for op in (example.op for example in examples)}
    record = {
        "version": VERSION,
        "format": name,
        "sha256": _sha256(content),
        "rows": counts,
        "distinct_answers": answers,
        "splits": splits,
        "exported_with": {
            "python": platform.python_version(),
            **{library: metadata.version(library) for library in ("triton-mutate", "triton", "torch")},
        },
        "machine": platform.platform(),
        "proven_with": sorted({f"Triton {example.entry.triton} for {example.entry.target}" for example in examples}),
        "timed_on": sorted({where for example in examples if (where := example.entry.evidence.measured_on)}),
        "seed_sha256": {op.name: _sha256(op.source.encode()) for op in unvaried},
        "spec_sha256": {op.name: _sha256(_definition(op).read_bytes()) for op in unvaried},
        "exercise_sha256": {example.entry.id: _sha256(example.entry.source.encode()) for example in examples},
    }
    write_atomically(out, content)
    if not is_stream(out):
        write_atomically(record_file, json.dumps(record, indent=2, sort_keys=True).encode() + b"\n")
    need_a_gpu = sum(example.entry.task.needs_gpu for example in examples) if name in REWARDED else 0
    return Exported({part: counts[part] for part in SPLITS if split in (None, part)}, need_a_gpu, answers, unpaired)


def _observed(examples: list[Example], settings: Settings, jobs: int | None, progress: Progress) -> list[Example]:
    faulty = [example for example in examples if example.entry.changes]
    pairs = [(example.exercise, without_header(example.entry.solution)) for example in faulty]
    seen = {}
    for observations, example in zip(observe_all(pairs, settings, jobs), faulty, strict=True):
        seen[example.entry.id] = observations
        progress(len(seen) / len(faulty))
    return [replace(example, seen=seen.get(example.entry.id)) for example in examples]


def _paired(examples: list[Example], settings: Settings, jobs: int | None, progress: Progress) -> list[Example]:
    """Without those for which no wrong repair is found."""
    pairs = [(example.exercise, without_header(example.solution)) for example in examples]
    with Pool(settings, jobs) as pool:
        found = prove_wrong_repairs(pool, pairs, progress)
    if not any(found):
        raise UsageError("no wrong repair was found for any of these exercises, so there are no pairs")
    return [replace(example, wrong=wrong) for example, wrong in zip(examples, found, strict=True) if wrong]


def _definition(op: Op) -> Path:
    return op.folder / (RECORD if op.harvested else "spec.py")


def split_of(family: str) -> str:
    """It depends on nothing but the name, so it is the same in every pool. Of own families, a tenth go to each side."""
    if family in {load_op(name).family for name in op_names()}:
        return _HELD_OUT.get(family, "train")
    return {0: "dev", 1: "test"}.get(int(_sha256(family.encode()), 16) % 10, "train")


def _is_record(path: Path) -> bool:
    return b'"exercise_sha256"' in path.read_bytes()


def _earlier_splits(folder: Path) -> dict[str, str]:
    """Those of the exports in a folder. The first release chose by the pool; a family that was trained on stays so."""
    records = (
        read_document(file, _Record, VERSION) for file in sorted(folder.glob("*.record.json")) if _is_record(file)
    )
    found = [pair for record in records if record for pair in record.splits.items()]
    return dict(sorted(found, key=lambda pair: -SPLITS.index(pair[1])))


def _encode(rows: list[Row], out: Path) -> bytes:
    if out.suffix.lower() != ".parquet":
        return msgspec.json.Encoder().encode_lines(rows)
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError("Parquet needs pyarrow; install triton-mutate with its `parquet` extra") from None
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
