"""The `mutate` command."""

import click

from triton_mutate.cli import options
from triton_mutate.cli.commands import (
    calibrate,
    catalogue,
    check,
    datasets,
    debug,
    generate,
    harvest,
    learn,
    run,
    suite,
)


@click.group(
    context_settings=options.CONTEXT,
    commands=[
        generate.generate,
        harvest.harvest,
        generate.measure,
        calibrate.calibrate,
        catalogue.ops,
        catalogue.faults,
        run.run,
        debug.debug,
        suite.scan,
        suite.test,
        check.check,
        datasets.export,
        datasets.solve,
        learn.train,
        learn.hint,
        learn.solution,
        generate.assign,
        generate.gradescope,
    ],
)
@click.version_option(package_name="triton-mutate")
def main() -> None:
    """Put realistic faults into Triton kernels. Check repairs with `grade`."""
