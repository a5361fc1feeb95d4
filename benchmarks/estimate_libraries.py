"""The speed estimates on the kernels of real libraries: each under other warps or stages, against its own.

python benchmarks/estimate_libraries.py capture SCRIPT LAUNCHES    counts the first launch of each kernel, and runs none
python benchmarks/estimate_libraries.py time LAUNCHES OUT          on a GPU, with the same Triton
python benchmarks/estimates.py errors OUT --card CARD

`library_calls.py` is such a script, with the libraries on PYTHONPATH.
"""

import json
import lzma
import multiprocessing
import pickle
import random
import runpy
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from triton_mutate.base.views import ITEM_SIZES, Descriptor, View
from triton_mutate.capture.trace import Buffer, Call, Launch, Trace
from triton_mutate.capture.triton_api.compiler import Compiler
from triton_mutate.grader.estimate.fit import Timed
from triton_mutate.grader.estimate.profile import launch_profile
from triton_mutate.grader.estimate.work import Steps
from triton_mutate.grader.gpu import jobs
from triton_mutate.grader.gpu.device import Gpu
from triton_mutate.grader.gpu.packing import signature_of
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.calibration.timing import Kernel, uncalibrated
from triton_mutate.mutator.launch_estimates import binary_of, count_live_launch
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


@main.command()
@click.argument("script")
@click.argument("out", type=Path)
def capture(script, out) -> None:
    live, found = simulate(), {}

    def count(launch: LiveLaunch, options) -> None:
        is_large = sum(data.size for data in launch.memory.values()) >= _LEAST_BYTES
        if is_large and launch.identity not in found and not live.chooser.in_trial and (timed := as_trace(launch)):
            found[launch.identity] = *timed, count_live_launch(launch, options)

    live.checks, live.carry_out = False, count
    runpy.run_path(script)
    out.write_bytes(lzma.compress(pickle.dumps(found), preset=1))
    print(f"{len(found)} kernels")


def retuned(trace: Trace, **options: int) -> Trace:
    launch = trace.launches[0]
    kernel = replace(launch.kernel, options=replace(launch.kernel.options, **options))
    call = replace(trace.calls[0], steps=(replace(launch, kernel=kernel),))
    return replace(trace, calls=(call, call))


def build(trace: Trace, counts, target):
    kernel = trace.launches[0].kernel
    if not (binary := binary_of(kernel, target)):
        return None
    metadata, made = Compiler(target).build(kernel.ir, kernel.options, kernel.divisible, whole=True)
    signature = signature_of(load_executable(kernel.ir).module.entry.parameters)
    shapes = [[Steps(None, [launch_profile(counts, binary, (None, None))])]]
    return {kernel: jobs.Binary(json.dumps(metadata, default=vars), made["cubin"], signature)}, shapes


@main.command("time")
@click.argument("launches", type=Path)
@click.argument("out", type=Path)
def time_them(launches, out) -> None:
    rng, gpu, rows, builds = random.Random(0), Gpu(), [], []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("forkserver")) as pool:
        for name, (inputs, own, counts) in pickle.loads(lzma.decompress(launches.read_bytes())).items():
            options = own.launches[0].kernel.options
            choices = [
                warps for warps in (1, 2, 4, 8, 16, 32)[: 4 if counts.products else 6] if warps != options.num_warps
            ]
            stages = rng.randint(1, 4) if counts.products else options.num_stages
            traces = [own, *(retuned(own, num_warps=warps, num_stages=stages) for warps in rng.sample(choices, 2))]
            builds.append(
                (name, inputs, [(one, pool.submit(build, one, counts, gpu.greeting.target)) for one in traces])
            )
        for name, inputs, ((own, first), *others) in builds:
            for trace, future in others:
                if first.exception() or future.exception() or not (first.result() and future.result()):
                    print(f"{name} was not built: {first.exception() or future.exception()!r:.200}")
                    continue
                (own_binary, own_profiles), (binary, profiles) = first.result(), future.result()
                (reply,) = gpu.run(jobs.TimingJob([jobs.TimingPair(inputs, [trace], [own])], own_binary | binary), 20)
                if isinstance(reply, jobs.Faulted):
                    print(f"{name} was not timed: {reply.message}")
                    continue
                timed = Timed("libraries", profiles, own_profiles, (reply.candidate_us,), (reply.seed_us,))
                rows.append((Kernel(load_op("relu"), name, name.rpartition(":")[2]), timed))
    gpu.close()
    out.write_bytes(lzma.compress(pickle.dumps((uncalibrated(gpu.greeting.target), rows)), preset=1))
    print(f"{len(rows)} versions of {len({kernel.code for kernel, _ in rows})} kernels")


if __name__ == "__main__":
    main()
