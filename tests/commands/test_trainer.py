"""`mutate train` in a pseudo-terminal, the whole course, and `mutate hint` and `mutate solution`."""

import contextlib
import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from support import command, rows, run, wait_for

from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.mutator.exercises.folder import write_exercises
from triton_mutate.mutator.exercises.proof import Draft, prove
from triton_mutate.mutator.faults import find_fault
from triton_mutate.mutator.mutants import find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.trainer.course import TO_WRITE, TOPICS
from triton_mutate.mutator.trainer.exercise import Exercise
from triton_mutate.mutator.trainer.lessons import lesson_pages
from triton_mutate.mutator.trainer.progress import read_progress
from triton_mutate.seeds import load_op

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("learner")
    assert run("mutate", "train", "--device", "cpu", cwd=home, input="q").returncode == 0
    return home / "triton-course"


@pytest.fixture
def course(made, tmp_path):
    return shutil.copytree(made, tmp_path / "triton-course")


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.written = descriptor, b""

    def shows(self, text, after=""):
        """Press keys, and wait until the screen has `text`. Returns the screen."""

        def screen():
            while select.select([self.descriptor], [], [], 0.02)[0]:
                self.written += os.read(self.descriptor, 2**16)
            last = re.sub(r"\x1b\[[\d;?]*\w", "", self.written.decode(errors="ignore").rpartition("\x1b[2J")[2])
            return text in " ".join(last.split()) and last

        os.write(self.descriptor, after.encode())
        return wait_for(screen)


@contextlib.contextmanager
def training(course, *arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "1"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        command("mutate", "train", "--device", "cpu", *arguments), cwd=course.parent, env=environment, **streams
    ) as process:
        try:
            yield (terminal := Terminal(ours))
            terminal.shows("progress is saved", after="q")
            assert process.wait(30) == 0
            assert not re.search(rb"\x1b\[[\d;]*[39]\dm", terminal.written)  # no colour
        finally:
            process.kill()


def save(exercise, text):
    """As editors do: write another file, and rename it."""
    exercise.file.with_suffix(".tmp").write_text(text)
    exercise.file.with_suffix(".tmp").rename(exercise.file)


def test_a_learners_first_sitting(course):
    first = Exercise.at(course)
    unmasked_store = first.entry.solution.replace("x + y, mask=mask", "x + y")
    with training(course) as terminal:
        assert "Lesson: masks" in terminal.shows("FAIL out_of_bounds")
        terminal.shows("(page 2 of 3)", after=" ")
        screen = terminal.shows("[d]ebug", after="  ")
        assert "masks: vector_add (1 of" in screen
        assert "FAIL out_of_bounds" in screen
        assert max(map(len, screen.splitlines())) <= 80
        terminal.shows("which is outside the tensor", after="d")
        assert "offsets: int32[1024]" in terminal.shows("After line 13", after="n\x1b[C\x1b[C\x1b[Dn")
        terminal.shows("in a browser", after="o")
        assert first.file.with_name("debug.html").exists()
        terminal.shows("does not pass yet", after="qn")
        terminal.shows(first.hints[0], after="h")
        save(first, unmasked_store)
        terminal.shows("writes offset 37")
        save(first, first.entry.solution.replace("x + y, mask", "x - y, mask"))
        terminal.shows("FAIL wrong_values")
        save(first, unmasked_store + "# once more\n")
        terminal.shows("the same code as attempt 1")
        terminal.shows("kept as", after="r")
        assert first.file.with_name("fix.1.py").read_text() == unmasked_store + "# once more\n"
        assert first.file.read_text() == first.entry.source
        first.file.write_text(first.entry.solution)
        screen = terminal.shows("[n]ext")
        assert all(part in screen for part in ("PASS", "strip_boundary_mask", "Cause"))
        terminal.shows("relu (2 of", after="n")
        terminal.shows("(3 of", after="s")
        assert "+\N{NO-BREAK SPACE}vector_add  s\N{NO-BREAK SPACE}relu  >" in terminal.shows("Any other key", after="l")
    with training(course) as terminal:
        terminal.shows("1 passed")
        assert "(3 of" in terminal.shows("[h]int")
    assert [attempt.reason for attempt in read_progress(course).work[first.entry.id].failed] == [
        "out_of_bounds",
        "wrong_values",
    ]


def test_a_speed_exercise_is_done_by_its_estimate_with_no_gpu(course):
    with training(course, "speed") as terminal:
        terminal.shows("FAIL recompiles")
        assert "programs, each for only" in " ".join(terminal.shows("FAIL too_slow", after="ss").split())
        exercise = Exercise.at(course)
        save(exercise, exercise.entry.source.replace("BLOCK_SIZE=64", "BLOCK_SIZE=128"))
        terminal.shows("UNVERIFIED")
        terminal.shows("does not pass yet", after="n")
        save(exercise, exercise.entry.source.replace("BLOCK_SIZE=64", "BLOCK_SIZE=2048"))
        terminal.shows("By the estimate")
        assert read_progress(course).work[exercise.entry.id].estimated
        terminal.shows("speed: swiglu", after="n")
        assert "~\N{NO-BREAK SPACE}relu" in terminal.shows("Any other key", after="l")


@pytest.mark.campaign
def test_the_whole_course(course):
    entries, lessons = read_manifest(course), read_progress(course).course
    steps = [(topic, *step) for topic, pairs in TOPICS.items() for step in (*pairs, (TO_WRITE[topic], "write"))]
    assert all("```" in page for topic in TOPICS for page in lesson_pages(topic)) and all(map(lesson_pages, TOPICS))
    assert [(lesson.topic, entries[lesson.id].op, entries[lesson.id].fault) for lesson in lessons] == steps
    exercises = [Exercise(course, entry) for entry in entries.values()]
    assert all(len(set(exercise.hints)) == 3 and exercise.entry.fault in exercise.solution for exercise in exercises)
    for exercise in [
        exercise for exercise in exercises if exercise.entry.task == "write" and exercise.entry.op != "relu"
    ]:
        shutil.rmtree(exercise.file.parent)  # their solutions are seeds, which other tests grade
        exercises.remove(exercise)
    for decided in ("fail", "pass"):
        verdicts = [row["verdict"] for row in rows(run("grade", course, "--json", "--device", "cpu"))]
        assert verdicts == [decided] * len(exercises)
        for exercise in exercises:
            exercise.file.write_text(exercise.entry.solution)


def test_hints_and_solutions_outside_the_loop(course):
    current = Exercise.at(course)
    assert run("mutate", "hint", cwd=course.parent).stdout == f"Hint 1 of 3: {current.hints[0]}\n"
    assert run("mutate", "hint", cwd=current.file.parent).stdout.count("\n") == 2
    assert "strip_boundary_mask" in run("mutate", "solution", current.file).stdout
    assert run("mutate", "solution", "--source", course).stdout == current.entry.solution
    assert current.file.read_text() == current.entry.source
    assert run("mutate", "hint", cwd=course.parent.parent).returncode == 2


def test_hints_leave_out_a_bug_that_is_mended(tmp_path):
    op, faults = load_op("dropout"), map(find_fault, ("unscaled_program_id", "strip_boundary_mask"))
    draft = Draft(op, tuple(next(find_mutants(Source(op.source), [fault])) for fault in faults))
    with Pool(Settings(Device.CPU), 1) as pool:
        (written,) = write_exercises(tmp_path, list(prove(pool, [draft])))
    exercise = Exercise.at(written.path)
    offsets, mask = exercise.entry.changes
    assert run("mutate", "hint", exercise.file).stdout == f"Hint 1 of 6: {offsets.hints[0]}\n"
    for number, mending in enumerate(("pid * BLOCK_SIZE + tl.arange", "BLOCK_SIZE * pid + tl.arange"), 1):
        exercise.file.write_text(exercise.entry.source.replace("pid + tl.arange", mending))
        said, *hints = run("mutate", "hint", exercise.file).stdout.splitlines()
        assert "mended one bug" in said
        assert hints == [f"Hint {at} of 3: {hint}" for at, hint in enumerate(mask.hints[:number], 1)]


def test_damaged_progress_is_reported_and_kept(course):
    (course / "progress.json").write_text("{oops")
    result = run("mutate", "train", "--dir", course, input="q")
    assert (result.returncode, (course / "progress.json").read_text()) == (2, "{oops")
    assert "progress.json" in result.stderr
