"""`pytest --simulate-triton`. Unless that is given, this adds its options and does nothing else."""

from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("triton-mutate")
    group.addoption(
        "--simulate-triton",
        action="store_true",
        help="Run CUDA tensors on the CPU, and Triton kernels on a simulator that checks bounds and races.",
    )
    group.addoption(
        "--triton-bounds",
        choices=["view", "storage"],
        default="view",
        help="What a kernel may reach through a view: its own elements (the default), or its whole storage.",
    )


def pytest_load_initial_conftests(early_config: Any) -> None:
    _start(early_config.known_args_namespace)  # a conftest.py may look for the GPU


def pytest_configure(config: Any) -> None:
    _start(config.option)  # for the workers of pytest-xdist


def _start(options: Any) -> None:
    if options.simulate_triton:
        from triton_mutate.base.errors import UsageError

        try:
            from triton_mutate.live.simulation import simulate
        except UsageError as error:
            raise pytest.UsageError(error) from None

        simulate().whole_storage = options.triton_bounds == "storage"
