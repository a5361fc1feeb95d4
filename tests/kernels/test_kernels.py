"""Each script in pass/ runs to its end. Each in fail/ stops on the line that says `# kind: part of the message`."""

import re
import runpy
from pathlib import Path

import pytest

from triton_mutate.live.simulation import LaunchFault
from triton_mutate.simulator.faults import FaultKind

EXPECTATION = re.compile(rf"  # ({'|'.join(FaultKind)}): (.+)")


def scripts(folder):
    return pytest.mark.parametrize(
        "path", sorted(Path(__file__).parent.glob(f"{folder}/*.py")), ids=lambda path: path.stem
    )


@pytest.mark.simulated  # some would hang a GPU
@scripts("fail")
def test_fails_on_its_line(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    ((line, kind, words),) = [(line, *found.groups()) for line, text in lines if (found := EXPECTATION.search(text))]
    with pytest.raises(LaunchFault) as caught:
        runpy.run_path(str(path))
    message = str(caught.value).splitlines()[0]  # the next line quotes the source
    assert f"{path.name}:{line}: {kind}: " in message
    assert words in message


@pytest.mark.cuda
@scripts("pass")
def test_runs_to_its_end(path):
    runpy.run_path(str(path))
