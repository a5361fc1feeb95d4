"""Every kind of file that the first release stored still opens. `first_release/` is as that release wrote it."""

import csv
import hashlib
import json
import os
import shutil

import pytest
from support import ROOT, chat_server, generate, read_jsonl, rows, run, solve

from triton_mutate import rewards
from triton_mutate.base.errors import UsageError
from triton_mutate.grader.feedback.reproducer import check_script_output
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.suite.results import open_journal
from triton_mutate.seeds import load_op

DEBUG, SLOW, RECOMPILING, ATTENTION = "relu-e1de8282", "relu-f3202e25", "relu-ca5146e4", "flash_attention-c4a2f647"
NEWER = "graded against a newer"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(ROOT / "tests" / "stored" / "first_release", tmp_path / "old")


def grade(*arguments, cwd):
    return rows(run("grade", *arguments, "--device", "cpu", "--json", cwd=cwd))


def test_exercises_keep_their_verdicts_are_known_untouched_and_say_that_the_op_is_newer(old):
    found = grade(*(f"pool/{name}" for name in (DEBUG, SLOW, RECOMPILING)), cwd=old)
    assert [(row["verdict"], row["reason"], row["untouched"], NEWER in row["note"]) for row in found] == [
        ("fail", "out_of_bounds", True, True),
        ("fail", "too_slow", True, True),
        ("fail", "recompiles", True, True),
    ]


@pytest.mark.slow
def test_a_manifest_takes_new_exercises_and_loses_nothing(old):
    before = read_manifest(old / "pool")
    (new,) = generate(old / "pool", "--op", "softplus", "--count", 1)
    after = read_manifest(old / "pool")
    assert after == before | {new["id"]: after[new["id"]]}
    assert grade(new["path"], cwd=old)[0]["note"] is None


def test_hints_solutions_and_exports_need_none_of_todays_faults(old):
    """As if every fault had been renamed or removed."""
    no_faults = "import triton_mutate.mutator.faults as faults; faults.all_faults = faults.find_fault = None\n"
    (old / "sitecustomize.py").write_text(no_faults)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(old), str(ROOT)])}

    def mutate(*arguments):
        result = run("mutate", *arguments, cwd=old, env=environment)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    assert "line 15" in [mutate("hint", f"pool/{DEBUG}") for _ in range(3)][-1].partition("Hint 3 of 3")[2]
    assert "Cause" in mutate("solution", f"pool/{DEBUG}")
    mutate("export", "--exercises", "pool", "--format", "sft", "--out", "sft.jsonl")
    assert len(read_jsonl(old / "sft.jsonl")) == 5


@pytest.mark.slow
def test_the_solution_of_a_changed_seed_is_todays(old):
    seed = old / "leaky_relu" / "kernel.py"
    seed.write_text(seed.read_text().replace("1024", "512"))
    (exercise,) = old.glob("own/leaky*")
    (row,) = grade(exercise, "--op", "leaky_relu", cwd=old)
    assert "undoing the fault may not be enough" in row["note"]
    assert "512" in run("mutate", "solution", exercise).stdout.partition("change this too")[2]
    assert run("mutate", "solution", exercise, "--source").stdout.endswith(seed.read_text())
    for name in ("sft", "sparkproof"):
        run("mutate", "export", "--exercises", "own", "--format", name, "--out", name, cwd=old)
    assert seed.read_text() in read_jsonl(old / "sft")[0]["messages"][-1]["content"]
    assert read_jsonl(old / "sparkproof")[0]["ground_truth_code"].endswith(seed.read_text())


@pytest.mark.slow
def test_the_solution_of_the_first_attention_seed_passes(old):
    (old / "pool" / ATTENTION / "fix.py").write_text(
        run("mutate", "solution", "--source", old / "pool" / ATTENTION).stdout
    )
    assert [row["verdict"] for row in grade(f"pool/{ATTENTION}", cwd=old)] == ["pass"]


def test_a_course_goes_on_with_its_hints_and_attempts(old):
    before = json.loads((old / "course/progress.json").read_text())
    screen = run("mutate", "train", "--dir", "course", "--device", "cpu", input="q", cwd=old).stdout
    assert all(part in screen for part in ("1 of 1", "hint 1", NEWER))
    assert json.loads((old / "course/progress.json").read_text())["work"] == {
        exercise: work | {"estimated": False} for exercise, work in before["work"].items()
    }


def test_a_reproducer_is_known_as_ours_until_it_is_edited(old):
    (script,) = old.glob("course/*/repro.py")
    check_script_output(script)
    script.write_text(script.read_text().replace("import", "import ", 1))
    with pytest.raises(UsageError, match="Kept your"):
        check_script_output(script)


def test_an_op_that_was_named_stays_trusted(old):
    mark = old / "triton-mutate/trusted-ops" / hashlib.sha256((old / "leaky_relu/spec.py").read_bytes()).hexdigest()
    arguments = "mutate", "export", "--exercises", "own", "--format", "trl", "--out", "own.jsonl"
    options = {"cwd": old, "env": os.environ | {"XDG_STATE_HOME": str(old), "TMPDIR": str(old)}}
    assert "name it once" in run(*arguments, **options).stderr
    mark.parent.mkdir(parents=True)
    mark.touch()
    assert run(*arguments, **options).returncode == 0


@pytest.mark.slow
def test_a_class_is_marked_again_with_a_note_and_takes_a_late_student(old):
    before = list(csv.DictReader((old / "marks.csv").open()))
    (old / "roster.csv").write_text((old / "roster.csv").read_text() + "Student C,1003,c@example.org\n")
    options = "--op", "relu", "--fault", "strip_boundary_mask", "--device", "cpu"
    assert run("mutate", "assign", "roster.csv", *options, cwd=old).returncode == 0
    reports = "--report=csv=marks.csv", "--report=junit=marks.xml", "--report=gradescope=results.json"
    assert (
        NEWER in run("grade", "class/handouts", "--exercises", "class/key", "--device", "cpu", *reports, cwd=old).stdout
    )
    *after, late = csv.DictReader((old / "marks.csv").open())
    columns = "student", "exercise", "verdict"
    assert [[row[name] for name in columns] for row in after] == [[row[name] for name in columns] for row in before]
    assert (late["student"], all(NEWER in row["note"] for row in after)) == ("Student C", True)
    assert all(NEWER in (old / name).read_text() for name in ("marks.xml", "results.json"))


def test_a_batchs_verdicts_are_graded_again(old):
    found = grade("replies.jsonl", "--exercises", "pool", "-j", 1, cwd=old)
    assert [(row["verdict"], NEWER in row["note"]) for row in found] == [("pass", True), ("fail", True)]
    assert [row["verdict"] for row in read_jsonl(old / "replies.verdicts.jsonl")] == ["pass", "fail"]


def test_an_export_is_known_as_ours_and_keeps_its_splits(old):
    splits = {row["task_id"]: row["split"] for row in read_jsonl(old / "train.jsonl")}
    assert (
        run("mutate", "export", "--exercises", "pool", "--format", "trl", "--out", "train.jsonl", cwd=old).returncode
        == 0
    )
    assert {row["task_id"]: row["split"] for row in read_jsonl(old / "train.jsonl")} == splits


def test_exported_rows_earn_rewards_and_their_untouched_exercises_none(old):
    truths = {row["task_id"]: row["ground_truth"] for row in read_jsonl(old / "train.jsonl")}
    entries = read_manifest(old / "pool")
    replies = [
        (DEBUG, entries[DEBUG].solution, 1.0),
        (SLOW, entries[SLOW].solution, 1.0),
        (SLOW, entries[SLOW].source, 0.0),
        (RECOMPILING, entries[RECOMPILING].source.replace("offsets", "places"), 0.0),
    ]
    with pytest.warns(UserWarning, match=NEWER):
        earned = rewards.trl_reward([code for _, code, _ in replies], [truths[name] for name, _, _ in replies])
    assert earned == [reward for _, _, reward in replies]


def test_episodes_are_kept(old):
    before = (old / "episodes.jsonl").read_text()
    with chat_server(lambda request: load_op("relu").source) as (url, _):
        result = solve(old / "class/key", url, old / "episodes.jsonl", "--json")
    assert [row["verdict"] for row in rows(result)] == ["pass", "pass"]
    assert (old / "episodes.jsonl").read_text().startswith(before)


@pytest.mark.slow
def test_a_suites_outcomes_open_and_its_reports_are_known_as_ours(old):
    project = shutil.copytree(ROOT / "tests" / "project", old / "project")
    out = (old / "mutate.out").rename(project / "mutate.out")
    assert sorted(outcome.status for outcome in open_journal(out)) == ["killed", "survived"]
    options = "--fault", "unscaled_program_id", "--resume", "--device", "cpu", "-j", 1
    assert "1 of 2 caught" in run("mutate", "test", "seeds/ops.py", *options, cwd=project).stdout


@pytest.mark.slow
def test_timings_still_prove_a_speed_exercise(old):
    (old / "timed_relu/spec.py").write_text("from triton_mutate.seeds import load_op\n\nSPEC = load_op('relu').spec\n")
    generate(old / "timed", "--op", old / "timed_relu", "--fault", "shrink_tile")
    assert [entry.evidence.speed_ratio for entry in read_manifest(old / "timed").values()] == [4.61]
