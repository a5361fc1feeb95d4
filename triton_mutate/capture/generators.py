"""Stand-ins for CUDA's random number generators. They have its states and seeds, but not its numbers."""

import contextlib
import struct
import zlib
from collections.abc import Iterator
from typing import Any, Self

import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import on_any_device
from triton_mutate.capture.streams import CUDA

_STATE = struct.Struct("<QQ")
_HostGenerator: Any = torch.Generator


class CudaGenerator(_HostGenerator):
    """Its state is a seed and an offset, as Philox's is. Kernels that draw their own numbers read and advance them."""

    device = CUDA

    def __new__(cls, device: Any = CUDA) -> Self:
        return super().__new__(cls)

    def __init__(self, device: Any = CUDA) -> None:
        self.device = torch.device(device)
        self.manual_seed(_HostGenerator.initial_seed(self))

    def manual_seed(self, seed: int) -> Self:
        self._seed, self._offset = int(seed) % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(_HostGenerator.seed(self)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Self:
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        with torch_api.no_modes():
            return torch.frombuffer(bytearray(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8)

    def set_state(self, new_state: torch.Tensor) -> Self:
        with torch_api.no_modes():
            content = new_state.numpy().tobytes()
        if len(content) != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(content)
        return self

    def clone_state(self) -> "CudaGenerator":
        return CudaGenerator().set_state(self.get_state())

    @contextlib.contextmanager
    def drawing(self, through: Any) -> Iterator[None]:
        """For one op, have the CPU's generator `through` give the numbers that this state stands for."""
        saved = _HostGenerator.get_state(through)
        _HostGenerator.manual_seed(through, zlib.crc32(_STATE.pack(self._seed, self._offset)))
        self._offset += 4
        try:
            yield
        finally:
            _HostGenerator.set_state(through, saved)


DEFAULT_GENERATOR = CudaGenerator()


def drawing_on_gpu(generator: Any, on_gpu: bool | None) -> contextlib.AbstractContextManager[None]:
    """For a random op, which may have been given a generator. `on_gpu` is None if unknown."""
    is_cudas = isinstance(generator, CudaGenerator)
    if generator is not None and on_gpu is (not is_cudas):
        wanted, found = ("cuda", "cpu") if on_gpu else ("cpu", "cuda")
        raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
    if is_cudas:
        return generator.drawing(generator)
    if generator is None and on_gpu is not False:
        return DEFAULT_GENERATOR.drawing(torch.default_generator)
    return contextlib.nullcontext()


def take_over_generators() -> dict[str, Any]:
    """Replace `torch.Generator`, and return the stand-ins for `torch.cuda`'s functions."""
    torch.Generator = on_any_device(_HostGenerator, CudaGenerator, default="cpu")  # type: ignore[misc]
    default = DEFAULT_GENERATOR
    return {
        "default_generators": (default,),
        "manual_seed": lambda seed: default.manual_seed(seed) and None,
        "manual_seed_all": lambda seed: default.manual_seed(seed) and None,
        "seed": lambda: default.seed() and None,
        "seed_all": lambda: default.seed() and None,
        "initial_seed": lambda: default.initial_seed(),
        "get_rng_state": lambda device="cuda": default.get_state(),
        "get_rng_state_all": lambda: [default.get_state()],
        "set_rng_state": lambda new_state, device="cuda": default.set_state(new_state) and None,
        "set_rng_state_all": lambda new_states: default.set_state(*new_states) and None,
    }
