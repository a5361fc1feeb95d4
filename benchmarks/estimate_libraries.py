"""The speed estimates on the kernels of real libraries: each under other warps or stages, against its own.

python benchmarks/estimate_libraries.py capture SCRIPT LAUNCHES    builds the first launch of each kernel, and runs none
python benchmarks/estimate_libraries.py time LAUNCHES OUT          on a GPU, with the same Triton
python benchmarks/estimates.py errors OUT --card CARD

`library_calls.py` is such a script, with the libraries on PYTHONPATH.
"""

import json
import lzma
import pickle
import random
import runpy
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from triton_mutate.base.views import ITEM_SIZES, Descriptor, View
from triton_mutate.capture.target import DEFAULT_TARGET
from triton_mutate.capture.trace import Buffer, Call, Launch, Trace
from triton_mutate.capture.triton_api.compiler import Compiler, disassemble, resource_usage
from triton_mutate.grader.estimate.counts import Counts
from triton_mutate.grader.estimate.fit import Timed
from triton_mutate.grader.estimate.profile import Binary, launch_profile
from triton_mutate.grader.estimate.work import Steps
from triton_mutate.grader.gpu import jobs
from triton_mutate.grader.gpu.device import Gpu
from triton_mutate.grader.gpu.packing import signature_of
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.calibration.timing import Kernel, uncalibrated
from triton_mutate.mutator.launch_estimates import count_live_launch
from triton_mutate.seeds import Normal, load_op
from triton_mutate.simulator.kernel import load_executable

_LEAST_BYTES = 2**21  # or the launch itself is all that would be timed


@click.group()
def main() -> None:
    pass


def as_trace(launch: LiveLaunch) -> tuple[tuple, Trace] | None:
    """The inputs and the trace that the grader's timer takes. What the kernel writes is made anew for it."""
    dtypes = {view.buffer: view.dtype for _, _, view in launch.views()}
    order = sorted(launch.memory, key=lambda buffer: buffer in launch.written)
    is_plain = not launch.relocations and not any(isinstance(one, Descriptor) for one in launch.arguments)
    if not is_plain or launch.executable.waits or any("float" not in dtypes[buffer] for buffer in launch.written):
        return None
    inputs = []
    for number, buffer in enumerate(order[: len(order) - len(launch.written)]):
        data, dtype = launch.memory[buffer], dtypes[buffer]
        view = View(number, dtype, 0, (data.size // ITEM_SIZES[dtype],), (1,))
        inputs.append((view, Normal() if "float" in dtype else np.array(data)))
    arguments = [
        replace(one, buffer=order.index(one.buffer)) if isinstance(one, View) else one for one in launch.arguments
    ]
    buffers = tuple(Buffer(launch.memory[buffer].size, dtypes[buffer]) for buffer in order)
    call = Call(buffers, (Launch(launch.kernel, launch.grid, tuple(arguments)),), ())
    return tuple(inputs), Trace((call, call), (), (), ())


def versions(own: Trace, counts: Counts, rng: random.Random) -> list[Trace]:
    """Its own, and two others that leave a thread no more elements than anyone would give it."""
    launch = own.launches[0]
    options, tile = launch.kernel.options, load_executable(launch.kernel.ir).module.largest_tensor
    warps = [count for count in (1, 2, 4, 8, 16, 32)[: 4 if counts.products else 6] if tile <= 128 * 32 * count]
    warps = [count for count in warps if count != options.num_warps]
    stages, traces = rng.randint(1, 4) if counts.products else options.num_stages, [own]
    for count in rng.sample(warps, min(len(warps), 2)):
        kernel = replace(launch.kernel, options=replace(options, num_warps=count, num_stages=stages))
        call = replace(own.calls[0], steps=(replace(launch, kernel=kernel),))
        traces.append(replace(own, calls=(call, call)))
    return traces


def build(trace: Trace, counts: Counts) -> tuple | None:
    kernel = trace.launches[0].kernel
    metadata, made = Compiler(DEFAULT_TARGET).build(kernel.ir, kernel.options, kernel.divisible, whole=True)
    if not (cubin := made.get("cubin")):
        return None
    binary = Binary(kernel.options, metadata["shared"], disassemble(cubin), resource_usage(cubin))
    signature = signature_of(load_executable(kernel.ir).module.entry.parameters)
    shapes = [[Steps(None, [launch_profile(counts, binary, (None, None))])]]
    return trace, {kernel: jobs.Binary(json.dumps(metadata, default=vars), cubin, signature)}, shapes


@main.command()
@click.argument("script")
@click.argument("out", type=Path)
def capture(script, out) -> None:
    live, found, rng = simulate(), {}, random.Random(0)

    def count(launch: LiveLaunch, options) -> None:
        is_large = sum(data.size for data in launch.memory.values()) >= _LEAST_BYTES
        if is_large and launch.identity not in found and not live.chooser.in_trial and (timed := as_trace(launch)):
            (inputs, own), counts = timed, count_live_launch(launch, options)
            found[launch.identity] = inputs, [build(trace, counts) for trace in versions(own, counts, rng)]

    live.checks, live.carry_out = False, count
    runpy.run_path(script)
    out.write_bytes(lzma.compress(pickle.dumps(found), preset=1))
    print(f"{len(found)} kernels")


@main.command("time")
@click.argument("launches", type=Path)
@click.argument("out", type=Path)
def time_them(launches, out) -> None:
    gpu, rows = Gpu(), []
    for name, (inputs, (first, *others)) in pickle.loads(lzma.decompress(launches.read_bytes())).items():
        for trace, binary, profiles in filter(None, others if first else ()):
            own, own_binary, own_profiles = first
            (reply,) = gpu.run(jobs.TimingJob([jobs.TimingPair(inputs, [trace], [own])], own_binary | binary), 10)
            if isinstance(reply, jobs.Faulted):
                print(f"{name} was not timed: {reply.message}")
                break
            timed = Timed("libraries", profiles, own_profiles, (reply.candidate_us,), (reply.seed_us,))
            rows.append((Kernel(load_op("relu"), name, name.rpartition(":")[2]), timed))
    gpu.close()
    out.write_bytes(lzma.compress(pickle.dumps((uncalibrated(gpu.greeting.target), rows)), preset=1))
    print(f"{len(rows)} versions of {len({kernel.code for kernel, _ in rows})} kernels")


if __name__ == "__main__":
    main()
