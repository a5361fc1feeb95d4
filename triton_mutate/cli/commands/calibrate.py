"""`mutate calibrate`."""

import shlex
from pathlib import Path

import click

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.storage import write_document
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.cli.sandboxing import sandbox_if_possible
from triton_mutate.grader.card import own_card_file
from triton_mutate.grader.settings import Settings


@click.command()
@click.option("--out", type=options.FILE, help="The file to write.  [default: where this machine's estimates look]")
@click.option(
    "--per-op", type=click.IntRange(3, 100), default=8, show_default=True, help="Kernels to time for each op."
)
@options.jobs("Workers that check and compile them.  [default: one per core]")
@terminal.reports_errors
def calibrate(out: Path | None, per_op: int, jobs: int | None) -> None:
    """Fit the speed estimates to this machine's GPU, by timing versions of the built-in kernels on it."""
    import numpy as np

    from triton_mutate.grader.estimate.fit import Timings
    from triton_mutate.mutator.calibration.timing import calibrate, timing_pool

    settings, _ = sandbox_if_possible(Settings())  # all that runs is the product's own
    try:
        pool = timing_pool(settings, jobs)
    except UsageError as error:
        raise UsageError(f"calibrating needs an NVIDIA GPU, and {str(error).partition(': ')[2]}") from None
    with pool:
        if not out:
            out = own_card_file(str(pool.gpu_name))
            out.parent.mkdir(parents=True, exist_ok=True)
        check_output(out, "a card's constants", begins_with(r'\{\s*"version": \d+,\s*"device":.{0,400}"sheet":'))
        with terminal.progress_bar("Timing") as progress:
            card, timed = calibrate(pool, per_op, progress)
    write_document(out, card)
    median = np.expm1(np.median(abs(Timings(timed).errors(card)[0])))
    click.echo(
        printable(f"Fitted to {card.kernels} kernels on the {card.device}, with a median error of {median:.0%}.")
    )
    click.echo(printable(f"Wrote {out}. On any machine: grade fix.py --card {shlex.quote(str(out))}"))
