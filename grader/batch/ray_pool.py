"""Grades on a Ray cluster. Each Ray worker keeps a pool of one, so the code and the verdicts are the local ones."""

import logging
import os
from dataclasses import replace
from typing import Any

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.pool import Graders, Pool, grader_failed
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Result
from triton_mutate.grader.settings import Device, Settings

_RETRIES = 5  # when a node or a worker is lost
_pools: dict[Device, tuple[tuple[Settings, str | None], Pool]] = {}  # in one of Ray's workers, with what each is for


class RayPool(Graders):
    def __init__(self, settings: Settings, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise UsageError("--ray needs Ray; install triton-mutate with its `ray` extra") from None
        driver: Any = ray._private.worker  # it would print the cluster's troubles among our results
        show = driver.print_to_stdstream
        driver.print_to_stdstream = lambda data, **options: show(data | {"is_err": True}, **options)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UsageError(f"cannot reach Ray at {address}: {str(error).partition(chr(10))[0]}") from None
        self._ray: Any = ray
        resources = ray.cluster_resources()
        models = " ".join(sorted(name for name in resources if name.startswith("accelerator_type:")))
        self.gpu_name = models if settings.device is not Device.CPU and resources.get("GPU", 0) >= 1 else None
        if settings.device is Device.CUDA and not self.has_gpu:
            raise UsageError("cannot use --device cuda: the cluster has no GPU")
        self._task: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(_grade_here)
        super().__init__(settings, 2 * max(int(resources.get("CPU", 1)), 1))

    def close(self) -> None:
        super().close()
        self._ray.shutdown()

    def _grade(self, candidate: Candidate, timed: bool) -> Result:
        """Only a candidate that is right takes up a GPU."""
        try:
            on_cpu = replace(self.settings, device=Device.CPU)
            result = self._ray.get(self._task.remote(on_cpu, candidate, timed and not self.has_gpu))
            if timed and self.has_gpu and result.verdict.correct:
                on_gpu = self._task.options(num_gpus=1, num_cpus=0)
                return self._ray.get(on_gpu.remote(replace(self.settings, device=Device.CUDA), candidate, True))
        except UsageError as error:
            raise getattr(error, "cause", error) from None
        except self._ray.exceptions.RayError as error:
            return grader_failed(candidate, str(error).strip().rpartition("\n")[2])
        return result


def _pool(settings: Settings) -> Pool:
    """Ray gives one worker tasks on different GPUs. A pool that holds another than this task's is closed."""
    purpose = settings, os.environ.get("CUDA_VISIBLE_DEVICES") if settings.device is Device.CUDA else None
    if settings.device in _pools and _pools[settings.device][0] != purpose:
        _pools.pop(settings.device)[1].close()
    if settings.device not in _pools:
        _pools[settings.device] = purpose, Pool(settings, workers=1)
    return _pools[settings.device][1]


def _grade_here(settings: Settings, candidate: Candidate, timed: bool) -> Result:
    return _pool(settings).submit(candidate, timed).result()


def open_pool(settings: Settings, ray: str | None = None, workers: int | None = None) -> Graders:
    """The cluster at the address `ray`, or else this machine."""
    return RayPool(settings, ray) if ray else Pool(settings, workers)
