"""Makes kernels of all speeds from one, by changing its tiles, warps and stages at random."""

import random
from collections.abc import Iterator

import libcst as cst

from triton_mutate.mutator.syntax.function import CallSite, Function
from triton_mutate.mutator.syntax.source import LaunchSite, Source
from triton_mutate.mutator.syntax.text import Edit, apply_edits
from triton_mutate.mutator.syntax.tuning import Tuner, tuners

_TRIES = 8  # for each version that is asked for


def retuned(code: str, count: int, rng: random.Random) -> list[str]:
    """Up to `count` other versions. Some may be wrong, or not fit the GPU."""
    source, versions = Source(code), {code: None}
    for _ in range(_TRIES * count):
        if len(versions) <= count:
            versions[apply_edits(code, {edit.start: edit for edit in _edits(source, rng)}.values())] = None
    return [*versions][1:]


def _edits(source: Source, rng: random.Random) -> Iterator[Edit]:
    tuned = {tuner.kernel: tuner for tuner in tuners(source)}
    for tuner in tuned.values():
        yield from _one_config(source, tuner, rng)
    for launch in source.launches:
        if launch.kernel and launch.kernel not in tuned:
            yield from _constants(source, launch, launch.kernel, rng)
            options = {name: value for name, value in _options(launch.kernel, rng).items() if rng.random() < 0.6}
            given = {name: node for name in options if (node := launch.call.value(name))}
            yield from (source.replace(node, str(options[name])) for name, node in given.items())
            if added := [f"{name}={value}" for name, value in options.items() if name not in given]:
                yield source.add_arguments(launch.call.node, added)


def _one_config(source: Source, tuner: Tuner, rng: random.Random) -> Iterator[Edit]:
    configs = tuner.call.value("configs", 0)
    if not (isinstance(configs, cst.List) and tuner.configs):
        return
    config: CallSite = rng.choice(tuner.configs)
    settings = []
    for entry in getattr(config.value("kwargs", 0), "elements", ()):
        is_scaled = _is_tile(entry.value) and rng.random() < 0.5
        value = _scaled(entry.value, tuner.kernel, rng) if is_scaled else source.of(entry.value)
        settings.append(f"{source.of(entry.key)}: {value}")
    options = {
        name: source.of(given) if (given := config.value(name)) and rng.random() < 0.5 else value
        for name, value in _options(tuner.kernel, rng).items()
    }
    arguments = ["{" + ", ".join(settings) + "}", *(f"{name}={value}" for name, value in options.items())]
    yield source.replace(configs, f"[{source.of(config.node.func)}({', '.join(arguments)})]")


def _constants(source: Source, launch: LaunchSite, kernel: Function, rng: random.Random) -> Iterator[Edit]:
    for name, argument in launch.arguments.items():
        value = launch.host.definition(argument.value)
        value = source.globals.get(value.value, value) if isinstance(value, cst.Name) else value  # type: ignore[assignment]
        if kernel.is_constexpr(name) and isinstance(value, cst.Integer) and _is_tile(value) and rng.random() < 0.7:
            scaled = _scaled(value, kernel, rng)
            same = [other for other in launch.host.find(cst.Integer) if other.value == value.value]
            is_repeated = value is argument.value and not kernel.calls("tl.dot")
            yield from (source.replace(node, scaled) for node in (same if is_repeated else [value]))  # as in the grid


def _options(kernel: Function, rng: random.Random) -> dict[str, int]:
    if kernel.calls("tl.dot"):
        return {"num_warps": rng.choice([2, 4, 4, 8, 8]), "num_stages": rng.randint(1, 5)}
    return {"num_warps": rng.choice([1, 2, 2, 4, 8, 8, 16, 32])}


def _is_tile(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Integer) and node.evaluated_value >= 4 and node.evaluated_value.bit_count() == 1


def _scaled(side: cst.Integer, kernel: Function, rng: random.Random) -> str:
    if kernel.calls("tl.dot"):
        least = 16 if side.evaluated_value >= 16 else 1  # what `tl.dot` takes
        return str(max(int(side.evaluated_value * rng.choice([0.25, 0.5, 0.5, 2])), least))
    return str(max(int(side.evaluated_value * 2.0 ** rng.choice([-4, -3, -2, -1, -1, 1, 1, 2, 3])), 1))
