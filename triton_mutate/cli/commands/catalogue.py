"""`mutate ops` and `mutate faults`."""

import click

from triton_mutate.cli import options, terminal


@click.command()
@options.json
def ops(as_json: bool) -> None:
    """List the ops that exercises can be made from."""
    from triton_mutate.seeds import load_op, op_names

    rows = [
        {
            "name": op.name,
            "launcher": op.spec.launcher,
            "summary": op.spec.contract.partition("\n")[0],
            "contract": op.spec.contract,
        }
        for op in map(load_op, op_names())
    ]
    if as_json:
        for row in rows:
            terminal.print_json(row)
    else:
        terminal.print_table(["Op", "What it does"], [(row["name"], row["summary"]) for row in rows])


@click.command()
@click.argument("name", required=False)
@options.json
@terminal.reports_errors
def faults(name: str | None, as_json: bool) -> None:
    """List the faults, or show the symptom, cause and fix of one."""
    from triton_mutate.mutator.faults import all_faults, find_fault

    chosen = [find_fault(name)] if name else list(all_faults().values())
    if as_json:
        keys = "name kind task summary predicts symptom cause fix exposed_by seen_in".split()
        for fault in chosen:
            terminal.print_json({key: getattr(fault, key) for key in keys})
    elif name:
        from rich.console import Console
        from rich.markdown import Markdown

        from triton_mutate.mutator.fault_docs import sheet

        Console().print(Markdown(sheet(chosen[0]), hyperlinks=False))
    else:
        terminal.print_table(["Fault", "What it does"], [(fault.name, fault.summary) for fault in chosen])
