"""Finds ops. Loading a folder runs its `spec.py` with no sandbox, so data may name only one that the user has."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import platformdirs

from triton_mutate.base import package
from triton_mutate.base.errors import UsageError
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.variants import variant_digest, variant_of
from triton_mutate.seeds import Op, OpError, load_op, op_names
from triton_mutate.seeds.harvested.folder import RECORD, VALUES, is_harvested
from triton_mutate.seeds.variants.varied_op import VariedOp


def find_op(name: str) -> Op:
    """An op that the user named. From then on, manifests may name its folder too."""
    op = _load(name)
    if not op.built_in and not op.harvested:
        for mark in _trust_marks(op.folder):
            with contextlib.suppress(OSError):
                mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                mark.touch()
                break
    return op


def find_ops(names: Iterable[str]) -> list[Op]:
    """The ops that the user named, each once. A folder of harvested ops stands for all of them."""
    ops: list[Op] = []
    for name in names:
        folder = Path(name)
        is_one = name.lower() in op_names() or is_harvested(folder) or (folder / "spec.py").exists()
        inner = [] if is_one else sorted(str(record.parent) for record in folder.glob(f"[!.]*/{RECORD}"))
        ops += map(find_op, inner or [name])
    return list(dict.fromkeys(ops))


def op_of(entry: Entry, folder: Path) -> Op:
    """The op of an exercise from the manifest in `folder`."""
    place = (folder / entry.op_folder).resolve() if entry.op_folder else None
    return variant_of(known_op(place or entry.op, f"the exercise {entry.id}"), entry.variation, entry.seed)


def known_op(which: str | Path, needer: str) -> Op:
    """A built-in op by its name, or one by its folder if the user has named that before."""
    if isinstance(which, str):
        if which not in op_names():
            raise UsageError(f"{needer} is for the unknown op {which!r}")
    elif _has_code(which) and not any(map(_is_own, _trust_marks(which))):
        raise UsageError(f"{needer} needs the op in {which}. If you trust its spec.py, name it once with --op")
    return _load(str(which))


def require_seed(op: Op, purpose: str) -> None:
    if not op.source:
        raise UsageError(
            f"{purpose} needs a seed, and {op.folder} has no kernel.py. Add a right one, or use --task write"
        )


@cache
def op_digest(op: Op) -> str:
    """Of the seed, the contract and the cases. Line endings and blank lines make no difference."""
    if isinstance(op, VariedOp):
        return variant_digest(op, op_digest(op.base))
    shared = sorted(package.folder_of("seeds").glob("*.py")) if op.built_in else []
    files = [*(file for file in op.files if file.name != VALUES), *shared]  # op.json has the values' digests
    lines = (line.rstrip() for file in files for line in file.read_text("utf-8-sig", "replace").splitlines())
    return hashlib.sha256("\n".join(filter(None, lines)).encode()).hexdigest()[:16]


def _has_code(folder: Path) -> bool:
    return (folder / "spec.py").is_file() and not is_harvested(folder)


def _load(name: str) -> Op:
    try:
        return load_op(name)
    except OpError as error:
        raise UsageError(str(error)) from None


def _trust_marks(folder: Path) -> list[Path]:
    """Where it is noted that the user has named an op. The second place serves if the home folder is read-only."""
    name = hashlib.sha256((folder / "spec.py").read_bytes()).hexdigest()
    return [
        platformdirs.user_state_path("triton-mutate") / "trusted-ops" / name,
        Path(tempfile.gettempdir(), f"triton-mutate-trusted-ops-{os.getuid()}", name),
    ]


def _is_own(mark: Path) -> bool:
    """Another user could have made one in the temporary folder."""
    return os.path.exists(mark) and all(path.lstat().st_uid == os.getuid() for path in (mark, mark.parent))
