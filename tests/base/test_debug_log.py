"""When something of ours crashes, the debug log has the details and the message says where."""

import os
import re
from pathlib import Path

import pytest

from triton_mutate.base import debug_log
from triton_mutate.base.workers import SupervisedWorker, WorkerDied, WorkerStuck

WORKER = """
import os, sys, time
from triton_mutate.base.workers import serve_parent

def main(connection):
    while True:
        connection.send(eval(connection.recv()))

serve_parent(main)
"""


@pytest.fixture(autouse=True)
def own_log(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "evaluator.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    started = SupervisedWorker("evaluator", os.environ)
    started.send("6 * 7")
    assert started.receive(60) == 42
    yield started
    started.close()


def log_named_in(message):
    return Path(re.search(r"the details are in (.*)", str(message))[1]).read_text()


def test_it_keeps_a_traceback_after_the_earlier_ones():
    for text in ("first", "second \udcff"):
        with pytest.raises(ValueError, match=text) as caught:
            raise ValueError(text)
        where = debug_log.keep(caught.value, {"a helper": "its last words", "a quiet one": ""})
    log = log_named_in(where)
    assert re.search(r"(?s)raise ValueError\(text\).*ValueError: first.*a helper:\nits last words.*second", log)
    assert "a quiet one" not in log


def test_it_does_not_grow_without_end():
    for _ in range(12):
        debug_log.keep(ValueError("x" * 2**20))
    assert sum(file.stat().st_size for file in debug_log.log_path().parent.iterdir()) < 9 * 2**20


def test_a_log_that_cannot_be_written_is_said_so(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    assert "could not be written" in debug_log.keep(ValueError())


@pytest.mark.parametrize(
    ("request_", "printed"),
    [("1 / 0", "ZeroDivisionError"), ("(os.write(2, b'said by native code'), os._exit(9))", "said by native code")],
)
def test_it_keeps_the_standard_error_of_a_worker_that_dies(worker, request_, printed):
    worker.send(request_)
    with pytest.raises(WorkerDied) as died:
        worker.receive(60)
    assert printed in log_named_in(died.value).partition("Standard error of evaluator")[2]


def test_a_stuck_worker_is_ended(worker):
    worker.send("time.sleep(60)")
    with pytest.raises(WorkerStuck) as stuck:
        worker.receive(0.05)
    assert ("gave no answer" in log_named_in(stuck.value), worker.process.alive) == (True, False)
