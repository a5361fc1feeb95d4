"""Trouble with the machine is an `error`, never the candidate's `fail`, and a later run does not keep it."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from support import command, descendants, edited, read_jsonl, rows, run, wait_for

RIGHT = edited("relu")
REWARDS_ON_A_DISK_THAT_FILLS = f"""
import os
from triton_mutate.rewards import trl_reward

os.environ["TRITON_MUTATE_JOBS"] = "1"
truth = '{{"version": 1, "op": "relu", "task": "debug"}}'
os.system('mount -t tmpfs -o size=32m none "$TMPDIR"')
print(trl_reward([{RIGHT!r}], [truth]))
os.system('cat /dev/zero > "$TMPDIR/filler"')
print(trl_reward([{RIGHT.replace("1024", "512")!r}], [truth]))
"""


@pytest.mark.slow
def test_a_full_temporary_disk_is_an_error_that_is_not_kept_and_stops_rewards(tmp_path):
    """The disk is a tiny one in a mount namespace of the test's own."""
    private = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=4k none "$TMPDIR" && exec "$@"',
        "-",
    ]
    (tmp_path / "tiny").mkdir()
    options = {
        "env": os.environ | {"TMPDIR": str(tmp_path / "tiny")},
        "cwd": tmp_path,
        "capture_output": True,
        "text": True,
    }
    if subprocess.run([*private, "true"], **options).returncode:
        pytest.skip("cannot make a mount namespace")
    (tmp_path / "fix.py").write_text(edited("softmax_row"))
    arguments = "grade", "fix.py", "--out", "kept.jsonl", "--device", "cpu", "--json"
    result = subprocess.run([*private, *command(*arguments)], **options)
    assert (result.returncode, "No space left" in rows(result)[0]["message"]) == (4, True), result.stdout
    rewarded = subprocess.run([*private, sys.executable, "-c", REWARDS_ON_A_DISK_THAT_FILLS], **options)
    assert (rewarded.stdout, "no reward can be given" in rewarded.stderr) == ("[1.0]\n", True), rewarded.stderr
    assert run(*arguments, cwd=tmp_path).returncode == 0
    assert [row["verdict"] for row in read_jsonl(tmp_path / "kept.jsonl")] == ["pass"]


def test_a_limit_on_address_space_changes_no_verdict(tmp_path):
    """The fault shows only past 2^31 elements, which cannot be mapped under this limit."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (8_000_000 * 1024,) * 2)

    (tmp_path / "right.py").write_text(RIGHT)
    (tmp_path / "wrong.py").write_text(edited("swiglu", ".to(tl.int64)", ""))
    result = run("grade", "right.py", "wrong.py", "--device", "cpu", "--json", preexec_fn=limit, cwd=tmp_path)
    assert [(row["verdict"], row["reason"]) for row in rows(result)] == [("pass", None), ("fail", "out_of_bounds")]


@contextlib.contextmanager
def grading_a_sleeper(tmp_path, *options):
    """Yields the command once the candidate, which is right, has begun a short sleep."""
    (tmp_path / "fix.py").write_text(f"{RIGHT}open('started', 'w')\n__import__('time').sleep(1)\n")
    arguments = command("grade", tmp_path / "fix.py", "--device", "cpu", *options)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob("*/started")))
        yield process


@pytest.mark.slow
def test_a_pause_is_no_timeout(tmp_path):
    with grading_a_sleeper(tmp_path, "--timeout", 10) as process:
        family = [process.pid, *descendants(process.pid)]
        for pid in family:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(11)
        for pid in family:
            os.kill(pid, signal.SIGCONT)
        assert process.wait() == 0, process.stdout.read()


def test_a_sandbox_that_is_killed_from_outside_is_an_error(tmp_path):
    with grading_a_sleeper(tmp_path) as process:
        _, *sandboxes = descendants(process.pid)
        for pid in sandboxes:
            os.kill(pid, signal.SIGKILL)
        assert (process.wait(), "killed from outside" in " ".join(process.stdout.read().split())) == (4, True)


@pytest.mark.slow
def test_a_timeout_is_graded_again_on_resuming(tmp_path):
    (tmp_path / "fix.py").write_text("while True: pass")
    result = run("grade", "fix.py", "--op", "relu", "--timeout", 1, "--out", "kept", "--device", "cpu", cwd=tmp_path)
    assert "FAIL timeout" in result.stdout
    assert [row["key"] for row in read_jsonl(tmp_path / "kept")] == [None]
