"""`mutate check`, on a project whose latent bugs are marked with their reasons."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import command, rows, run

PROJECT = Path(__file__).parent / "project"
MARKED = {
    (number, reason)
    for number, line in enumerate((PROJECT / "bugs.py").read_text().splitlines(), 1)
    for reason in re.findall(r"\w+", line.partition("  # ")[2])
}


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(PROJECT, tmp_path / "my próject")


def check(project, *options):
    return run("mutate", "check", "bugs.py", "-j", 1, *options, cwd=project)


@pytest.mark.slow
def test_every_marked_bug_is_found_and_nothing_else(project):
    result = check(project, "--json", "--sarif", "out.sarif")
    found = {row["reason"]: row for row in rows(result)}
    assert (result.returncode, {(row["line"], row["reason"]) for row in rows(result)}) == (1, MARKED)
    assert list(found).index("out_of_bounds") < list(found).index("nan")  # which takes large values
    assert re.search(r"`double_kernel` overflows 32 bits .* double\(x=float32\[21474836\d\d\]\)", result.stderr)
    assert "within 1 TiB in: cube_kernel" in result.stderr
    assert {entry["ruleId"] for entry in json.loads((project / "out.sarif").read_text())["runs"][0]["results"]} == {
        *found
    }
    assert (project / found["out_of_bounds"]["launch"]).is_file()
    for reason, said in {
        "gradient": "is not",
        "config": "is not",
        "autotuning": "is not",
        "test_failure": "1 failed",
    }.items():
        shown = subprocess.run(
            command("mutate", "run", project / found[reason]["repro"]), capture_output=True, text=True
        )
        assert (shown.returncode, said in shown.stdout + shown.stderr) == (1, True)


def test_a_scripts_calls_are_varied_and_a_finding_can_be_accepted(project):
    (project / "use.py").write_text("import torch, bugs\nbugs.double(torch.randn(256, device='cuda'))\n")
    result = check(project, "--script", "use.py", "--baseline", "known.json", "--update-baseline")
    assert (result.returncode, "Findings: 0, and 1 accepted" in result.stdout) == (0, True)
    assert "NOT CHECKED, since nothing launched them: 6" in result.stdout
    assert [entry["kind"] for entry in json.loads((project / "known.json").read_text())["findings"]] == [
        "uninitialized"
    ]


@pytest.mark.slow
def test_a_precondition_excludes_inputs_and_checking_nothing_is_an_error(project):
    assumed = "--assume", "x.numel() % 64 == 0"
    assert check(project, *assumed, "--", "-k", "double").returncode == 0
    (project / "test_bugs.py").write_text("def test_idle():\n    pass\n")
    assert check(project).returncode == 3


def test_bad_usage(project):
    assert "not a Python expression" in check(project, "--assume", "x %").stderr
    assert "Kept your test_bugs.py" in check(project, "--sarif", "test_bugs.py").stderr
    assert check(project, "--script", "bugs.py", "--", "-k", "x").returncode == 2
