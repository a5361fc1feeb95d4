"""Replays the Triton launch that is saved in this file's folder. It needs only torch, Triton and NumPy.

    mutate run replay.py    # on the simulator
    python replay.py        # on a GPU, best under compute-sanitizer

kernel.py holds the kernel, launch.json its grid, options and arguments, and memory.npz the buffers' bytes.
"""

import importlib.util
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

VERSION = 1


def import_file(path: Path) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def replay(launch: dict[str, Any], module: ModuleType, memory: Sequence[np.ndarray]) -> dict[str, Any]:
    """Launch on copies of `memory`, and return the arguments by their names."""
    storages = [torch.tensor(content, dtype=torch.uint8).cuda().untyped_storage() for content in memory]

    def tensor(buffer: int, dtype: str, offset: int, shape: list[int], strides: list[int], seen_as: str | None) -> Any:
        view = torch.empty(0, dtype=getattr(torch, dtype), device="cuda").set_(storages[buffer], offset, shape, strides)
        return triton.reinterpret(view, triton.language.dtype(seen_as)) if seen_as else view

    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    arguments = arguments_of(launch, module, tensor)
    getattr(module, launch["kernel"])[tuple(launch["grid"])](**launch["options"] | arguments)
    torch.cuda.synchronize()
    return arguments


def arguments_of(launch: dict[str, Any], module: ModuleType, tensor: Callable[..., Any]) -> dict[str, Any]:
    makers: dict[str, Callable[..., Any]] = {
        "tensor": tensor,
        "descriptor": lambda base, **fields: TensorDescriptor(make(**base), **fields),
        "tuple": lambda items: tuple(make(**item) for item in items),
        "value": lambda value: value,
        "float": lambda value: float(value),
        "dtype": lambda name: triton.language.dtype(name),
        "global": lambda name: getattr(module, name),
    }

    def make(type: str, **fields: Any) -> Any:
        return makers[type](**fields)

    return {name: make(**argument) for name, argument in launch["arguments"].items()}


if __name__ == "__main__":
    folder = Path(__file__).parent
    saved = json.loads((folder / "launch.json").read_text(encoding="utf-8-sig"))
    if saved["version"] != VERSION:
        raise SystemExit(f"launch.json has format version {saved['version']}, and this script reads {VERSION}")
    with np.load(folder / "memory.npz", allow_pickle=False) as buffers:
        replay(saved, import_file(folder / "kernel.py"), [buffers[f"arr_{n}"] for n in range(len(buffers))])
    print("The launch ran to its end.")
