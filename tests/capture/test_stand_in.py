"""The stand-in for CUDA, under `mutate run` and `pytest --simulate-triton`."""

import subprocess
import sys

import pytest
from support import ROOT, run

SCRIPT = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x_ptr):
    tl.store(x_ptr, 1.0)

properties = torch.cuda.get_device_properties()
print(properties.max_threads_per_multi_processor, properties.L2_cache_size >> 20, properties.total_memory >> 30)
kernel[(1,)](x := torch.zeros(1, device="cuda")).metadata.shared
kernel[(0, 70000)](x)
try:
    x.to("cuda:1")
except RuntimeError as error:
    print(error)
try:
    torch.ops.aten._cudnn_init_dropout_state(0.5, True, 1, device="cuda")
except Exception:
    print("a raw error")
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--simulate-triton"], pytest.param([], marks=pytest.mark.gpu)])
def test_torch_behaves_as_on_a_gpu(options):
    tests = ROOT / "tests" / "capture" / "on_cuda" / "cuda_behaviour.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "skipped" not in result.stdout.lower(), result.stdout


def test_a_target_reports_itself_and_a_gap_is_named_as_ours(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = run("mutate", "run", "--target", "sm_89", tmp_path / "script.py")
    assert (result.returncode, result.stdout) == (3, "1536 72 24\nCUDA error: invalid device ordinal\n")
    assert "there is no stand-in for" in result.stderr and "nanobind" not in result.stderr
