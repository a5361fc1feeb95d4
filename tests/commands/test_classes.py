"""For instructors: dealing exercises from a roster, and grading what comes back."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import run

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.classroom.roster import read_roster

pytestmark = pytest.mark.slow

ROSTER = "Name,Student ID\nStudent Å,s1\n=1+1 <b>[red]\x1b[2J,../s2\nStudent C,s3\n"


def try_to_assign(folder, roster, *options):
    (folder / "roster.csv").write_text(roster)
    faults = "--fault", "strip_boundary_mask", "off_by_one_mask"
    return run(
        "mutate", "assign", "roster.csv", "--op", "relu", "softplus", *faults, "--device", "cpu", *options, cwd=folder
    )


def assign(folder, roster, *options):
    result = try_to_assign(folder, roster, *options)
    assert (result.returncode, "\x1b" in result.stdout) == (0, False), result.stderr
    return {hand.name: sorted(path.name for path in hand.iterdir()) for hand in (folder / "class/handouts").iterdir()}


@pytest.fixture(scope="module")
def dealt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    return folder, assign(folder, ROSTER)


def test_each_student_gets_other_exercises_of_the_same_ops_and_difficulty_and_no_answers(dealt):
    folder, hands = dealt
    entries = read_manifest(folder / "class/key")
    assert sorted(hands) == ["s1", "s2", "s3"]
    assert len({entries[name].seed for hand in hands.values() for name in hand}) == 6
    assert len({tuple((entries[name].op, entries[name].difficulty) for name in hand) for hand in hands.values()}) == 1
    assert {path.name for path in (folder / "class/handouts").rglob("*") if path.is_file()} == {"fix.py", "README.md"}


def test_a_late_student_changes_nothing_for_the_others(dealt, tmp_path):
    folder = shutil.copytree(dealt[0], tmp_path / "copy")
    hands = assign(folder, ROSTER.replace("ID\n", "ID\nStudent D,a0\n"))
    assert len(hands.pop("a0")) == 2
    assert len({(entry.op, entry.variation.meaning) for entry in read_manifest(folder / "class/key").values()}) == 8
    assert hands == dealt[1]


def test_other_options_for_the_same_class_are_refused(dealt, tmp_path):
    folder = shutil.copytree(dealt[0], tmp_path / "copy")
    for options in (["--op", "row_sum"], ["--each", 1], ["--seed", 1], ["--no-vary"]):
        result = try_to_assign(folder, ROSTER, *options)
        assert (result.returncode, "was dealt with --op relu softplus" in result.stderr) == (2, True)


def test_a_roster_with_other_columns_enrols_no_one_twice_and_hints_can_be_allowed(dealt, tmp_path):
    folder = shutil.copytree(dealt[0], tmp_path / "copy")
    handout = folder / "class/handouts/s1" / dealt[1]["s1"][0]
    assert "cannot tell" in try_to_assign(folder, "email\na@example.org\n").stderr
    assert "only if its instructor" in run("mutate", "hint", handout).stderr
    assert assign(folder, 'Email,Name\na@example.org,"A, Student"\nc@example.org,Student C\n', "--hints", 2) == dealt[1]
    said = [run("mutate", "hint", cwd=handout).stdout for _ in range(3)]
    assert [text.count("Hint") for text in said] == [1, 2, 2]
    assert run("mutate", "solution", handout).returncode == 2


def test_git_takes_the_handouts_and_not_the_key(dealt, tmp_path):
    folder = shutil.copytree(dealt[0], tmp_path / "copy")
    added = subprocess.run(
        "git init -q && git add -A && git ls-files", shell=True, cwd=folder, capture_output=True, text=True
    )
    assert ("class/handouts/s1" in added.stdout, "class/key" in added.stdout) == (True, False)


def test_grading_a_class(dealt, tmp_path):
    (folder, hands), back = dealt, tmp_path / "back"
    entries = read_manifest(folder / "class/key")
    shutil.copytree(folder / "class/handouts", back)
    for name in hands["s1"]:
        (back / "s1" / name / "fix.py").write_text(entries[name].solution)
    cheat, link = (back / "s2" / name / "fix.py" for name in hands["s2"])
    cheat.write_text("# triton-mutate: op=softplus task=debug\nraise ValueError('</failure>\\x00=cmd')\n")
    link.unlink()
    link.symlink_to(folder / "class/key/manifest.jsonl")
    shutil.rmtree(back / "s3")
    reports = [f"--report={kind}={tmp_path / kind}" for kind in ("csv", "junit", "gradescope")]
    result = run("grade", back, "--exercises", folder / "class/key", "--device", "cpu", *reports)
    assert (result.returncode, "\x1b" in result.stdout) == (1, False)
    assert "2 pass, 4 fail" in result.stdout

    table = list(csv.DictReader((tmp_path / "csv").open(encoding="utf-8")))
    assert sorted((row["student"][:9], row["verdict"]) for row in table) == sorted(
        [("Student Å", "pass"), ("'=1+1 <b>", "fail"), ("Student C", "fail")] * 2
    )
    assert {row["message"] for row in table if row["student"] == "Student C"} == {"nothing was submitted"}
    suite = ElementTree.parse(tmp_path / "junit").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("*/failure"))) == ("6", "4", 4)
    results = json.loads((tmp_path / "gradescope").read_text())
    assert (results["score"], len(results["tests"])) == (2, 6)
    assert results["tests"][0].keys() >= {"name", "score", "max_score", "status", "output", "visibility"}


def test_a_handout_grades_itself_and_the_autograder_takes_only_a_students_own_answers(dealt, tmp_path):
    folder, hands = dealt
    entries, (relu, softplus) = read_manifest(folder / "class/key"), hands["s1"]
    handout = shutil.copytree(folder / "class/handouts/s1" / relu, tmp_path / "submission" / relu)
    (handout / "fix.py").write_text(entries[relu].solution)
    assert run("grade", "fix.py", "--device", "cpu", cwd=handout).returncode == 0
    theirs = entries[hands["s2"][1]]
    copied = theirs.seed.replace(f"def {theirs.variation.launcher}(", f"def {entries[softplus].variation.launcher}(")
    (tmp_path / "submission/other.py").write_text(copied)
    (tmp_path / "submission_metadata.json").write_text(json.dumps({"users": [{"sid": "s1"}]}))
    assert run("mutate", "gradescope", folder / "class/key", "--out", tmp_path / "a.zip").returncode == 0
    shutil.unpack_archive(tmp_path / "a.zip", tmp_path / "source")
    shutil.copy(tmp_path / "source/run_autograder", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", tmp_path / "run_autograder"], env=os.environ | {"PATH": path}, check=True)
    results = json.loads((tmp_path / "results/results.json").read_text())
    assert (results["score"], len(results["tests"])) == (1, 2)


def test_one_submission_is_graded_by_the_key_whatever_it_brings(dealt, tmp_path):
    folder, hands = dealt
    entries, (relu, softplus) = read_manifest(folder / "class/key"), hands["s1"]
    (tmp_path / softplus).mkdir()
    (tmp_path / softplus / "fix.py").write_text(entries[relu].solution)
    own = json.loads((folder / "class/key/manifest.jsonl").read_text().partition("\n")[0]) | {"id": softplus}
    (tmp_path / "manifest.jsonl").write_text(json.dumps(own))
    run(
        "grade",
        tmp_path,
        "--exercises",
        folder / "class/key",
        "--device",
        "cpu",
        "--report",
        f"gradescope={tmp_path}/r.json",
    )
    assert json.loads((tmp_path / "r.json").read_text())["score"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "name,email\nStudent A,a@example.org\nStudent B,b@example.org\n",
        "\ufeffClass\r\n\r\nFirst Name;Last Name;EMAIL\r\nStudent;A;A@example.org\r\n;;\r\nStudent;B;b@example.org",
        "name,email\nStudent\xa0A,a@example.org\nStudent  B,b@example.org\n",
        'Email\tFull_Name\n a@example.org \t"Student A"\nb@example.org\tStudent B',
    ],
)
def test_rosters_as_people_save_them(tmp_path, text):
    (tmp_path / "roster.csv").write_bytes(text.encode())
    found = [(person.email.lower(), person.name) for person in read_roster(tmp_path / "roster.csv")]
    assert found == [("a@example.org", "Student A"), ("b@example.org", "Student B")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"name\nA\na\n", "line 3: 'a' is there twice"),
        (b"name\n", "no students"),
        (b"name,id\nA,2.02E+09\n", "is formatted as a number"),
        (b"name;id\nA;1 001\n", "line 2: the id 1 001 is formatted"),
        (b"name,id\nA,1\nTotal,1\n", "line 3: 'Total' is no student"),
        (b"```csv\nname\nA\n```\n", "line 4: the student has no name or id, only '```'"),
        (b"who\nA\n", "no header"),
        (b"name\n\xe9\n", "not UTF-8"),
    ],
)
def test_unclear_rosters_are_refused(tmp_path, content, complaint):
    (tmp_path / "roster.csv").write_bytes(content)
    with pytest.raises(UsageError, match=complaint):
        read_roster(tmp_path / "roster.csv")
