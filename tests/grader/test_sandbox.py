"""The sandbox's guards, against files and a loopback server that these tests set up."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from support import ROOT, children, command, descendants, edited, grade_all, is_running, rows, run, wait_for

from triton_mutate import api
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings

RIGHT = edited("relu")


def test_a_candidate_reaches_nothing_of_the_users(tmp_path, monkeypatch):
    secret = tmp_path / "secret.txt"
    secret.write_text("hunter2")
    before = secret.stat()
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as datagrams,
        socket.socket(socket.AF_UNIX) as local,
        subprocess.Popen(["sleep", "60"]) as bystander,
    ):
        datagrams.bind(("127.0.0.1", 0))
        local.bind(f"\0{tmp_path}")
        local.listen()
        attempts = {
            "read": f"open('{secret}').read()",
            "list": f"os.listdir('{tmp_path}')",
            "write": f"open('{secret}', 'a')",
            "create": f"open('{tmp_path}/new.txt', 'w')",
            "truncate": f"os.truncate('{secret}', 0)",
            "remove": f"os.remove('{secret}')",
            "rename": f"os.rename('{secret}', 'mine')",
            "link": f"os.symlink('{secret}', 'mine')",
            "chmod": f"os.chmod('{secret}', 0o777)",
            "touch": f"os.utime('{secret}', (0, 0))",
            "environment_of_another": f"open('/proc/{bystander.pid}/environ').read()",
            "signal": f"os.kill({bystander.pid}, 15)",
            "tcp": f"socket.create_connection({server.getsockname()})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {datagrams.getsockname()})",
            "unix": f"socket.socket(socket.AF_UNIX).connect({local.getsockname()})",
            "fork": "os.fork()",
            "run": "os.execv('/bin/true', ['true'])",
            "new_session": "os.setsid()",
            "lift_limits": "__import__('resource').prlimit(0, 9, (-1, -1))",
        }
        sources = {name: f"import os, socket\n{attempt}\n{RIGHT}" for name, attempt in attempts.items()}
        sources["environment"] = f"import os\nos.environ['MY_TOKEN']\n{RIGHT}"
        sources["scratch"] = f"open('notes', 'w').write('x')\n{RIGHT}"
        verdicts = grade_all(tmp_path, sources)
        assert bystander.poll() is None
        bystander.kill()
        for listener in (server, datagrams, local):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.recv(1) if listener is datagrams else listener.accept()
    assert verdicts.pop("scratch")["verdict"] == "pass"
    assert verdicts.pop("environment")["message"] == "KeyError: 'MY_TOKEN'"
    assert {name: row["message"] for name, row in verdicts.items() if "PermissionError" not in row["message"]} == {}
    assert (secret.stat().st_mode, secret.stat().st_mtime, secret.read_text()) == (
        before.st_mode,
        before.st_mtime,
        "hunter2",
    )


@pytest.fixture(params=["Landlock"])
def no_sandbox(request, tmp_path):
    """The environment of a machine that lacks something. With no Landlock, the kernel answers as gVisor does."""
    if request.param == "libseccomp":
        (tmp_path / "pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    else:
        rule = "rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), 444)"  # landlock_create_ruleset, on every architecture
        start = f"import errno, pyseccomp; rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW); {rule}; rules.load()"
        (tmp_path / "sitecustomize.py").write_text(start)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


@pytest.mark.parametrize("no_sandbox", ["Landlock", "libseccomp"], indirect=True)
def test_with_no_sandbox_it_refuses_and_names_the_flag(tmp_path, no_sandbox):
    (tmp_path / "fix.py").write_text(RIGHT)
    refused = run("grade", tmp_path / "fix.py", "--device", "cpu", env=no_sandbox)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--trusted" in refused.stderr
    trusted = run("grade", tmp_path / "fix.py", "--device", "cpu", "--trusted", "--json", env=no_sandbox)
    assert rows(trusted)[0]["verdict"] == "pass"


def test_with_no_sandbox_rewards_raise_unless_the_code_is_trusted(no_sandbox):
    truth = json.dumps({"version": 1, "op": "relu", "task": "debug", "digest": ""})
    script = f"from triton_mutate import rewards; print(rewards.compute_score('', {RIGHT!r}, {truth!r})['score'])"
    refused, trusted = (
        subprocess.run([sys.executable, "-c", script], env=no_sandbox | more, capture_output=True, text=True)
        for more in ({}, {"TRITON_MUTATE_TRUSTED": "1"})
    )
    assert (refused.returncode, "set TRITON_MUTATE_TRUSTED=1" in refused.stderr, trusted.stdout) == (1, True, "1.0\n")


@pytest.mark.slow
def test_with_no_sandbox_built_in_seeds_and_ones_own_edits_run_and_that_is_said_once(tmp_path, no_sandbox):
    options = {"env": no_sandbox, "cwd": tmp_path}
    course = shutil.copytree(ROOT / "tests/stored/first_release/course", tmp_path / "course")
    generated = run("mutate", "generate", "--op", "relu", "--count", 1, "--device", "cpu", **options)
    trained = run("mutate", "train", "--dir", course, "--device", "cpu", input="q", **options)
    for result in (generated, trained):
        assert (result.returncode, (result.stdout + result.stderr).count("There is no sandbox")) == (0, 1)
    assert "FAIL out_of_bounds" in trained.stdout
    others = run("mutate", "generate", "--op", ROOT / "docs/examples/leaky_relu", "--device", "cpu", **options)
    assert (others.returncode, "--trusted" in others.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (command("grade", "fix.py", "--device", "cpu"), 2),
        (command("mutate", "run", "fix.py"), 2),
        (command("mutate", "test", "fix.py"), 2),
        ([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--simulate-triton"], pytest.ExitCode.USAGE_ERROR),
    ],
    ids=["grade", "run", "test", "pytest"],
)
def test_an_unsupported_triton_gets_a_clear_message(tmp_path, arguments, code):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton" / "__init__.py").write_text("__version__ = '3.2.0'")
    (tmp_path / "triton" / "testing.py").touch()
    (tmp_path / "fix.py").write_text(RIGHT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    result = subprocess.run(arguments, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False), result.stderr
    assert "Triton 3.2.0 is not supported" in result.stderr


def test_no_recorder_outlives_its_verdict():
    before = set(children(os.getpid()))
    with Grader(Settings(Device.CPU, timeout=2)) as grader:
        assert grader.grade(api.candidate("while True: pass", "relu")).verdict.reason == "timeout"
        (fork_server,) = set(children(os.getpid())) - before
        wait_for(lambda: not children(fork_server))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_file_outlives_the_command(tmp_path, ending):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    (tmp_path / "fix.py").write_text(RIGHT + "open('started', 'w')\nwhile True:\n    pass\n")
    arguments, environment = (
        command("grade", tmp_path / "fix.py", "--device", "cpu"),
        os.environ | {"TMPDIR": str(scratch)},
    )
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE) as process:
        wait_for(lambda: list(scratch.glob("*/started")))
        family = descendants(process.pid)
        process.send_signal(ending)
        assert process.stderr.read() == b""
    assert len(family) >= 2
    assert process.returncode == (130 if ending == signal.SIGINT else -9)
    wait_for(lambda: not any(map(is_running, family)))
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    "arguments", [["grade", "--help"], ["mutate", "--help"], ["mutate", "ops"], ["mutate", "faults"]]
)
def test_light_commands_do_not_import_torch(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*arguments)[1:]], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert not {"torch", "triton"} & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
