"""How long `mutate debug` takes beside a cold verdict, a step in its page, and launches that nobody watches."""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import command, run, seconds, table

from triton_mutate.seeds import load_op

FAULTS = {
    "vector_add": ("x + y, mask=mask", "x + y"),
    "softmax_row": (', other=-float("inf")', ""),
    "matmul_2d": ("        b_ptrs += BLOCK_K * stride_bk\n", ""),
    "layer_norm_backward": ("dy * x_hat", "dy"),
    "flash_attention": ("total * shrink", "total"),
}
FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# From the key to the frame after the one that shows its step, for each step forwards and then back.
_STEPS = """async () => {
  const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const times = [], count = Number(document.getElementById("step").max);
  press("Home");
  for (const key of [..."n".repeat(count), ..."b".repeat(count)]) {
    const started = performance.now();
    press(key);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    times.push(performance.now() - started);
  }
  return times;
}"""


def step_times(pages: list[Path]) -> list[list[float]]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        tab, times = browser.new_page(viewport={"width": 1920, "height": 1080}), []
        for page in pages:
            tab.goto(page.as_uri())
            tab.wait_for_selector("body[data-ready]")
            times.append(tab.evaluate(_STEPS))
        return times


def opening(folder: Path) -> None:
    rows, pages = [], [folder / f"{op}.html" for op in FAULTS]
    for (op, (old, new)), page in zip(FAULTS.items(), pages, strict=True):
        (file := folder / f"{op}.py").write_text(load_op(op).source.replace(old, new))
        commands = [("grade", file, "--device", "cpu", "--json"), ("mutate", "debug", file)]
        commands += [("mutate", "debug", file, "--html", page)]
        turns = [[seconds(command(*words)) for words in commands] for _ in range(3)]
        verdict, text, html = map(min, zip(*turns, strict=True))
        rows.append([op, verdict, text / verdict, html / verdict, page.stat().st_size // 1000])
    rows = [[*row, statistics.median(times), max(times)] for row, times in zip(rows, step_times(pages), strict=True)]
    headings = ["Faulty", "Cold verdict, s", "Debugger / verdict", "With --html", "Page, kB", "Step, ms", "Slowest, ms"]
    table(headings, rows)


def unwatched() -> None:
    """Run under `mutate run`: launches in turns with and without what it keeps for the origin of a NaN."""
    import native
    from launch_times import LAUNCHES

    from triton_mutate.live.simulation import simulate

    live, rows = simulate(), []
    watcher = live.watcher
    for name, sizes, options in [launch for launch in LAUNCHES if "/" not in launch[0]]:
        op, times = load_op(name), ([], [])
        next(native.each_config(module := native.load(op.source)))
        like = op.spec.cases(16)[0]
        arguments = native.arguments(type(like)(like.build, sizes, tuple(options.items())), None, "cuda")
        while len(times[0]) < 5 or sum(times[0]) < 1:
            for live.watcher, own in zip((None, watcher), times, strict=True):
                started = time.process_time()
                getattr(module, op.spec.launcher)(*arguments)
                own.append(time.process_time() - started)
        without, kept = map(statistics.median, times)
        rows.append([f"{name} {sizes}", without * 1000, kept / without])
    table(["Launch", "CPU ms, with no debugger", "With it / without"], rows)


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        opening(Path(folder))
    print(run(command("mutate", "run", __file__, "unwatched")).stdout)


if __name__ == "__main__" and sys.argv[1:] == ["unwatched"]:
    unwatched()
