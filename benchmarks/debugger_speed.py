"""How long `mutate debug` takes beside a cold verdict, a step in its page, and launches that nobody watches."""

import argparse
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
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
# From a key to the frame after the one that shows its step.
_STEP = """async (key) => {
  const started = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}"""


def step_times(pages: list[Path]) -> Iterator[list[float]]:
    """In ms, over each step forwards and back: the median and the most of the page's CPU time, and of wall time."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        for page in pages:
            (tab := browser.new_page(viewport={"width": 1920, "height": 1080})).goto(page.as_uri())
            tab.wait_for_selector("body[data-ready]")
            tab.keyboard.press("Home")
            (tools := tab.context.new_cdp_session(tab)).send("Performance.enable", {"timeDomain": "threadTicks"})
            count, spent, walls = int(tab.get_attribute("#step", "max")), [], []
            for key in "b" + "n" * count + "b" * count:
                walls.append(tab.evaluate(_STEP, key))
                metrics = {
                    metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]
                }
                spent.append(1000 * metrics["TaskDuration"])
            cpus = [later - earlier for earlier, later in itertools.pairwise(spent)]
            yield [statistics.median(cpus), max(cpus), statistics.median(walls[1:]), max(walls[1:])]
            tab.close()


def opening(folder: Path) -> None:
    rows, pages = [], [folder / f"{op}.html" for op in FAULTS]
    for (op, (old, new)), page in zip(FAULTS.items(), pages, strict=True):
        (file := folder / f"{op}.py").write_text(load_op(op).source.replace(old, new))
        commands = [("grade", file, "--device", "cpu", "--json"), ("mutate", "debug", file)]
        commands += [("mutate", "debug", file, "--html", page)]
        turns = [[seconds(command(*words)) for words in commands] for _ in range(3)]
        verdict, text, html = map(min, zip(*turns, strict=True))
        rows.append([op, verdict, text / verdict, html / verdict, page.stat().st_size // 1000])
    table(["Faulty", "Cold verdict, s", "Debugger / verdict", "With --html", "Page, kB"], rows)
    steps = ([op, *times] for op, times in zip(FAULTS, step_times(pages), strict=True))
    table(["A step in the page of", "CPU ms, median", "Most", "Wall ms, median", "Most"], steps)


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
        while len(times[0]) < 10 or sum(times[0]) < 1:
            for live.watcher, own in [(None, times[0]), (watcher, times[1])][:: (-1) ** len(times[0])]:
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
