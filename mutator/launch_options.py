"""Edits that set the options of a launch or of an autotune config."""

from triton_mutate.mutator.fault import Sites
from triton_mutate.mutator.syntax.function import CallSite
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit
from triton_mutate.mutator.syntax.tuning import tuners


def set_stages(source: Source, stages: int) -> Sites:
    """For each such kernel, in all its configs, or else at all its launches."""
    configs = {tuner.kernel: tuner.configs for tuner in tuners(source)}
    for kernel in source.kernels:
        calls = configs.get(kernel, [launch.call for launch in source.launches_of(kernel)])
        if calls and kernel.calls("tl.dot"):
            yield [set_option(source, call, "num_stages", stages) for call in calls]


def set_option(source: Source, call: CallSite, name: str, value: int) -> Edit:
    given = call.value(name)
    return source.replace(given, str(value)) if given else source.add_arguments(call.node, [f"{name}={value}"])
