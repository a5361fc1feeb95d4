"""An option that names an output never costs the user a file."""

import os
import shutil
import stat
import subprocess

import pytest
from support import ROOT, edited, run

pytestmark = pytest.mark.slow

GRADE = "grade", "pool/relu-e1de8282/fix.py", "--device", "cpu"
TEST = "mutate", "test", "seeds/ops.py", "--fault", "unscaled_program_id", "--device", "cpu", "-j", 1
EXPORT = "mutate", "export", "--exercises", "pool", "--format", "sft"
SOLVE = "mutate", "solve", "--exercises", "pool", "--model", "any", "--base-url", "http://", "--device", "cpu"


@pytest.fixture
def home(tmp_path):
    shutil.copytree(ROOT / "tests/project", tmp_path, dirs_exist_ok=True)
    return shutil.copytree(ROOT / "tests/stored/first_release", tmp_path, dirs_exist_ok=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([*GRADE, "--report", "csv=roster.csv"], "Kept your roster.csv"),
        ([*GRADE, "--report", "junit=marks.csv"], "not a junit report"),
        ([*GRADE, "--report", "gradescope=course/progress.json"], "Kept your"),
        ([*GRADE, "--report", "csv=absent/marks.csv"], "there is no folder"),
        ([*GRADE, "--report", "csv=new", "--report", "junit=./new"], "two outputs"),
        ([*GRADE, "--out", "pool/manifest.jsonl"], "not a file of verdicts"),
        ([*GRADE, "--out", "episodes.jsonl"], "not a file of verdicts"),
        ([*GRADE, "--repro", "seeds/ops.py"], "not a reproducer"),
        ([*TEST, "--html", "seeds/ops.py"], "not an HTML report"),
        ([*TEST, "--stryker", "results.json"], "not a Stryker report"),
        ([*EXPORT, "--out", "replies.jsonl"], "not an unchanged export"),
        ([*EXPORT, "--out", "absent/rows.jsonl"], "there is no folder"),
        ([*SOLVE, "--out", "pool/manifest.jsonl"], "not a file of episodes"),
        (["mutate", "run", "--sarif", "results.json", "seeds/ops.py"], "not SARIF"),
        (["mutate", "gradescope", "--out", "roster.csv"], "not an autograder"),
    ],
)
def test_another_file_is_refused_before_the_work(home, arguments, complaint):
    before = contents(home)
    result = run(*arguments, cwd=home)
    assert (result.returncode, result.stdout, complaint in result.stderr) == (2, "", True), result.stderr
    assert contents(home) == before


def test_a_report_keeps_its_mode_and_goes_through_links_and_pipes(home):
    (home / "marks.csv").chmod(0o600)
    (home / "link.csv").symlink_to("marks.csv")
    (home / "twin.xml").hardlink_to(home / "marks.xml")
    os.mkfifo(home / "pipe")
    reports = ["csv=link.csv", "junit=twin.xml", "gradescope=pipe", "csv=/dev/stdout"]
    with subprocess.Popen(["cat", home / "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        result = run(*GRADE, *(f"--report={report}" for report in reports), cwd=home)
        assert '"score": 0' in reader.communicate(timeout=10)[0]
    assert (stat.S_IMODE((home / "marks.csv").stat().st_mode), (home / "link.csv").is_symlink()) == (0o600, True)
    assert all("pool/" in text for text in ((home / "marks.csv").read_text(), (home / "marks.xml").read_text()))
    assert "student,exercise" in result.stdout


def test_listings_of_an_earlier_kernel_go_and_the_users_files_stay(tmp_path):
    (tmp_path / "fix.py").write_text(edited("relu"))
    for name in ("candidate-7-earlier.ptx", "notes.ptx"):
        (tmp_path / name).write_text("text")
    assert run("grade", "fix.py", "--dump-ir", ".", "--device", "cpu", cwd=tmp_path).returncode == 0
    names = sorted(file.name for file in tmp_path.glob("*.ptx"))
    assert names == ["candidate-1-relu_kernel.ptx", "notes.ptx", "seed-2-relu_kernel.ptx"]


def test_shards_keep_each_others_reports(home):
    for shard in ("0/2", "1/2"):
        assert run(*TEST, "--shard", shard, cwd=home).returncode == 0
    assert len({report.read_text() for report in home.glob("mutate.out/report*")}) == 6
    for option, file in (("--html", "report.0of2.html"), ("--stryker", "report.0of2.json")):
        assert "of shard 1/2" in run(*TEST, "--shard", "1/2", option, f"mutate.out/{file}", cwd=home).stderr
    assert run(*TEST, "--shard", "1/2", "--resume", cwd=home).returncode == 0
