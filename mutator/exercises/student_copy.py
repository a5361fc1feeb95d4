"""A harvested op as a student may have it. Its kernel is the answer, so what that computes goes in its place."""

from pathlib import Path

from msgspec.structs import replace

from triton_mutate.grader.checks.answers import stored_form, usual_values
from triton_mutate.grader.checks.oracle import THOROUGH_RUNS, draw_answers
from triton_mutate.grader.formats.known_ops import op_digest
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.confinement import why_unavailable
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.seeds import Op
from triton_mutate.seeds.harvested.cases import LaunchSpec
from triton_mutate.seeds.harvested.folder import LICENCE, write_folder


def student_files(op: Op, key: Path) -> dict[str, bytes]:
    """The copy's files by their names. It is made once, and kept with the class's key.

    It can judge a kernel on each launch's usual values, but on no fresh ones, and not its speed.
    """
    if not (folder := key / ".copies" / f"{op.name}-{op_digest(op)}").exists():
        folder.parent.mkdir(exist_ok=True)
        # With no sandbox, the exercises were proven only because the user has said that this op is trusted.
        with Grader(Settings(Device.CPU, trusted=bool(why_unavailable()))) as grader:
            _write_copy(grader, op, folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def _write_copy(grader: Grader, op: Op, folder: Path) -> None:
    spec = op.spec
    assert isinstance(spec, LaunchSpec)
    launches = (*spec.harvested.launches, spec.harvested.timing)
    values = {name: spec.read(name) for launch in launches for buffer in launch.buffers if (name := buffer.values)}
    for case in spec.launches:
        with grader.recording_of_harvested(op.source.encode(), op, grader.settings.timeout) as original:
            answers = draw_answers(case, original, usual_values(case))
        values.update(stored_form(case, answers, answers.expected(THOROUGH_RUNS)))
    licence = (op.folder / LICENCE).read_bytes() if (op.folder / LICENCE).is_file() else b""
    write_folder(folder, "", replace(spec.harvested, has_answers=True), values, licence)
