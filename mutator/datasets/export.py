"""Writes a folder of exercises as a dataset, with a record of where it came from."""

import hashlib
import io
import json
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import write_atomically
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.mutator.datasets.formats import FORMATS, Example, Row

VERSION = 1


def assign_splits(sizes: Mapping[str, int]) -> dict[str, str]:
    """A split for each family of ops. About a tenth of the families go to each of `dev` and `test`: the smallest."""
    families = sorted(sizes, key=lambda family: (sizes[family], family))
    held_out = (["dev", "test"] * max(len(families) // 10, 1))[: len(families) - 1]
    return dict.fromkeys(families, "train") | dict(zip(families, held_out, strict=False))


def export(exercises: Exercises, name: str, out: Path, split: str | None = None) -> Counter[str]:
    """Write `out`, as Parquet if its name says so and else as JSON Lines. Returns how many rows each split has."""
    record_file = out.with_name(f"{out.name}.record.json")
    if (
        out.exists()
        and out.stat().st_size
        and _sha256(out.read_bytes()) not in (record_file.read_text() if record_file.exists() else "")
    ):
        raise UsageError(f"{out} exists, and is not an unchanged export; remove it or choose another name")
    ops = {entry.id: op_of(entry, exercises.folder) for entry in exercises.entries}
    splits = assign_splits(Counter(op.family for op in ops.values()))
    by_op: dict[str, list[Entry]] = defaultdict(list)
    for entry in exercises.entries:
        by_op[entry.op].append(entry)
    examples = []
    for entries in by_op.values():
        for index, entry in enumerate(entries):
            others = (entries[(index + step) % len(entries)] for step in range(1, len(entries)))
            sibling = next((other for other in others if other.fault != entry.fault), None)
            examples.append(Example(entry, ops[entry.id], splits[ops[entry.id].family], sibling))
    examples = [
        each for each in examples if split in (None, each.split) and (each.entry.solution or name in ("trl", "verl"))
    ]
    if not examples:
        raise UsageError(f"the {split} split is empty: these exercises come from only {len(splits)} families of ops")
    content = _encode([FORMATS[name](each) for each in examples], out)
    counts = Counter(each.split for each in examples)
    record = {
        "version": VERSION,
        "format": name,
        "sha256": _sha256(content),
        "rows": counts,
        "splits": splits,
        "exported_with": {
            "python": platform.python_version(),
            **{each: metadata.version(each) for each in ("triton-mutate", "triton", "torch")},
        },
        "machine": platform.platform(),
        "proven_with": sorted({f"Triton {each.entry.triton} for {each.entry.target}" for each in examples}),
        "timed_on": sorted({where for each in examples if (where := each.entry.evidence.measured_on)}),
        "seed_sha256": {each.op.name: _sha256(each.op.source.encode()) for each in examples},
        "spec_sha256": {
            op.name: _sha256((op.folder / "spec.py").read_bytes()) for op in {each.op for each in examples}
        },
        "exercise_sha256": {each.entry.id: _sha256(each.entry.source.encode()) for each in examples},
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    write_atomically(record_file, json.dumps(record, indent=2, sort_keys=True).encode() + b"\n")
    return counts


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
