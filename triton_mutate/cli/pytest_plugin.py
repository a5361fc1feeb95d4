"""`pytest --simulate-triton`. Unless that is given, this adds its options and does nothing else."""

from pathlib import Path
from typing import Any

import pytest

_SESSION = pytest.StashKey[Any]()


def pytest_addoption(parser: Any) -> None:
    add = parser.getgroup("triton-mutate").addoption
    add(
        "--simulate-triton",
        action="store_true",
        help="Run CUDA tensors on the CPU, and Triton kernels on a simulator that checks bounds and races.",
    )
    add("--triton-target", type=str.lower, metavar="GPU", help="The GPU to pass for. The default is sm_90.")
    add(
        "--triton-bounds",
        type=str.lower,
        choices=["view", "storage"],
        default="view",
        help="What a kernel may reach through a view: its own elements (the default), or its whole storage.",
    )
    add("--triton-strict", action="store_true", help="Fail if anything was not simulated, or nothing was checked.")
    add("--triton-baseline", type=Path, metavar="FILE", help="Accept the findings that this file lists.")
    add("--triton-update-baseline", action="store_true", help="Accept every finding, and add it to the baseline.")
    add("--triton-sarif", type=Path, metavar="FILE", help="Write the findings as SARIF.")
    add("--triton-repro", type=Path, metavar="DIR", help="Save reproducers here, and not in a temporary folder.")


def pytest_load_initial_conftests(early_config: Any) -> None:
    _start(early_config, early_config.known_args_namespace)  # a conftest.py may look for the GPU


def pytest_configure(config: Any) -> None:
    _start(config, config.option)
    if session := config.stash.get(_SESSION, None):
        from triton_mutate.live.pytest_session import SimulatedTests

        config.pluginmanager.register(SimulatedTests(session, config))


def _start(config: Any, options: Any) -> None:
    if not options.simulate_triton or _SESSION in config.stash:
        return
    from triton_mutate.base.errors import UsageError
    from triton_mutate.capture.target import TARGETS

    if options.triton_target not in (None, *TARGETS):
        raise pytest.UsageError(f"--triton-target is {options.triton_target!r}; choose from {', '.join(TARGETS)}")
    try:
        from triton_mutate.capture import triton_api  # noqa: F401 (first, since it refuses an unsupported Triton)
        from triton_mutate.live.session import Session, SessionSettings
        from triton_mutate.live.simulation import is_simulating, simulate

        settings = SessionSettings(
            target=TARGETS.get(options.triton_target),
            whole_storage=options.triton_bounds == "storage",
            strict=options.triton_strict,
            baseline=options.triton_baseline,
            update_baseline=options.triton_update_baseline,
            sarif=options.triton_sarif,
            reproducers=options.triton_repro,
        )
        if is_simulating():  # the command that started pytest is in charge
            simulate().whole_storage |= settings.whole_storage
        else:
            config.stash[_SESSION] = Session(settings)
    except UsageError as error:
        raise pytest.UsageError(error) from None
