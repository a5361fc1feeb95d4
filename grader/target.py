"""The GPUs that a kernel can be compiled for, with or without one at hand."""

from dataclasses import dataclass

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024
TENSOR_MEMORY_COLUMNS = 512


@dataclass(frozen=True)
class Target:
    capability: int
    device: str
    shared_memory: int  # the most bytes that one program may use
    multiprocessors: int

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"


TARGETS = {
    target.name: target
    for target in (
        Target(80, "NVIDIA A100", 163 * 1024, 108),
        Target(86, "NVIDIA GeForce RTX 3090", 99 * 1024, 82),
        Target(89, "NVIDIA GeForce RTX 4090", 99 * 1024, 128),
        Target(90, "NVIDIA H100", 227 * 1024, 132),
        Target(100, "NVIDIA B200", 227 * 1024, 148),
        Target(120, "NVIDIA GeForce RTX 5090", 99 * 1024, 170),
    )
}
DEFAULT_TARGET = TARGETS["sm_90"]
