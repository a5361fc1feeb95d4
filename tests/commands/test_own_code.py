"""A user's own code on the simulator: pytest's option, and `mutate run`."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, line_of, run

pytestmark = pytest.mark.slow

OPS = (ROOT / "tests/project/seeds/ops.py").read_text()


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "tests" / "project", tmp_path / "my próject")


def pytest_in(folder, *options):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options],
        cwd=folder,
        capture_output=True,
        text=True,
    )


def test_the_pytest_option_stops_at_the_kernels_line(project):
    assert "3 passed" in pytest_in(project, "--simulate-triton", "-n", "2").stdout
    (project / "seeds/ops.py").write_text(OPS.replace("bias_ptr + cols, mask=cols < n_cols", "bias_ptr + cols"))
    output = pytest_in(project, "--simulate-triton").stdout
    assert "1 failed, 2 passed" in output
    assert (
        f"ops.py:{line_of(OPS, 'bias = ')}: out_of_bounds: program 0, lane 50, reads offset 50 of `bias_ptr`" in output
    )


def test_without_the_option_pytest_is_left_alone(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test_it():\n    assert not {'torch', 'triton', 'numpy'} & set(sys.modules)\n"
    )
    assert "1 passed" in pytest_in(tmp_path).stdout


SCRIPT = """
import sys, torch, triton, triton.language as tl

@triton.jit
def kernel(x_ptr, limit):
    x = tl.load(x_ptr + tl.arange(0, 4))
    tl.device_print("x", x)
    tl.device_assert(x < limit, "too large")

x = torch.arange(8, dtype=torch.int32).cuda()
try:
    kernel[(1,)](eval(sys.argv[1]), int(sys.argv[2]))
except Exception:
    pass
sys.exit(7)
"""


@pytest.mark.parametrize(
    ("options", "arguments", "code", "said"),
    [
        ([], ["x", 9], 7, "pid (0, 0, 0) x: [0 1 2 3]"),
        ([], ["x", 3], 1, "script.py:8: runtime_error: program 0, lane 3, fails a device assertion: too large"),
        ([], ["x[:3]", 9], 1, "script.py:6: out_of_bounds"),
        ([], ["x[2]", 9], 7, "x: [2 3 4 5]"),  # one element stands for an address
        (["--bounds", "storage"], ["x[:3]", 9], 7, "x: [0 1 2 3]"),
        (["--bounds", "storage"], ["x[6:]", 9], 1, "script.py:6: out_of_bounds"),
        (["--no-checks"], ["x[6:]", 1], 7, "x: [6 7 0 0]"),
    ],
)
def test_mutate_run(tmp_path, options, arguments, code, said):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = run("mutate", "run", *options, tmp_path / "script.py", *arguments)
    assert result.returncode == code
    assert said in result.stdout + result.stderr


@pytest.mark.gpu
def test_the_language_on_the_gpu():
    """The same expectations hold on the hardware, so the simulator agrees with it."""
    result = pytest_in(ROOT / "tests" / "language", "-n", str(len(os.sched_getaffinity(0)) // 2), "--dist", "load", ".")
    assert result.returncode == 0, result.stdout
