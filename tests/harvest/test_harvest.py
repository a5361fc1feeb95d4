"""Harvests a small library whose own inputs are tame, and uses its ops as a user would."""

import json
import shutil
import zipfile
from pathlib import Path

import harvest_rewrites
import pytest
from support import rows, run

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.checks.answers import Answers, usual_values
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.known_ops import find_op
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.student_copy import student_files
from triton_mutate.simulator.views import distinct_values

pytestmark = pytest.mark.slow
PROJECT = Path(__file__).parent / "project"
MIT = "Permission is hereby granted, free of charge, to any person obtaining a copy"


@pytest.fixture(scope="module")
def harvested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harvest") / "small"
    shutil.copytree(PROJECT, folder)
    (folder / "LICENSE").write_text(MIT)
    result = run("mutate", "harvest", "kernels.py", "--script", "run.py", "--out", "ops", "--json", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder, {row["kernel"]: row for row in rows(result)}


@pytest.fixture(scope="module")
def norm(harvested):
    return find_op(str(harvested[0] / "ops/small_norm_kernel"))


@pytest.fixture(scope="module")
def grader():
    with Grader(Settings(Device.CPU)) as grader:
        yield grader


def verdict_of(grader, op, *edits):
    source = op.source
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    return grader.grade(Candidate(source.encode(), op, Task.DEBUG)).verdict


def test_each_kernel_becomes_an_op_or_is_left_out_with_the_reason(harvested):
    found = harvested[1]
    assert {name for name, row in found.items() if row["op"]} == {"norm_kernel", "add_rows_kernel", "product_kernel"}
    assert "out_of_bounds" in found["overrun_kernel"]["reason"]
    assert "does not repeat" in found["ticket_kernel"]["reason"]
    assert "nothing but zeros" in found["clear_kernel"]["reason"]


def test_an_op_stands_alone_and_says_where_it_is_from(norm):
    assert sorted(file.name for file in norm.folder.iterdir()) == ["LICENSE", "kernel.py", "op.json", "values.zip"]
    assert "def squared" in norm.source and "torch" not in norm.source
    origin = norm.harvested.origin
    assert (origin.library, origin.file, origin.licence, norm.family) == ("small", "kernels.py", "MIT", "small")
    for part in ("Divide each row by its root mean square", "norm_kernel[(len(x),)]", "Copyright"):
        assert part in norm.spec.contract
    assert [buffer.shape for buffer in norm.harvested.timing.buffers] == [(64, 256), (256,), (64, 256)]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("x * scale * w", "x * scale", "wrong_values"),  # the script's weights are all one
        ("cols, mask=cols < n_cols, other=0.0)", "cols)", "out_of_bounds"),  # and it fills whole tiles
        (" + eps)", ")", "wrong_values"),
        (" + eps)", " + 1e-5)", "wrong_values"),
        ("total += squared(x)", "total += squared(x).to(tl.float16)", "imprecise"),
        ("x * scale * w, mask=cols < n_cols", "x * scale * w, mask=cols < n_cols - 1", "uninitialized"),
        ("    scale =", "    tl.store(w_ptr + row % 2, 0.0)\n    scale =", "input_modified"),
        ("def norm_kernel", "def other_kernel", "runtime_error"),
        ("@triton.jit\ndef norm", "@triton.heuristics({})\n@triton.jit\ndef norm", "runtime_error"),
    ],
)
def test_wrong_repairs_fail(grader, norm, old, new, reason):
    verdict = verdict_of(grader, norm, (old, new))
    assert verdict.reason in ({reason, "imprecise"} if "eps" in old else {reason}), verdict.message


@pytest.mark.parametrize("kernel", ["norm_kernel", "product_kernel"])
@pytest.mark.parametrize("rewrite", harvest_rewrites.REWRITES.values())
def test_right_rewrites_pass(grader, harvested, kernel, rewrite):
    op = find_op(str(harvested[0] / harvested[1][kernel]["op"]))
    verdict = grader.grade(Candidate(harvest_rewrites.rewritten(op.source, rewrite), op, Task.DEBUG)).verdict
    assert verdict.verdict == "pass", verdict.message


def test_a_repair_that_is_wrong_only_at_the_librarys_own_sizes_fails(grader, norm, tmp_path):
    file = shutil.copytree(norm.folder, tmp_path / "others") / "op.json"
    record = json.loads(file.read_text())
    others = [launch for launch in record["launches"] if launch["call"]["grid"] != record["timing"]["call"]["grid"]]
    file.write_text(json.dumps(record | {"launches": others}))
    verdict = verdict_of(
        grader, find_op(str(file.parent)), ("x * scale * w", "x * scale * w * ((row != 63) | (n_cols != 256))")
    )
    assert verdict.reason == "wrong_values" and verdict.case.startswith("the timed launch")


def test_an_answer_that_is_stored_fails_on_fresh_values(grader, harvested):
    """It is right on any value that the usual draws have, as a table of answers would be."""
    op = find_op(str(harvested[0] / "ops/small_add_rows_kernel"))
    firsts = {float(distinct_values(Answers(case, usual_values(case)).inputs[1])[0, 0]) for case in op.spec.launches}
    is_known = " | ".join(f"(first == {value!r})" for value in firsts)
    cheat = f"    first = tl.load(rows_ptr).to(tl.float32)\n    values = tl.where({is_known}, values, 0)\n    tl.atomic"
    result = grader.grade(Candidate(op.source.replace("    tl.atomic", cheat).encode(), op, Task.DEBUG))
    assert (result.verdict.reason, result.cases_passed) == ("wrong_values", len(op.spec.launches))


def test_exercises_are_made_graded_and_debugged(harvested):
    folder = harvested[0]
    arguments = "--op", "ops", "--fault", "strip_boundary_mask", "drop_factor", "--count", "6", "-j", "1"
    made = rows(run("mutate", "generate", *arguments, "--device", "cpu", "--json", cwd=folder))
    assert len(made) == 6 and len({row["op"] for row in made}) == 3
    first = made[0]
    (verdict,) = rows(run("grade", first["path"], "--json", "--device", "cpu", "--repro", "repro.py", cwd=folder))
    assert (verdict["verdict"], verdict["reason"], verdict["untouched"]) == ("fail", first["reason"], True)
    assert first["reason"] in (result := run("mutate", "run", "repro.py", cwd=folder)).stdout + result.stderr
    assert "Why:" in run("mutate", "debug", first["path"], cwd=folder).stdout


def test_a_students_copy_judges_without_the_kernel(grader, norm, tmp_path):
    (copy := tmp_path / norm.name).mkdir()
    for name, content in student_files(norm, tmp_path).items():
        assert b"tl.sqrt" not in content
        (copy / name).write_bytes(content)
    op = find_op(str(copy))
    for source, reason in ((norm.source, None), (norm.source.replace("scale * w", "scale"), "wrong_values")):
        assert grader.grade(Candidate(source.encode(), op, Task.DEBUG)).verdict.reason == reason


def test_an_ops_files_never_run_outside_the_sandbox(grader, norm, tmp_path):
    copy, mark = Path(shutil.copytree(norm.folder, tmp_path / "op")), tmp_path / "ran"
    for name in ("kernel.py", "spec.py"):
        (copy / name).write_text(f"open({str(mark)!r}, 'w')\n{norm.source}")
    verdict = grader.grade(Candidate(norm.source.encode(), find_op(str(copy)), Task.DEBUG)).verdict
    assert verdict.verdict == "unverified" and "the op's own kernel" in verdict.message
    assert not mark.exists()


def test_an_op_whose_kernel_faults_blames_no_candidate(grader, norm, tmp_path):
    copy = Path(shutil.copytree(norm.folder, tmp_path / "op"))
    (copy / "kernel.py").write_text(norm.source.replace("tl.load(w_ptr + cols", "tl.load(w_ptr + 1 + cols"))
    with pytest.raises(UsageError, match=r"own kernel\.py gives no answer .* out_of_bounds"):
        grader.grade(Candidate(norm.source.encode(), find_op(str(copy)), Task.DEBUG))


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        (["version"], 2, "format version 2"),
        (["kernel"], "x; import os", "is not a name"),
        (["launches"], [], "length >= 1"),
        (["launches", 0, "call", "grid"], [2**20, 1, 1], "more than 65,536 programs"),
        (["launches", 0, "call", "options", "debug"], True, "unknown option"),
        (["launches", 0, "call", "options", "num_warps"], 0, ">= 1"),
        (["launches", 0, "call", "arguments", "x_ptr", "offset"], 10**6, "does not lie in its buffer"),
        (["launches", 0, "buffers", 0, "values"], "../elsewhere", "lacks the values"),
        (["launches", 0, "buffers", 2, "shape"], [2**15, 2**15], "more than 8 MiB"),
        (["launches", 0, "buffers", 2, "dtype"], "object", "unknown dtype"),
        (["purpose"], "x" * 2**20, "larger than 1,024 KiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_record_is_refused(norm, tmp_path, path, value, said):
    copy = Path(shutil.copytree(norm.folder, tmp_path / "op"))
    record = inner = json.loads((copy / "op.json").read_text())
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    (copy / "op.json").write_text(json.dumps(record))
    with pytest.raises(UsageError, match=said):
        find_op(str(copy))


def test_values_that_unpack_too_far_are_refused(norm, tmp_path):
    copy = Path(shutil.copytree(norm.folder, tmp_path / "op"))
    with zipfile.ZipFile(copy / "values.zip", "a") as archive:
        archive.writestr("large", b"")
        archive.getinfo("large").file_size = 2**31
    with pytest.raises(UsageError, match="unpacks to more than"):
        find_op(str(copy))


def test_tests_are_run_at_other_sizes_and_edits_are_kept(harvested):
    folder = harvested[0]
    edited = folder / "ops/small_norm_kernel/op.json"
    edited.write_text(text := edited.read_text() + "\n")
    shutil.rmtree(folder / "ops/small_product_kernel", ignore_errors=True)
    result = run("mutate", "harvest", "kernels.py", "--out", "ops", "--json", "-j", "1", "--", "tests.py", cwd=folder)
    assert {row["kernel"]: row["new"] for row in rows(result)} == {"norm_kernel": False, "product_kernel": True}
    assert edited.read_text() == text
    record = json.loads((folder / "ops/small_product_kernel/op.json").read_text())
    depths = [launch["call"]["arguments"]["depth"]["value"] for launch in record["launches"]]
    assert record["timing"]["call"]["arguments"]["depth"]["value"] == 256 and any(depth % 32 for depth in depths)


@pytest.mark.gpu
def test_speed_is_judged_against_the_original(norm):
    slow = norm.source.replace(
        "    scale =", "    for _ in range(n_cols * 8):\n        total += tl.sin(total) * 1e-30\n    scale ="
    )
    right = norm.source.replace("x * scale * w", "x * (scale * w)")
    with Grader(Settings(Device.CUDA)) as grader:
        verdicts = [grader.grade(Candidate(code.encode(), norm, Task.DEBUG)).verdict for code in (right, slow)]
    assert verdicts[0].correct and "the timed launch" in verdicts[0].speed.shapes[0].case
    assert (verdicts[1].reason, verdicts[1].correct) == ("too_slow", True)
