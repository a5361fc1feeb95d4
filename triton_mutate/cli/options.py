"""The options that several commands share."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from triton_mutate.base import limits
from triton_mutate.base.errors import UsageError
from triton_mutate.capture.target import TARGETS, Target
from triton_mutate.grader.card import Card, read_card
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


class ListsValues(click.Command):
    """Lets `--op a b` mean `--op a --op b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        listing = {name for option in self.params if option.multiple for name in option.opts}
        spelled: list[str] = []
        for word in args:
            if not word.startswith("-") and len(spelled) > 1 and spelled[-2] in listing and spelled[-1][:1] != "-":
                spelled.append(spelled[-2])
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def device(help: str) -> Decorator:
    choice = click.Choice(Device, case_sensitive=False)
    return click.option("--device", type=choice, default="auto", help=f"{help}  [default: auto, a GPU if there is one]")


def target(help: str) -> Decorator:
    choice = click.Choice(list(TARGETS), case_sensitive=False)
    return click.option("--target", type=choice, callback=lambda context, option, name: TARGETS.get(name), help=help)


def task(help: str) -> Decorator:
    return click.option("--task", type=click.Choice(Task, case_sensitive=False), help=help)


def jobs(help: str) -> Decorator:
    return click.option("--jobs", "-j", type=click.IntRange(1), help=help)


def timeout(help: str, default: float | None = None) -> Decorator:
    return seconds("--timeout", help, default)


def seconds(name: str, help: str, default: float | None = None) -> Decorator:
    def finite(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
        if seconds is not None and not math.isfinite(seconds):
            raise click.BadParameter("it must be a finite number")
        return seconds

    kind = click.FloatRange(0, min_open=True)
    return click.option(name, type=kind, default=default, show_default=True, callback=finite, metavar="S", help=help)


def _as_settings(command: Command) -> Command:
    @wraps(command)
    def run(*args: Any, device: Device, target: Target | None, timeout: float, trusted: bool, **kwargs: Any) -> Any:
        return command(*args, settings=Settings(device, target, timeout, trusted), **kwargs)

    return run


def card(command: Command) -> Command:
    def read(context: click.Context, option: click.Parameter, path: Path | None) -> Card | None:
        try:
            return read_card(path) if path else None
        except UsageError as error:
            raise click.BadParameter(str(error)) from None

    help = "Estimate for the GPU that `mutate calibrate` wrote this file on."
    return click.option("--card", type=FILE, callback=read, help=help)(command)


def estimates(command: Command) -> Command:
    """Goes after `settings`, which it adds to."""

    @wraps(command)
    def run(*args: Any, settings: Settings, estimate: bool | None, card: Card | None, **kwargs: Any) -> Any:
        return command(*args, settings=replace(settings, estimate=estimate, card=card), **kwargs)

    help = "Estimate the speed, with no GPU.  [default: for speed tasks, if there is no GPU]"
    return together(click.option("--estimate/--no-estimate", default=None, help=help), card)(run)


json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line, and nothing else.")
exercises = click.option(
    "--exercises", type=FOLDER, default="mutants", show_default=True, help="The folder of exercises."
)
bounds = click.option(
    "--bounds",
    type=click.Choice(["view", "storage"], case_sensitive=False),
    help="What a kernel may reach through a view: its own elements, or its whole storage.  [default: view]",
)
pool = together(
    jobs("Workers on this machine.  [default: one per core]"),
    click.option("--ray", metavar="ADDRESS", help="Grade on this Ray cluster instead."),
)
settings = together(
    device("Where to measure speed."),
    target("The GPU to compile for.  [default: this machine's, or sm_90]"),
    timeout("Seconds for each verdict.", limits.TIMEOUT_SECONDS),
    click.option("--trusted", is_flag=True, help="Run the code with no sandbox. Only for files that you trust."),
    _as_settings,
)
