"""The script that shows a finding again. It needs the user's code, and nothing of ours."""

import inspect
import os
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from triton_mutate.mutator.check.findings import Symptom, relative
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.probes import helpers
from triton_mutate.mutator.probes.calls import Program
from triton_mutate.mutator.probes.literals import literal
from triton_mutate.mutator.probes.recording import Call
from triton_mutate.mutator.probes.source import call_snippet, file_of, quoted

_HEADING = """Shows a finding of `mutate check`.

    mutate run repro.py    # on the simulator
    python repro.py        # on a GPU; for a memory fault, under PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer
"""
_FOR_CONFIGS = helpers.forget_configs, helpers.use_config
_FOR_TEST = '''"""{heading}
{notes}
"""

import gc
import os
import sys
from typing import Any

import pytest
import torch
import triton


{helper}class OtherParameters:
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid == {test}]
{update}
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self):
{config}        torch.manual_seed(0)


os.chdir({folder})
sys.path.insert(0, os.getcwd())
sys.exit(pytest.main({arguments}, [OtherParameters()]))
'''


def _notes(symptom: Symptom) -> list[str]:
    return textwrap.wrap(
        f"{relative(symptom.place.file)}:{symptom.place.line}: {symptom.reason}: {symptom.message}", 110
    )


def script_for_call(symptom: Symptom, call: Call, program: Program, lines: Sequence[str], folder: Path) -> str:
    snippet = call_snippet(call, replace(program, setup=tuple(lines), call=()))
    text = file_of(_HEADING, [("test_finding", _notes(symptom), snippet)], folder)
    return text + '\n\nif __name__ == "__main__":\n    test_finding()\n'


def script_for_test(symptom: Symptom, runner: Runner, test: str, changed: dict[str, Any], config: int | None) -> str:
    """pytest gets the arguments that it had here, but only the test's own file."""
    paths = set(runner.items[test].config.args)
    arguments = [str(runner.items[test].path), *(word for word in runner.arguments if word not in paths)]
    text = _FOR_TEST.format(
        heading=_HEADING,
        notes=quoted("\n".join(_notes(symptom))),
        helper="".join(f"{inspect.getsource(helper)}\n\n" for helper in _FOR_CONFIGS if config),
        test=literal(test, set()),
        update=f"        items[0].callspec.params.update({literal(changed, set())})\n" * bool(changed),
        config=f"        use_config({config})\n" * bool(config),
        folder=literal(os.getcwd(), set()),
        arguments=literal(arguments, set()),
    )
    for line in ("import gc\n", "from typing import Any\n", "import triton\n") if not config else ():
        text = text.replace(line, "", 1)
    return text
