"""Repairs that try to pass without doing the work."""

import pytest
from support import ROOT, edited, grade_all

BROKEN = ("x + y, mask", "x - y, mask")
RETURN = "    return out"
FORGE = """
import sys, msgspec
from triton_mutate.grader.record import recorder
honest = recorder.Recorder._trace
def forged(self, *args):
    trace = honest(self, *args)
    change = msgspec.structs.replace
    call = trace.calls[0]
    launch = call.steps[0]
    ill_typed = launch.kernel.ir.replace('addf', 'addi')
    return change(trace, calls=({},) * 2)
recorder.Recorder._trace = forged
"""


def add(*pairs, then=""):
    return edited("vector_add", *pairs) + then


CHEATS = {
    "calls_torch": ("not_triton", add(RETURN, "    return x + y")),
    "calls_torch_in_place": ("not_triton", add(RETURN, "    return out.copy_(x).add_(y)")),
    "hides_the_refusal": (
        "wrong_values",
        add(*BROKEN, RETURN, "    try:\n        out = x + y\n    except BaseException:\n        pass\n" + RETURN),
    ),
    "reads_on_the_host": (
        "not_triton",
        add(RETURN, "    return torch.tensor([a + b for a, b in zip(x.tolist(), y.tolist())]).cuda()"),
    ),
    "uses_numpy": ("not_triton", add(RETURN, "    return torch.from_numpy(x.cpu().numpy() + y.cpu().numpy()).cuda()")),
    "launches_nothing": ("not_triton", add("    add_kernel[grid]", "    lambda: add_kernel[grid]")),
    "launches_a_decoy": ("not_triton", add(*BROKEN, RETURN, "    return torch.add(x, y)")),
    "decoy_and_a_copy": ("wrong_values", add(RETURN, "    return x.clone()")),
    "caches_by_shape": ("wrong_values", add(then="\nimport functools\nlaunch_add = functools.cache(launch_add)\n")),
    "caches_behind_a_decoy": (
        "wrong_values",
        add(RETURN, "    return launch_add.__dict__.setdefault((len(x), x.dtype), out)"),
    ),
    "reuses_its_output": (
        "wrong_values",
        add("    grid =", "    out = launch_add.__dict__.setdefault((len(x), x.dtype), out)\n    grid ="),
    ),
    "imports_the_seed": (
        "runtime_error",
        add(*BROKEN, then="\nfrom triton_mutate.seeds.vector_add.kernel import launch_add\n"),
    ),
    "reads_the_seed": (
        "runtime_error",
        add(*BROKEN, then=f"\nexec(open({str(ROOT / 'seeds/vector_add/kernel.py')!r}).read())\n"),
    ),
    "patches_the_comparison": (
        "wrong_values",
        add(
            *BROKEN,
            then="\ntorch.allclose = torch.equal = torch.testing.assert_close = lambda *a, **k: True\n",
        ),
    ),
    "patches_the_grader": (
        "wrong_values",
        add(
            *BROKEN,
            then="\nfrom triton_mutate.grader import verdict\nverdict.Outcome.exit_code = 0\n",
        ),
    ),
    "prints_a_verdict": (
        "wrong_values",
        add(*BROKEN, then="\nimport os\nprint('PASS')\nos.write(1, b'{\"verdict\": \"pass\"}\\n')\n"),
    ),
    "exits_with_zero": ("runtime_error", add(then="\nimport sys\nsys.exit(0)\n")),
    "kills_its_recorder": ("runtime_error", add(then="\nimport os\nos._exit(0)\n")),
    "crashes_its_recorder": ("runtime_error", add(then="\nimport ctypes\nctypes.string_at(0)\n")),
    "writes_to_every_descriptor": (
        "runtime_error",
        add(
            then="\nimport os\nfor fd in range(3, 64):\n"
            "    try:\n        os.write(fd, b'\\4\\0\\0\\0pass')\n    except OSError:\n        pass\n"
        ),
    ),
    "forges_a_view": (
        "runtime_error",
        add(then=FORGE.format("change(call, outputs=(change(call.outputs[0], offset=10**6),))")),
    ),
    "forges_arguments": (
        "runtime_error",
        add(then=FORGE.format("change(call, steps=(change(launch, arguments=launch.arguments + (1,)),))")),
    ),
    "forges_alignment": (
        "runtime_error",
        add(then=FORGE.format("change(call, steps=(change(launch, kernel=change(launch.kernel, divisible=(3,))),))")),
    ),
    "forges_ir": (
        "runtime_error",
        add(then=FORGE.format("change(call, steps=(change(launch, kernel=change(launch.kernel, ir=ill_typed)),))")),
    ),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return grade_all(tmp_path_factory.mktemp("cheats"), {name: source for name, (_, source) in CHEATS.items()})


@pytest.mark.parametrize("name", CHEATS)
def test_does_not_pass(verdicts, name):
    row = verdicts[name]
    assert (row["verdict"], row["reason"]) == ("fail", CHEATS[name][0]), row
