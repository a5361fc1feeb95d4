"""How to grade, whatever the candidate."""

import enum
from dataclasses import dataclass

from triton_mutate.base import limits
from triton_mutate.capture.target import Target
from triton_mutate.grader.card import Card, target_of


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
    estimate: bool | None = None  # of the speed; by default for speed tasks that no GPU measures
    card: Card | None = None  # the constants for that; by default this machine's, or those that ship

    def __post_init__(self) -> None:
        if self.card and not self.target:
            object.__setattr__(self, "target", target_of(self.card))
