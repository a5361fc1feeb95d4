"""Replace autotuning by one naive configuration, with no pipelining."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number, roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    tuned = set()
    for tuner in tuners(source):
        kernel, launches = tuner.kernel, source.launches_of(tuner.kernel)
        tuned.add(kernel)
        naive_side = 64 if kernel.calls("tl.dot") else 128
        pinned = {}
        for name, values in tuner.settings.items():
            literals = [value for value in map(number, values) if value is not None]
            if name in roles(kernel).tiles:
                pinned[name] = str(min([naive_side, *literals]))
            elif literals or source.resolve(values[0]) in ("True", "False"):
                pinned[name] = source.of(values[0])
        if launches and tuner.configs and pinned.keys() == tuner.settings.keys():
            arguments = [*(f"{name}={value}" for name, value in pinned.items()), "num_stages=1"]
            added = [source.add_arguments(launch.call.node, arguments) for launch in launches]
            yield [Edit(*source.lines_span(tuner.decorator), ""), *added]
    for launch in source.launches:
        if launch.kernel not in tuned and (stages := launch.call.value("num_stages")):
            yield source.replace(stages, "1")


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.NO_PIPELINING, Hazard.SMALL_TILE),
    symptom="Right results, but slow, most of all on large inputs.",
    cause=(
        "Small tiles reuse little of what they load, and with one stage nothing loads while the last tile is "
        "computed on."
    ),
    fix="Try larger tiles and several stages, and let `triton.autotune` choose among them for each shape.",
    exposed_by="a benchmark",
    hints=(
        "The arithmetic is fine. How busy does it keep the GPU?",
        "One configuration serves every shape, and it overlaps no loads with compute.",
        "Autotune the kernel near line {line} over larger tiles, `num_warps` and `num_stages`.",
    ),
    seen_in="fla-org/flash-linear-attention@f73221fbfdbf",
    matches=(
        """
        - @triton.autotune([triton.Config({"B": b}, num_stages=3) for b in (512, 2048)], key=["n"])
          @triton.jit
          def kernel(x_ptr, n, B: tl.constexpr):
              tl.store(x_ptr + tl.arange(0, B), 0)
          def launch(x, n):
        -     kernel[(1,)](x, n)
        +     kernel[(1,)](x, n, B=128, num_stages=1)
        """,
        """
        - kernel[(1,)](x, num_stages=4)
        + kernel[(1,)](x, num_stages=1)
        """,
    ),
    spares=("kernel[(1,)](x, BLOCK=1024)",),
)
