"""`mutate run`."""

import sys
from pathlib import Path
from typing import Any

import click

from triton_mutate.cli import options, terminal


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
@options.target("The GPU to pass for.  [default: sm_90]")
@options.bounds
@click.option("--no-checks", is_flag=True, help="Go on past any fault that a GPU would most likely hide.")
@click.option("--strict", is_flag=True, help="Exit with 3 if anything was not simulated, or nothing was checked.")
@click.option("--baseline", type=options.FILE, help="Accept the findings that this file lists.")
@click.option("--update-baseline", is_flag=True, help="Accept every finding, and add it to the baseline.")
@click.option("--sarif", type=options.FILE, help="Write the findings as SARIF.")
@click.option("--repro", "reproducers", type=options.FOLDER, help="Save a reproducer here.  [default: a temporary one]")
@click.option("--pdb", is_flag=True, help="Open pdb at a fault, with that program's variables.")
@terminal.reports_errors
def run(script: Path, arguments: tuple[str, ...], bounds: str | None, no_checks: bool, **settings: Any) -> None:
    """Run a script that was written for CUDA on the simulator. A memory fault or a race stops it at the kernel's line.

    Exit codes: the script's own; 1 for a fault; 3 if the simulator lacks something. The script is not sandboxed.
    """
    from triton_mutate.capture import triton_api  # noqa: F401 (first, since it refuses an unsupported Triton)
    from triton_mutate.live.script import run_script
    from triton_mutate.live.session import Session, SessionSettings

    session = Session(SessionSettings(whole_storage=bounds == "storage", checks=not no_checks, **settings))
    sys.exit(run_script(session, script, arguments))
