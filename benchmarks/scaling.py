"""Each command at its usual input and at ten times that. Start-up is included in both."""

import argparse
import itertools
import shutil
import tempfile
from pathlib import Path

from common import BASIC_OPS, ROOT, command, table, watch
from mixes import even_mix, renamed, write_replies

ADD = """
import sys, torch
sys.path.insert(0, {folder!r})
from kernel import launch_add
x = torch.ones({count} * 2**21, device="cuda")
launch_add(x, x)
"""


def commands(folder: Path, times: int) -> dict[str, list[str]]:
    mix = list(itertools.islice(even_mix(folder.parent / "mix"), 12 * times))
    seed = (ROOT / "seeds/flash_attention/kernel.py").read_text()
    (folder / "long.py").write_text("\n".join(renamed(seed, number) for number in range(5 * times)))
    (folder / "add.py").write_text(ADD.format(folder=str(ROOT / "seeds/vector_add"), count=times))
    (folder / "roster.csv").write_text("id\n" + "".join(f"s{number}\n" for number in range(30 * times)))
    project = shutil.copytree(ROOT / "tests/project", folder / "project")
    for number in range(times):
        (project / f"seeds/ops{number}.py").write_text((project / "seeds/ops.py").read_text())
        (project / f"checks/test_{number}.py").write_text(
            (project / "checks/test_ops.py").read_text().replace(".ops", f".ops{number}")
        )
    cpu = "--device", "cpu"
    return {
        "generate, 12 exercises": command(
            "mutate", "generate", "--op", *BASIC_OPS, "--count", 12 * times, "--out", "made", *cpu
        ),
        "export, 12 exercises": command(
            "mutate", "export", "--format", "dpo", "--exercises", "made", "--out", "dpo.parquet"
        ),
        "grade, 12 replies": command("grade", write_replies(folder / "r.jsonl", mix), "--exercises", "../mix", *cpu),
        "assign, 30 students": command("mutate", "assign", "roster.csv", "--op", "relu", *cpu),
        "scan, 5 kernels in a file": command("mutate", "scan", "long.py"),
        "run, 2M elements": command("mutate", "run", "add.py"),
        "test, 1 module": command("mutate", "test", *project.glob("seeds/ops?.py"), *cpu, "--", project),
    }


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        found: dict[str, list[float]] = {}
        for times in (1, 10):
            (folder := Path(name, str(times))).mkdir()
            for label, words in commands(folder, times).items():
                seconds, memory, _ = watch(words, folder)
                found.setdefault(label, []).extend([seconds, max(memory)])
    rows = [
        [label, time, memory, more_time / time, more_memory / memory]
        for label, (time, memory, more_time, more_memory) in found.items()
    ]
    table(["Command and usual input", "Seconds", "MB", "Time at 10×", "Memory at 10×"], rows)
