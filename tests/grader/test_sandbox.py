"""The sandbox's guards, against files and a loopback server that these tests set up."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from support import children, command, descendants, edited, grade_all, is_running, rows, run, wait_for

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


def test_with_no_sandbox_it_refuses_and_names_the_flag(tmp_path):
    (tmp_path / "pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    (tmp_path / "fix.py").write_text(RIGHT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    refused = run("grade", tmp_path / "fix.py", "--device", "cpu", env=environment)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--trusted" in refused.stderr
    trusted = run("grade", tmp_path / "fix.py", "--device", "cpu", "--trusted", "--json", env=environment)
    assert rows(trusted)[0]["verdict"] == "pass"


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
