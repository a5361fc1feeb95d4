"""Seeded damage to a wrong kernel's trace and IR. The verdict is never a pass, nor an error of the grader."""

import random
import re

import msgspec
import pytest
from support import edited

from triton_mutate.capture.trace import Trace
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.workers import Worker
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Outcome, Task
from triton_mutate.seeds import load_op

pytestmark = pytest.mark.slow

WRONG = Candidate(edited("row_sum", "tl.sum(", "3 * tl.max(").encode(), load_op("row_sum"), Task.DEBUG)
ODD = [0, 1, 2, 3, 17, 2**31, 2**40, -1, 2**63, None, 0.5, float("nan"), "", "int8", "float64", True]
WORDS = ["0", "-1", "3", "1048576", "99999999999999999999", "f16", "i1", "i64", "{", "}", '"', "%0", "!tt.ptr<i8>", ""]


@pytest.fixture(scope="module")
def grader():
    with Grader(Settings(Device.CPU, timeout=20)) as grader:
        yield grader


def graded(grader, monkeypatch, damage):
    """`damage` changes each trace, as nested lists, on its way out of the sandbox."""
    receive = Worker.receive

    def damaged(self, *arguments):
        reply = receive(self, *arguments)
        if not isinstance(reply, Trace):
            return reply
        plain = msgspec.msgpack.decode(msgspec.msgpack.encode(reply))
        damage(plain)
        try:
            return msgspec.convert(plain, Trace)
        except msgspec.ValidationError:
            return reply

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "receive", damaged)
        return grader.grade(WRONG).verdict


def places(node):
    for index, child in enumerate(node):
        yield node, index
        if isinstance(child, list):
            yield from places(child)


def on_ir(change):
    def damage(plain):
        for node, index in places(plain):
            if isinstance(node[index], str) and "tt.func" in node[index]:
                node[index] = change(node[index])

    return damage


def damaged_text(text, seed):
    rng, lines = random.Random(seed), text.splitlines()
    at = rng.choice([index for index, line in enumerate(lines) if not line.startswith("#loc")])
    if rng.random() < 0.2:
        lines[at : at + 1] = lines[at : at + 1] * rng.choice([0, 2])
    elif words := list(re.finditer(r"%\w+|\d+|\b[if]\d+|\S", lines[at])):
        word = rng.choice(words)
        lines[at] = (
            lines[at][: word.start()] + rng.choice([*WORDS, *re.findall(r"%\w+", text)]) + lines[at][word.end() :]
        )
    return "\n".join(lines)


def test_damaged_fields(grader, monkeypatch):
    for seed in range(250):

        def damage(plain, seed=seed):
            rng = random.Random(seed)
            node, index = rng.choice(list(places(plain)))
            node[index : index + 1] = rng.choice([[], [node[index]] * 2, *([odd] for odd in ODD)])

        verdict = graded(grader, monkeypatch, damage)
        assert verdict.verdict in (Outcome.FAIL, Outcome.UNVERIFIED), (seed, verdict)


def test_damaged_ir(grader, monkeypatch):
    for seed in range(150):
        verdict = graded(grader, monkeypatch, on_ir(lambda text, seed=seed: damaged_text(text, seed)))
        assert verdict.verdict in (Outcome.FAIL, Outcome.UNVERIFIED), (seed, verdict)


def test_a_location_in_the_ir_reads_no_file(grader, monkeypatch, tmp_path):
    """The compiler quotes the source line of an op that it rejects."""
    (secret := tmp_path / "secret").write_text("swordfish\n" * 100)

    def change(text):
        return re.sub(r'loc\("[^"]*":', f'loc("{secret}":', text).replace("arith.mulf", "arith.muli")

    verdict = graded(grader, monkeypatch, on_ir(change))
    assert "IR is invalid" in verdict.message
    assert "swordfish" not in verdict.message
