"""`mutate generate`, and grading what it writes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, command, generate, grade_all, patched, rows, run

from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.faults import BASIC_FAULTS, all_faults
from triton_mutate.seeds import load_op, op_names

pytestmark = pytest.mark.slow


def grade(*paths):
    return rows(run("grade", *paths, "--device", "cpu", "--json"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def matmul(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutants")
    return folder, generate(folder, "--op", "matmul_2d")


def test_the_default_selection_is_small_varied_and_has_the_basic_faults(matmul):
    faults = [row["fault"] for row in matmul[1]]
    assert len({all_faults()[name].kind for name in faults}) >= 7
    assert len(set(faults)) == len(faults) == 8
    assert set(BASIC_FAULTS) <= set(faults)
    assert matmul[1][0].keys() >= {"id", "op", "fault", "task", "path"}


def test_untouched_exercises_fail_as_predicted(matmul):
    for exercise, row in zip(matmul[1], grade(*(made["path"] for made in matmul[1]), "--no-estimate"), strict=True):
        assert row["reason"] == exercise["reason"]
        assert row["reason"] in all_faults()[exercise["fault"]].predicts


def test_nothing_in_an_exercises_folder_gives_the_fault_away(matmul):
    for exercise in matmul[1]:
        folder = Path(exercise["path"]).parent
        assert sorted(path.name for path in folder.iterdir()) == ["README.md", "fix.py"]
        text = folder.name + "".join(path.read_text() for path in folder.iterdir())
        assert not any(name in text for name in all_faults())
        assert "launch_matmul(a, b)" in text


def test_generating_is_deterministic_and_keeps_edits(matmul, tmp_path):
    folder = shutil.copytree(matmul[0], tmp_path / "copy")
    edited, deleted = (folder / made["id"] / "fix.py" for made in matmul[1][:2])
    edited.write_text("# mine\n")
    deleted.unlink()
    again = generate(folder, "--op", "MATMUL_2D")
    assert [row["edited"] for row in again] == [True] + [False] * 7
    assert contents(folder) == contents(matmul[0]) | {edited.relative_to(folder): b"# mine\n"}


def test_editing_the_header_gains_nothing(matmul, tmp_path):
    folder = shutil.copytree(matmul[0], tmp_path / "copy")
    slow = next(folder / made["id"] / "fix.py" for made in matmul[1] if made["task"] == "optimize")
    slow.write_text(slow.read_text().replace("task=optimize", "task=debug"))
    other = folder / matmul[1][0]["id"] / "fix.py"
    other.write_text("# triton-mutate: op=relu task=debug\n" + load_op("relu").source)
    assert [(row["op"], row["task"], row["verdict"]) for row in grade(slow, other.parent, "--no-estimate")] == [
        ("matmul_2d", "optimize", "fail"),
        ("matmul_2d", "debug", "fail"),
    ]


def test_count_seed_and_several_ops(tmp_path):
    first, second = (generate(tmp_path, "--op", "relu", "row_sum", "--count", 5, "--seed", seed) for seed in (1, 2))
    assert len(first) == len(second) == 5
    assert {row["op"] for row in first} == {"relu", "row_sum"}
    assert first != second
    assert read_manifest(tmp_path).keys() == {row["id"] for row in first + second}


def test_each_of_two_faults_fails_alone(tmp_path):
    exercises = generate(tmp_path, "--op", "layer_norm", "--bugs", 2, "--count", 3)
    assert [row["fault"].count("+") for row in exercises] == [1, 1, 1]
    halves = {}
    for entry in read_manifest(tmp_path).values():
        assert entry.difficulty != "easy"
        for number, change in enumerate(entry.changes):
            source = patched(load_op(entry.op).source, change.diff)
            halves[f"{entry.id}-{number}"] = source
    assert [row["verdict"] for row in grade_all(tmp_path, halves).values()] == ["fail"] * 6


def test_recompile_exercises_need_no_gpu(tmp_path):
    faults = ["constexpr_runtime_size", "drop_do_not_specialize", "add_size_to_autotune_key"]
    exercises = generate(tmp_path, "--op", "dropout", "histogram", "--fault", *faults)
    assert {row["fault"] for row in exercises} == set(faults)
    assert {row["reason"] for row in grade(tmp_path)} == {"recompiles"}
    for entry in read_manifest(tmp_path).values():
        (tmp_path / entry.id / "fix.py").write_text(entry.solution)
    assert {row["verdict"] for row in grade(tmp_path)} == {"pass"}


@pytest.fixture
def own_op(tmp_path):
    return shutil.copytree(ROOT / "docs" / "examples" / "leaky_relu", tmp_path / "my ops" / "leaky_relu")


def test_a_users_own_op(own_op, tmp_path):
    exercises = generate(tmp_path / "out", "--op", own_op)
    assert {row["op"] for row in exercises} == {"leaky_relu"}
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "state"), "TMPDIR": str(tmp_path)}
    stranger = run("grade", tmp_path / "out", env=os.environ | elsewhere)
    assert (stranger.returncode, "If you trust its spec.py" in stranger.stderr) == (2, True)
    moved = tmp_path.rename(tmp_path.with_name("moved"))
    assert {row["verdict"] for row in grade(moved / "out")} == {"fail"}
    seed = moved / own_op.relative_to(tmp_path)
    assert grade(seed / "kernel.py", "--op", seed)[0]["verdict"] == "pass"


def test_an_own_op_works_with_a_home_that_cannot_be_written_to(own_op, tmp_path):
    environment = os.environ | {"XDG_STATE_HOME": f"{os.devnull}/state", "TMPDIR": str(tmp_path)}
    options = {"env": environment, "cwd": tmp_path}
    assert run("mutate", "generate", "--op", own_op, "--count", 1, "--device", "cpu", **options).returncode == 0
    assert run("grade", "mutants", "--device", "cpu", **options).returncode == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("kernel.py", "x * slope", "x * slope * 2", "fails its own spec as wrong_values"),
        ("spec.py", "SPEC =", "SPECK =", "must define SPEC"),
        ("spec.py", "import numpy as np", "import nump", "No module named 'nump'"),
        ("spec.py", "x > 0", "y > 0", "NameError"),
    ],
)
def test_a_broken_op_is_refused_with_the_reason(own_op, tmp_path, file, old, new, complaint):
    (own_op / file).write_text((own_op / file).read_text().replace(old, new))
    result = run("mutate", "generate", "--op", own_op, "--out", tmp_path / "out", "--device", "cpu")
    assert (result.returncode, result.stderr.count("\n"), (tmp_path / "out").exists()) == (2, 1, False)
    assert complaint in result.stderr


def test_a_crash_does_not_exit_as_a_failure(own_op, tmp_path):
    (own_op / "spec.py").write_text((own_op / "spec.py").read_text().replace("Spec(", "Spec(gemm=lambda *_: 1 / 0,"))
    (shapes := tmp_path / "shapes.csv").write_text("M,N,K\n1,1,1\n")
    arguments = command("grade", own_op / "kernel.py", "--op", own_op, "--shapes", shapes, "--device", "cpu")
    result = subprocess.run(arguments, capture_output=True, text=True)
    said, _, log = result.stderr.strip().partition("; the details are in ")
    assert (result.returncode, said) == (4, "Error: triton-mutate failed: ZeroDivisionError: division by zero")
    assert "in read_workloads" in Path(log).read_text()


def test_timings_of_other_sources_are_never_used(tmp_path):
    folder = shutil.copytree(ROOT / "seeds" / "vector_add", tmp_path / "vector_add")
    options = "--op", folder, "--fault", "shrink_tile"
    assert len(generate(tmp_path / "a", *options)) == 1
    with (folder / "kernel.py").open("a") as file:
        file.write("# changed\n")
    assert run("mutate", "generate", *options, "--device", "cpu", "--out", tmp_path / "b").returncode == 2


def test_two_commands_can_write_to_one_folder(tmp_path):
    commands = [
        command("mutate", "generate", "--op", op, "--count", 2, "--out", tmp_path, "--device", "cpu")
        for op in ("relu", "softplus")
    ]
    processes = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for words in commands]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(read_manifest(tmp_path)) == 4


def test_a_manifest_is_read_as_people_save_it_and_never_replaced_if_damaged(matmul, tmp_path):
    text, path = (matmul[0] / "manifest.jsonl").read_text(), tmp_path / "manifest.jsonl"
    path.write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert read_manifest(tmp_path) == read_manifest(matmul[0])
    for damaged, complaint in ((text + "{oops\n", "line 9"), (json.dumps({"version": 99}), "format version 99")):
        path.write_text(damaged)
        result = run("mutate", "generate", "--op", "relu", "--out", tmp_path)
        assert (result.returncode, path.read_text()) == (2, damaged)
        assert complaint in result.stderr


def test_the_examples_in_the_repository_still_open_and_fail():
    entries = read_manifest(ROOT / "mutants" / "examples")
    expected = [entry.evidence.reason for entry in entries.values()]
    assert len(expected) == 3
    assert [row["reason"] for row in grade(ROOT / "mutants" / "examples")] == expected


def test_ops_are_listed():
    assert [row["name"] for row in rows(run("mutate", "ops", "--json"))] == op_names()
