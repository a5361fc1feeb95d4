"""What the tests share: running the real commands, and making variants of correct kernels."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from triton_mutate.seeds import load_op

ROOT = Path(__file__).parents[1]
REPAIRS = sorted((ROOT / "tests" / "repairs").glob("*/*.py"))
_MAINS = {"grade": "triton_mutate.cli.grade", "mutate": "triton_mutate.cli.mutate"}


def command(name, *args):
    return [sys.executable, "-P", "-c", f"from {_MAINS[name]} import main; main(prog_name={name!r})", *map(str, args)]


def run(name, *args, **options):
    result = subprocess.run(command(name, *args), capture_output=True, text=True, timeout=900, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def source_of(name):
    """A seed by its op's name, or a repair as `op/file`."""
    return (ROOT / "tests" / "repairs" / f"{name}.py").read_text() if "/" in name else load_op(name).source


def edited(name, *pairs):
    """A correct source, with each old text replaced by the new one that follows it."""
    source = source_of(name)
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source, f"{name} has no {old!r}"
        source = source.replace(old, new)
    return source


def patched(source, diff):
    lines = source.splitlines()
    for hunk in reversed(diff.split("@@ -")[1:]):
        start, count = map(int, hunk.split()[0].split(","))
        start -= count > 0
        lines[start : start + count] = [line[1:] for line in hunk.split("\n") if line.startswith("+")]
    return "\n".join(lines) + "\n"


def line_of(source, text):
    return source[: source.index(text)].count("\n") + 1


def grade_all(folder, sources, *options):
    """Grade sources, given by name, in one command on the CPU. Returns their JSON rows by name."""
    paths = [folder / f"{name.replace('/', '-')}.py" for name in sources]
    for path, source in zip(paths, sources.values(), strict=True):
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
    result = run("grade", *paths, "--json", "--device", "cpu", *options)
    assert len(rows(result)) == len(paths), result.stderr
    return dict(zip(sources, rows(result), strict=True))


def through_shared_memory(*pairs):
    """A Gluon kernel that the simulator cannot run."""
    staged = """    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    staged = gl.allocate_shared_memory(x_ptr.dtype.element_ty, [BLOCK], plain)
    staged.store(gl.load(x_ptr + i * sx, i < n))
    gl.store(out_ptr + i, staged.load(layout) + gl.load("""
    return edited(
        "vector_add/in_gluon", "    gl.store(out_ptr + i, gl.load(x_ptr + i * sx, i < n) + gl.load(", staged, *pairs
    )


def generate(folder, *options):
    result = run("mutate", "generate", "--out", folder, "--device", "cpu", "--json", *options)
    assert result.returncode == 0, result.stderr
    return rows(result)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def children(pid):
    found = []
    with contextlib.suppress(OSError):  # a process or a thread may end at any time
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found


def descendants(pid):
    return [process for child in children(pid) for process in (child, *descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def chat_server(answer):
    """An OpenAI-compatible server on the loopback, and the requests that it got.

    `answer` takes a request's body and returns the reply's text, or a status with a whole body.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"key": self.headers["Authorization"], "path": self.path})
            reply = answer(requests[-1])
            status, body = (200, chat_reply(reply)) if isinstance(reply, str) else reply
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1", requests
        finally:
            http.shutdown()


def chat_reply(text, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return {"model": "served", "choices": [choice]}


def solve(folder, url, out, *options, model="any"):
    environment = os.environ | {"OPENAI_API_KEY": "sk-not-a-real-key", "NO_PROXY": "127.0.0.1"}
    arguments = "--base-url", url, "--model", model, "--exercises", folder, "--out", out, "--device", "cpu"
    return run("mutate", "solve", *arguments, *options, env=environment)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
