"""The zip that Gradescope builds an autograder from. It holds the key, any own ops, and this very package."""

import io
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import msgspec

from triton_mutate.base import package
from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import write_atomically
from triton_mutate.grader.formats import manifest
from triton_mutate.grader.formats.assignments import read_assignments
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.paths import ASSIGNMENTS_FILE
from triton_mutate.grader.formats.reports import without_score

_COMMENT = b"An autograder, written by triton-mutate"
_SETUP = """#!/usr/bin/env bash
# Gradescope runs this once, to build its image. uv brings a Python that is new enough.
set -euo pipefail
cd "$(dirname "$0")"
apt-get update
apt-get install -y libseccomp2 python3-venv
python3 -m venv ../bootstrap
../bootstrap/bin/pip install uv
../bootstrap/bin/uv venv --python 3.11 ../venv
../bootstrap/bin/uv pip install --python ../venv --torch-backend cpu --no-cache --compile-bytecode -r requirements.txt
"""
_RUN = """#!/usr/bin/env bash
# Gradescope runs this in /autograder, for each submission. It names the student in submission_metadata.json.
cd "$(dirname "$0")"
export PATH="$PWD/venv/bin:$PATH" PYTHONPATH="$PWD/source/lib"
mkdir -p results
cp source/unfinished.json results/results.json
python -P - <<'PYTHON'
from pathlib import Path

from triton_mutate.cli.grade import main
from triton_mutate.grader.formats.known_ops import find_op

for spec in Path("source").glob("ops/*/spec.py"):
    find_op(str(spec.parent))  # these are the instructor's own, so they are trusted
main("submission --exercises source/key --report gradescope=results/results.json{options}".split(), "grade")
PYTHON
status=$?
[ $status = 1 ] || [ $status = 3 ] || exit $status  # those two are verdicts, not failures
"""


def write_autograder(key: Path, out: Path, trusted: bool = False) -> int:
    """Returns the points that the assignment is worth."""
    if not (students := read_assignments(key).students):
        raise UsageError(f"{key} is not the key of a class; `mutate assign` makes one")
    check_output(out, "an autograder", _is_ours)
    files = {
        "setup.sh": _SETUP.encode(),
        "run_autograder": _RUN.replace("{options}", " --trusted" * trusted).encode(),
        "unfinished.json": without_score("the autograder stopped before it had a result").encode(),
        "requirements.txt": "".join(f"{line}\n" for line in _requirements()).encode(),
        **dict(_key_files(key)),
    }
    for folder in package.all_folders():
        files |= _tree(folder, "lib/triton_mutate" + f"/{folder.name}" * (folder != package.ROOT.resolve()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.comment = _COMMENT
        for name, content in sorted(files.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    write_atomically(out, buffer.getvalue())
    return len(students[0].exercises)


def _is_ours(path: Path) -> bool:
    return path.read_bytes().endswith(_COMMENT)


def _requirements() -> list[str]:
    """With this machine's torch and Triton, so that the marks are those that it would give."""
    ours = [line for line in metadata.requires("triton-mutate") or [] if "extra ==" not in line]
    return ours + [f"{name}=={metadata.version(name).partition('+')[0]}" for name in ("torch", "triton")]


def _key_files(key: Path) -> Iterator[tuple[str, bytes]]:
    entries = []
    for entry in manifest.read_manifest(key).values():
        if entry.op_folder:
            yield from _tree(op_of(entry, key).folder, f"ops/{entry.op}").items()
        entries.append(msgspec.structs.replace(entry, op_folder=entry.op_folder and f"../ops/{entry.op}"))
    yield f"key/{manifest.FILE_NAME}", msgspec.json.Encoder().encode_lines(entries)
    yield f"key/{ASSIGNMENTS_FILE}", (key / ASSIGNMENTS_FILE).read_bytes()


def _tree(folder: Path, name: str) -> dict[str, bytes]:
    """A folder's files under a new name, without hidden ones and caches."""
    inner = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    wanted = [file for file in inner if not any(part.startswith((".", "__pycache__")) for part in file.parts)]
    return {f"{name}/{file}": (folder / file).read_bytes() for file in wanted}
