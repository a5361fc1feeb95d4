"""`mutate test` against cosmic-ray, on one kernel and one suite, each on one core."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, command, run, table

SUITE = """
import pytest, torch
from kernel import launch_layer_norm

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

@pytest.mark.parametrize("shape", [(8, 64), (5, 100), (33, 781)])
def test_layer_norm(shape):
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(size, device=DEVICE) for size in (shape, shape[1], shape[1]))
    expected = torch.nn.functional.layer_norm(x, shape[1:], weight, bias)
    torch.testing.assert_close(launch_layer_norm(x, weight, bias, 1e-5), expected)
"""
COSMIC_RAY = f"""
[cosmic-ray]
module-path = "kernel.py"
timeout = 30.0
test-command = "{sys.executable} -m pytest -x -q test_kernel.py"
distributor.name = "local"
"""
ONE_CORE = ["taskset", "-c", "0"]
SECONDS = 40  # cosmic-ray's mutants all cost about the same, so it need not finish


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in {
            "kernel.py": (ROOT / "seeds/layer_norm/kernel.py").read_text(),
            "test_kernel.py": SUITE,
            "cr.toml": COSMIC_RAY,
        }.items():
            (folder / file).write_text(text)
        started = time.perf_counter()
        lines = run(
            [*ONE_CORE, *command("mutate", "test", "kernel.py", "--device", "cpu", "--json")], folder
        ).stdout.splitlines()
        compiling = sum(json.loads(line)["status"] != "compile_error" for line in lines)
        ours = compiling / (time.perf_counter() - started)
        rows = [["ours, start-up and baseline included", compiling, ours, 1.0]]
        if options.cosmic_ray:
            run([options.cosmic_ray, "init", "cr.toml", "cr.sqlite"], folder)
            run(
                ["timeout", SECONDS, *ONE_CORE, options.cosmic_ray, "exec", "cr.toml", "cr.sqlite"],
                folder,
                TRITON_INTERPRET="1",
            )
            dumped = run([options.cosmic_ray, "dump", "cr.sqlite"], folder).stdout.splitlines()
            done = sum(json.loads(line)[1] is not None for line in dumped)
            rows.append(["cosmic-ray, counting all as compiling", done, done / SECONDS, ours / (done / SECONDS)])
    table(["Tool", "Compiling mutants", "A second", "Ours / this"], rows)
