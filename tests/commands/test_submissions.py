"""Marking what a class hands in, however it is packed, and Gradescope's autograder."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import pytest
from support import ROOT, rows, run

from triton_mutate.grader.formats.assignments import read_assignments
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.classroom.roster import read_roster

pytestmark = pytest.mark.slow

CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz (77),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,10.00,(read only)
"Ash, Sam",51,1001,sam1@example.org,A,9,90
"Ash, Sam",52,1002,sam2@example.org,A,,
"Birch, Zoë",53,1003,zoe@example.org,B,,
"Cedar, Kim",54,1004,kim@example.org,B,,
"Dunn, Lee",55,1005,lee@example.org,B,,
"Elm, Max",56,1006,max@example.org,B,,
"Student, Test",99,,0a1b2c3d4e5f,A,,
"""
MOODLE = (
    '"First name",Surname,"ID number",Institution,"Email address","Quiz (Real)"\nSam,Ash,1001,,Sam1@example.org,-\n'
)


class Class:
    def __init__(self, folder):
        self.key = folder / "class/key"
        self.entries = read_manifest(self.key)
        self.hands = {student.id: sorted(student.exercises) for student in read_assignments(self.key).students}

    def solved(self, student, number):
        """An exercise's id and its solution. Number 0 is the own op's, and 1 is relu's."""
        name = self.hands[student][number]
        return name, self.entries[name].solution

    def grade(self, *arguments):
        return run("grade", *arguments, "--exercises", self.key, "--device", "cpu", "-j", 1)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("submissions")
    (folder / "roster.csv").write_text(CANVAS)
    shutil.copytree(ROOT / "docs/examples/leaky_relu", folder / "leaky_relu")
    options = "--op", "relu", "leaky_relu", "--fault", "strip_boundary_mask", "off_by_one_mask", "--device", "cpu"
    result = run("mutate", "assign", "roster.csv", *options, "--no-vary", cwd=folder)  # so that one answer serves all
    assert result.returncode == 0, result.stderr
    return Class(folder)


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(files):
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def notebook(code):
    cells = [("markdown", "# My fix"), ("code", "! pip install triton\n%matplotlib inline"), ("code", code)]
    return json.dumps({"cells": [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in cells]})


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_gradebooks_are_rosters(course, tmp_path):
    assert list(course.hands) == ["1001", "1002", "1003", "1004", "1005", "1006"]
    (person,) = read_roster(write(tmp_path, {"moodle.csv": MOODLE}) / "moodle.csv")
    assert (person.name, person.id, person.email) == ("Sam Ash", "1001", "Sam1@example.org")
    split_names = "LastName,FirstName,ID,Section,Quiz (77)\n    Points Possible,,,,10\nAsh,Sam,51.0,A,9\n"
    assert [*map(str, read_roster(write(tmp_path, {"canvas.csv": split_names}) / "canvas.csv"))] == ["Sam Ash (51)"]


def test_a_class_is_marked_however_it_packed_its_work(course, tmp_path):
    own, relu = (course.solved("1001", number)[1] for number in (0, 1))
    files = {
        "ashsam_51_9001_work.zip": zipped({f"1002/{course.hands['1001'][0]}/fix.py": own, "__MACOSX/._fix.py": "x"}),
        "ashsam_LATE_51_9002_fix-1.py": relu,
        f"1002 (1)/hw/{course.hands['1002'][1]} copy/my_answer.py": relu,
        "1002 (1)/essay.pdf": "%PDF",
        "Zoe Birch_7_assignsubmission_file/relu.ipynb": notebook(relu),
        "Zoe Birch_7_assignsubmission_file/broken.zip": "not a zip",
        "1004/first/fix.py": relu,
        "1004/second/fix.py": relu.replace("1024", "512"),
        "hw1-1005/bomb.zip": zipped({"fix.py": " " * 2**27}),
        "stranger/fix.py": relu,
    }
    (tmp_path / "all.zip").write_bytes(zipped(files))
    result = course.grade(
        tmp_path / "all.zip", *(f"--report={kind}={tmp_path / kind}" for kind in ("csv", "canvas", "moodle"))
    )
    left_out = re.findall(r"Left out .*?all\.zip/(.*?):", result.stderr)
    assert sorted(Path(name).name for name in left_out) == ["broken.zip", "essay.pdf", *["fix.py"] * 4]
    totals = {"1001": "2", "1002": "1", "1003": "1", "1004": "", "1005": "0", "1006": "0"}
    points, *students = table(tmp_path / "canvas")
    assert list(points.values()) == ["Points Possible", "", "", "", "", "2"]
    assert students[1] == {
        "Student": "Ash, Sam",
        "ID": "52",
        "SIS User ID": "1002",
        "SIS Login ID": "sam2@example.org",
        "Section": "A",
        "triton-mutate": "1",
    }
    assert {row["SIS User ID"]: row["triton-mutate"] for row in students} == totals
    assert {row["ID number"]: row["triton-mutate"] for row in table(tmp_path / "moodle")} == totals
    assert {row["id"]: row["total"] for row in table(tmp_path / "csv")} == totals
    assert table(tmp_path / "moodle")[2]["Email address"] == table(tmp_path / "csv")[4]["email"] == "zoe@example.org"
    assert all(f"Ash, Sam ({number})" in result.stdout for number in (1001, 1002))


def test_a_file_that_fits_two_namesakes_or_cannot_be_unpacked_gives_no_zero(course, tmp_path):
    write(tmp_path / "all", {"Sam Ash_7_assignsubmission_file/fix.py": course.solved("1001", 1)[1], "1004.rar": "x"})
    result = course.grade(tmp_path / "all", f"--report=moodle={tmp_path / 'moodle'}")
    assert "fits Ash, Sam (1001) and Ash, Sam (1002)" in result.stderr
    assert [row["triton-mutate"] for row in table(tmp_path / "moodle")] == ["", "", "0", "", "0", "0"]


def gradescope(course, upload, *options):
    result = course.grade(upload, f"--report=gradescope={upload.parent}/results.json", *options)
    return json.loads((upload.parent / "results.json").read_text()), result


def test_one_answer_under_every_id_counts_once(course, tmp_path):
    _, relu = course.solved("1001", 1)
    results, _ = gradescope(course, write(tmp_path / "upload", {f"{name}/fix.py": relu for name in course.entries}))
    assert (results["score"], len(results["tests"])) == (1, 2)


def test_an_upload_in_a_students_own_folder_shows_no_classmate(course, tmp_path):
    name, relu = course.solved("1003", 1)
    results, result = gradescope(course, write(tmp_path / "upload", {f"1003/{name}/fix.py": relu}))
    assert (results["score"], len(results["tests"]), "Ash" in json.dumps(results) + result.stdout) == (1, 2, False)


def test_an_empty_upload_scores_nothing_and_an_unknown_student_gets_no_score(course, tmp_path):
    write(tmp_path, {"submission_metadata.json": '{"users": []}'})  # an instructor's trial
    results, result = gradescope(course, write(tmp_path / "upload", {}))
    assert (results["score"], len(results["tests"]), result.returncode) == (0, 2, 1)
    results, result = gradescope(course, tmp_path / "upload", "--student", "Sam Ash")
    assert ("score" in results, "fits 2 students" in results["output"], result.returncode) == (False, True, 2)


def test_a_handout_of_an_own_op_is_graded_as_its_readme_says_and_holds_no_answer(course, tmp_path):
    name, solution = course.solved("1001", 0)
    handout = shutil.copytree(course.key.parent / "handouts/1001" / name, tmp_path / "work" / name)
    assert not any(solution.partition("\n")[2] in file.read_text() for file in handout.rglob("*.*"))
    words = shlex.split(re.search("`(grade .*?)`", (handout / "README.md").read_text())[1])
    options = {"cwd": handout, "env": os.environ | {"XDG_STATE_HOME": str(tmp_path)}}
    assert run(*words, **options).returncode == 1
    (handout / "fix.py").write_text(solution)
    assert run(*words, **options).returncode == 0
    result = course.grade(handout.parent, "--student", "sam1@example.org", "--json")
    assert (sorted(row["verdict"] for row in rows(result)), result.stderr) == (["fail", "pass"], "")


@pytest.fixture
def autograder(course, tmp_path):
    """Lays the bundle out as Gradescope does, and runs it on an upload. This Python stands in for `setup.sh`."""
    assert run("mutate", "gradescope", course.key, "--out", tmp_path / "autograder.zip").returncode == 0
    root = tmp_path / "autograder"
    with zipfile.ZipFile(tmp_path / "autograder.zip") as archive:
        assert all(archive.getinfo(name).external_attr >> 16 & 0o111 for name in ("setup.sh", "run_autograder"))
        archive.extractall(root / "source")
    Path(shutil.copy(root / "source/run_autograder", root)).chmod(0o755)
    subprocess.run(["bash", "-n", root / "source/setup.sh"], check=True)

    def submit(files, email, python=Path(sys.executable).parent):
        write(root / "submission", files)
        write(root, {"submission_metadata.json": json.dumps({"id": 1, "users": [{"email": email, "name": "Any"}]})})
        environment = {"PATH": f"{python}:/usr/bin:/bin", "HOME": str(tmp_path)}
        status = subprocess.run("./run_autograder", cwd=root, env=environment, capture_output=True).returncode
        return status, json.loads((root / "results/results.json").read_text())

    return submit


def test_the_autograder_marks_the_uploader_on_their_own_exercises(course, autograder):
    others = next(name for name in course.entries if name.startswith("relu") and name not in course.hands["1002"])
    files = {"fix.py": course.solved("1002", 0)[1], f"1001/{others}/fix.py": course.entries[others].solution}
    status, results = autograder(files, "SAM2@example.org")
    assert (status, results["score"], sorted(test["name"] for test in results["tests"])) == (0, 1, course.hands["1002"])
    assert f"{others} is not one of this student's exercises" in results["output"]


def test_the_autograder_gives_no_score_for_a_failure_of_its_own(autograder, tmp_path):
    broken = write(tmp_path / "bin", {"python": "#!/bin/sh\nexit 137\n"})
    (broken / "python").chmod(0o755)
    for (status, results), said in (
        (autograder({}, "nobody@example.org"), "is not in the class"),
        (autograder({}, "zoe@example.org", broken), "stopped before"),
    ):
        assert (status != 0, "score" in json.dumps(list(results)), said in results["output"]) == (True, False, True)
