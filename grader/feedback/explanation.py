"""What the compiler made of a kernel. It is evidence about speed, never a verdict on it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triton_mutate.capture.trace import describe_configs
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.ir.text import pipeline_stages
from triton_mutate.seeds import Case, Spec

_TENSOR_CORE = re.compile(r"\b(wgmma\.mma_async|tcgen05\.mma|mma\.sync|v_mfma\w+|v_wmma\w+)(?:\S*?\.(m\d+n\d+k\d+))?")
_LISTING = re.compile(r"(candidate|seed)-\d+-\w+\.(ttir|ttgir|glir|llir|ptx|amdgcn)")
_AMD_WIDTHS = {
    "ubyte": 1,
    "sbyte": 1,
    "ushort": 2,
    "sshort": 2,
    "short": 2,
    "dword": 4,
    "dwordx2": 8,
    "dwordx3": 12,
    "dwordx4": 16,
}


@dataclass(frozen=True)
class Compiled:
    side: str  # "candidate" or "seed"
    kernel: str
    config: str
    shared_memory: int
    registers: int | None  # per thread
    spilled_bytes: int | None
    load_width: str  # the widest load from global memory
    stages: int  # buffers that loads are pipelined through
    tensor_cores: str
    listings: dict[str, str]  # each stage of the compilation, by file extension


def explained_case(spec: Spec) -> Case:
    return max(spec.timing, key=lambda case: (case.numel, max(case.sizes, default=0)))


def explain(side: str, spec: Spec, recording: Recording) -> list[Compiled]:
    """Each distinct compilation on the op's largest timing shape, under each config that fits."""
    traces = recording.fitting_traces(explained_case(spec), Depth.RESOURCES)
    recording.start_builds(traces, Depth.LISTINGS)
    launches = {
        launch.kernel: (launch, describe_configs(trace.configs)) for trace in traces for launch in trace.launches
    }
    found = []
    for launch, config in launches.values():
        built, options = recording.build(launch, Depth.LISTINGS), launch.kernel.options
        listings = dict(built.listings)
        usage, assembly = listings.pop("usage", ""), listings.get("ptx") or listings["amdgcn"]
        instructions = Counter(".".join(filter(None, parts)) for parts in _TENSOR_CORE.findall(assembly))
        found.append(
            Compiled(
                side,
                recording.executable(launch).module.name,
                config or f"num_warps={options.num_warps}, num_stages={options.num_stages}",
                built.shared_memory,
                _number(r"REG:(\d+)|\.vgpr_count:\s+(\d+)", usage or assembly),
                _number(r"STACK:(\d+)|\.private_segment_fixed_size:\s+(\d+)", usage or assembly),
                _load_width(assembly),
                pipeline_stages(listings["ttgir"]),
                ", ".join(f"{count}× {name}" for name, count in instructions.items()) or "none",
                listings,
            )
        )
    return found


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[found.lastindex or 0]) if found else None


def _load_width(assembly: str) -> str:
    if re.search(r"cp\.async\.bulk\.tensor\S*\.shared\S*\.global", assembly):
        return "TMA"
    widths = [
        int(lanes or 1) * int(size) // 8
        for lanes, size in re.findall(r"\bld\.global\S*?(?:\.v(\d))?\.[busf](\d+)\s", assembly)
    ]
    widths += [int(size, 0) for size in re.findall(r"cp\.async\.c[ag]\.shared\.global[^,]*,[^,]*, (\w+)", assembly)]
    widths += [
        _AMD_WIDTHS.get(kind, 0) for kind in re.findall(r"\b(?:global|buffer)_load_(?:lds_)?([a-z0-9]+)", assembly)
    ]
    return f"{max(widths)} B" if widths else "none"


def write_listings(compiled: Sequence[Compiled], folder: Path) -> None:
    """One file for each stage of each compilation, such as `candidate-1-add_kernel.ptx`. Earlier ones are removed."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in [file for file in folder.iterdir() if _LISTING.fullmatch(file.name)]:
        stale.unlink()
    for number, kernel in enumerate(compiled, 1):
        name = re.sub(r"\W", "_", kernel.kernel)[:80]
        for extension, text in kernel.listings.items():
            (folder / f"{kernel.side}-{number}-{name}.{extension}").write_text(text, encoding="utf-8")
