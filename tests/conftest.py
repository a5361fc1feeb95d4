import ctypes.util
import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

HAS_GPU = ctypes.util.find_library("cuda") is not None


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))  # with no calibration of this machine's
        yield


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: written for CUDA; runs on the GPU if there is one, or on the simulator")
    config.addinivalue_line("markers", "simulated: written for CUDA, but never runs on a GPU")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="no NVIDIA GPU"))
        for name in ("trainers", "campaign"):
            if item.get_closest_marker(name) and name not in config.option.markexpr:
                item.add_marker(pytest.mark.skip(reason=f"run with `-m {name}`"))


def needs_simulator(item):
    wanted = item.get_closest_marker("simulated") or (item.get_closest_marker("cuda") and not HAS_GPU)
    return wanted and not item.config.option.simulate_triton


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """The simulator takes a process over for good, so a file's tests run in another, and each reports its outcome."""
    if not needs_simulator(pyfuncitem):
        return None
    outcomes, output = simulate_file(pyfuncitem.session, pyfuncitem.path)
    if pyfuncitem.name not in outcomes:
        pytest.fail(f"it did not run:\n{output}", pytrace=False)
    for outcome in outcomes[pyfuncitem.name]:
        if outcome.tag == "skipped":
            pytest.skip(outcome.get("message"))
        if outcome.tag in ("failure", "error"):
            pytest.fail(outcome.text, pytrace=False)
    return True


@functools.cache
def simulate_file(session, path):
    chosen = [item for item in session.items if item.path == path and needs_simulator(item)]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "--simulate-triton", "--tb=short", f"--junitxml={report}"]
        tests = (
            [f"{path}::{item.name}" for item in chosen]
            if len(chosen) < 50
            else [path, "-m", session.config.option.markexpr]
        )
        result = subprocess.run([*command, "-pno:cacheprovider", *tests], capture_output=True, text=True, timeout=900)
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        return {case.get("name"): list(case) for case in cases}, result.stdout[-4000:] + result.stderr[-4000:]
