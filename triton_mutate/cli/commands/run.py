"""`mutate run`."""

import sys
from pathlib import Path

import click

from triton_mutate.capture.target import Target
from triton_mutate.cli import options, terminal


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
@options.target("The GPU to pass for.  [default: sm_90]")
@options.bounds
@click.option("--no-checks", is_flag=True, help="Go on past any fault that a GPU would most likely hide.")
@terminal.reports_errors
def run(script: Path, arguments: tuple[str, ...], target: Target | None, bounds: str | None, no_checks: bool) -> None:
    """Run a script that was written for CUDA on the simulator. A memory fault or a race stops it at the kernel's line.

    Exit codes: the script's own; 1 for a fault; 3 if the simulator lacks something. The script is not sandboxed.
    """
    from triton_mutate.live.script import run_script
    from triton_mutate.live.simulation import simulate

    live = simulate(target)
    live.whole_storage, live.checks = bounds == "storage", not no_checks
    sys.exit(run_script(script, arguments))
