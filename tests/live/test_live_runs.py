"""`mutate run` and `pytest --simulate-triton`, as CI uses them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import line_of, run, wait_for

from triton_mutate.capture.gaps import evident_gap
from triton_mutate.live.progress import Progress

KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, out, size, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    values = tl.load(x + lanes)
    tl.store(out + lanes, 2 * values + values.sum(0) * 0, mask=lanes < size)

def doubled(size):
    x = torch.ones(size, device="cuda")
    double[(1,)](x, out := torch.empty_like(x), size, 8)
    return out.tolist()
"""
TESTS = """
import pytest, torch
from kernels import doubled
from triton_mutate.capture.cuda import Gap

def test_whole():
    assert doubled(8) == [2] * 8

def test_ragged():
    assert doubled(5) == [2] * 5

def test_idle():
    assert torch.cuda.get_device_capability() == (8, 6)

def test_gap():
    raise Gap("there is no stand-in for this")
"""


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("temporary")))
        yield


@pytest.fixture
def project(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "test_it.py").write_text(TESTS)
    return tmp_path


def simulated(folder, *options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--simulate-triton", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("file", ["launches.py", pytest.param("compiled.py", marks=pytest.mark.slow)])
def test_on_the_simulator(file):
    result = simulated(Path(__file__).parent, file)
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout


@pytest.mark.slow
def test_a_library_adopts_a_baseline_under_xdist(project):
    options = "--triton-target", "SM_86", "--triton-sarif", "out.sarif", "--triton-baseline", "known.json"
    result = simulated(project, *options, "--triton-update-baseline", "-n", "2", "-rs")
    assert result.returncode == 0, result.stdout
    for said in (
        "3 passed, 1 skipped",
        "Checked 2 launches of 1 kernel, for sm_86.",
        f"Accepted findings: 1\n  kernels.py:{line_of(KERNELS, 'values =')}: out_of_bounds in `double` (by baseline)",
        "Not simulated: 1\n  there is no stand-in for this",
        "launched nothing: 1\n  test_it.py::test_idle",
        "triton-mutate cannot simulate it: there is no stand-in for this",
    ):
        assert said in result.stdout

    baseline = (project / "known.json").read_text()
    (project / "known.json").write_text("\ufeff" + baseline, newline="\r\n")
    (project / "kernels.py").write_text(source := "\n\n" + KERNELS.replace(", mask=lanes < size", ""))
    result = simulated(project, *options, "--triton-strict")
    assert "2 failed, 2 passed" in result.stdout
    (report,) = json.loads((project / "out.sarif").read_text())["runs"]
    places = [found["locations"][0]["physicalLocation"] for found in report["results"]]
    assert {place["artifactLocation"]["uri"] for place in places} == {"kernels.py"}
    assert {
        place["region"]["startLine"]: found["suppressions"]
        for place, found in zip(places, report["results"], strict=True)
    } == {line_of(source, "values ="): [{"kind": "external"}], line_of(source, "tl.store"): []}


@pytest.mark.slow
def test_a_bare_except_hides_no_fault(project):
    (project / "conftest.py").write_text("import os\nos.environ['TRITON_INTERPRET'] = '1'\n")
    (project / "test_it.py").write_text(
        "from kernels import *\ndef test_it():\n    try: doubled(5)\n    except: pass\ndef test_next(): doubled(8)\n"
    )
    result = simulated(project)
    assert "1 failed, 1 passed" in result.stdout and "reads offset 5 of `x`" in result.stdout


def test_a_run_that_could_check_nothing_does_not_pass(project):
    (project / "test_it.py").write_text(TESTS + "\ntest_gap()\n")
    (project / "test_other.py").write_text("def test_other():\n    pass\n")
    result = simulated(project)
    assert result.returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "NOTHING WAS CHECKED" in result.stdout
    assert "1 passed, 1 skipped" in result.stdout


@pytest.mark.slow
def test_a_scripts_fault_comes_with_a_reproducer_that_needs_nothing_else(project):
    (project / "script.py").write_text("from kernels import doubled\ndoubled(8)\ndoubled(5)\n")
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = run("mutate", "run", "--repro", "saved here", "script.py", cwd=project, env=environment)
    assert result.returncode == 1
    assert "Checked 2 launches of 1 kernel" in result.stderr
    (project / "kernels.py").unlink()
    command = shlex.split(re.search("To reproduce it: (.*)", result.stderr)[1])
    assert "import triton_mutate" not in Path(command[-1]).read_text()
    again = run(*command)
    assert (again.returncode, "reads offset 5 of `x`" in again.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ([], 0, "NOTHING WAS CHECKED"),
        (["--strict"], 3, "NOTHING WAS CHECKED"),
        (["--baseline", "missing.json"], 2, "does not exist"),
        (["--baseline", "kernels.py", "--update-baseline"], 2, "kernels.py"),
    ],
)
def test_a_script_that_launches_nothing_and_bad_options(project, options, code, said):
    result = run("mutate", "run", *options, "kernels.py", cwd=project)
    assert (result.returncode, said in result.stderr) == (code, True), result.stderr
    assert (project / "kernels.py").read_text() == KERNELS


def test_long_work_is_named_in_whole_lines(capfd):
    progress = Progress(interval=0.05)
    progress.begin("test_slow")
    printed = wait_for(lambda: capfd.readouterr().err)
    progress.stop()
    assert re.match(r"triton-mutate: test_slow: \d+ s, launches: 0\n", printed)


CHILDREN = """
import concurrent.futures, multiprocessing, torch
from kernels import double, doubled

def twice(x):
    double[(1,)](x, out := torch.empty_like(x), 8, 8)
    return out.cpu().tolist(), x.is_cuda

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        print(pool.submit(twice, torch.ones(8, device="cuda")).result())
        pool.submit(doubled, 5)  # nobody asks how it ended
"""


@pytest.mark.slow
def test_a_child_process_is_checked_too(project):
    (project / "script.py").write_text(CHILDREN)
    result = run("mutate", "run", "script.py", cwd=project)
    assert (result.returncode, result.stdout) == (1, f"{[2.0] * 8, True}\n"), result.stderr
    assert "reads offset 5 of `x`" in result.stderr and "Checked 2 launches of 1 kernel" in result.stderr


def test_an_error_that_says_there_is_no_gpu_is_a_gap_only_if_torch_raised_it():
    with pytest.raises(AttributeError) as torchs:
        torch.ones(1).__cuda_array_interface__  # noqa: B018
    with pytest.raises(RuntimeError) as users:
        raise RuntimeError("No CUDA GPUs")
    assert evident_gap(torchs.value) and not evident_gap(users.value)
