"""Writes a script that shows a failure with nothing but torch and Triton."""

import base64
import hashlib
import textwrap
import zlib
from importlib.util import decode_source
from pathlib import Path

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import write_atomically
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.verdict import Failure
from triton_mutate.search.drawing import input_views
from triton_mutate.seeds import Case, Spec, Tensor
from triton_mutate.seeds.harvested.cases import LaunchCase
from triton_mutate.seeds.harvested.statement import launcher_source
from triton_mutate.simulator.views import distinct_values

_SEAL = "# Written by triton-mutate, which replaces it only while it has this digest: "
_MOST_ELEMENTS = 2**18
_HARNESS = """


# The rest reproduces this failure: {reason}.
# Run it on a GPU with `python FILE`, or anywhere with `mutate run FILE`. A GPU hides most accesses out of bounds;
# `PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer python FILE` shows those that leave an allocation.
def _reproduce():
    import base64
    import zlib

    import torch
    import triton

    def unpack(dtype, shape, packed):
        return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(packed))), dtype=dtype).view(shape)

    def tensor(dtype, length, shape, distinct, strides, offset, packed):
        storage = torch.empty(length, dtype=dtype, device="cuda")
        storage.as_strided(distinct, strides, offset).copy_(unpack(dtype, distinct, packed))
        return storage.as_strided(shape, strides, offset)

    torch.use_deterministic_algorithms(True, warn_only=True)  # so that `torch.empty` holds NaN
    for tuner in [each for each in globals().values() if isinstance(each, triton.runtime.Autotuner)]:
        for config in tuner.configs:
            settings = {{**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}}
            if {{name: str(value) for name, value in settings.items()}} in {configs!r}:
                tuner.configs = [config] * {copies}

    arguments = [
{arguments}
    ]
    expected = [  # the dtype of each output, its values, and how far each may be off
{expected}
    ]
    inputs = [(each, each.clone()) for each in arguments if torch.is_tensor(each)]
    result = {launcher}(*arguments)
    for output, (dtype, values, allowed) in zip(result if isinstance(result, (tuple, list)) else [result], expected):
        assert (output.dtype, output.shape) == (dtype, values.shape), f"{{output.dtype}} {{output.shape}} was returned"
        found = output.cpu().double()
        wrong = ~(((found - values).abs() <= allowed) | (found == values) | allowed.isinf())
        places, found, wanted = (each[:5].tolist() for each in (wrong.nonzero(), output.cpu()[wrong], values[wrong]))
        assert not places, f"the elements at {{places}} are {{found}}, and should be {{wanted}}"
    for now, before in inputs:
        torch.testing.assert_close(now, before, rtol=0, atol=0, equal_nan=True, msg="an input was changed")
    print("The values are right.")


_reproduce()
"""


def write_script(source: bytes, spec: Spec, case: Case, problem: Problem, failure: Failure) -> str | None:
    """The candidate's own source, followed by one call on the case's data. None if that would be too long."""
    if case.numel + sum(reference.value.size for reference in problem.references) > _MOST_ELEMENTS:
        return None
    arguments, inputs = [], zip(input_views(case), problem.inputs, strict=True)
    for name, value in case.arguments.items():
        if isinstance(value, Tensor):
            view, allocation = next(inputs)
            length = view.end // ITEM_SIZES[view.dtype]
            layout = f"torch.{view.dtype}, {length}, {view.shape}, {view.distinct_shape}, {view.strides}, {view.offset}"
            arguments.append(f"tensor({layout}, {_packed(distinct_values(allocation))}),  # {name}")
        else:
            arguments.append(f"{value},  # {name}")
    expected = []
    for reference in problem.references:
        arrays = (
            np.broadcast_to(array, reference.value.shape).astype(np.float64)
            for array in (reference.value, reference.allowed)
        )
        parts = (f"unpack(torch.float64, {array.shape}, {_packed(array)})" for array in arrays)
        expected.append(f"(torch.{reference.dtype}, {', '.join(parts)}),")
    try:
        text = decode_source(source)
    except (SyntaxError, UnicodeDecodeError):
        return None
    launcher = spec.launcher
    if isinstance(case, LaunchCase):
        launcher = "_launch"
        text = f"{text.rstrip()}\n\n\n{launcher_source(case.launch, launcher)}"
    return text.rstrip() + _HARNESS.format(
        reason=failure.reason,
        configs=[dict(config.settings) for config in failure.configs],
        copies=2 if failure.while_tuning else 1,
        arguments=textwrap.indent("\n".join(arguments), " " * 8),
        expected=textwrap.indent("\n".join(expected), " " * 8),
        launcher=launcher,
    )


def save_script(script: str | None, path: Path) -> str:
    """Write a script, but over nothing except an earlier one that was left alone. Says what happened."""
    if not script:
        return "This failure has no script: it needs too large an input, or no input at all."
    try:
        check_script_output(path)
    except UsageError as refusal:
        return str(refusal)
    write_atomically(path, f"{script}{_SEAL}{_digest(script)}\n".encode())
    return f"Wrote {path}."


def check_script_output(path: Path) -> None:
    check_output(path, "a reproducer", _is_sealed)


def _is_sealed(path: Path) -> bool:
    body, _, digest = path.read_text(encoding="utf-8-sig", errors="replace").rpartition(_SEAL)
    return _digest(body) == digest.strip()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _packed(values: np.ndarray) -> str:
    return repr(base64.b64encode(zlib.compress(values.tobytes(), 1)).decode())
