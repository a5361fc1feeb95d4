"""How to grade, whatever the candidate."""

import enum
from dataclasses import dataclass

from triton_mutate.base import limits
from triton_mutate.capture.target import Target


class Device(enum.StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class Settings:
    device: Device = Device.AUTO
    target: Target | None = None  # by default this machine's GPU, or else an H100
    timeout: float = limits.TIMEOUT_SECONDS
    trusted: bool = False  # run candidates with no sandbox
