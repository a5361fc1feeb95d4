"""What an autotuner's launch was given, and what lies between the autotuner and its kernel."""

from collections.abc import Iterable
from typing import Any

from triton.runtime.jit import JITFunction

from triton_mutate.capture.triton_api.functions import innermost_kernel
from triton_mutate.capture.triton_api.launches import Tuning


def arguments_of(tuning: Tuning) -> dict[str, Any]:
    return {name: value for name, value in tuning._named().items() if name not in ("grid", "warmup")}


def constexpr_names(tuning: Tuning) -> set[str]:
    return {parameter.name for parameter in innermost_kernel(tuning.tuner).params if parameter.is_constexpr}


def has_heuristics(tuning: Tuning) -> bool:
    """Whether something, such as `@triton.heuristics`, may add arguments after the config is chosen."""
    return not isinstance(tuning.tuner.fn, JITFunction)


def has_hooks(tuning: Tuning) -> bool:
    """Whether anything but the kernel may write to the arguments."""
    tuner = tuning.tuner
    own = tuner.reset_to_zero or tuner.user_defined_pre_hook or tuner.user_defined_post_hook
    return bool(own) or any(config.pre_hook for config in tuning.configs)


def forget_arguments(tuners: Iterable[Any]) -> None:
    """Let go of the tensors of their last launches."""
    for tuner in tuners:
        tuner.nargs = None
