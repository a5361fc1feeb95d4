"""`grade` as people use it: exit codes, what it prints, and files as they are really saved."""

import os
import shlex
import subprocess

import pytest
from support import command, edited, grade_all, line_of, rows, run

RIGHT = edited("relu")
WRONG = edited("relu", ", mask=mask)\n    tl.store", ")\n    tl.store")


def grade(tmp_path, source, *options, name="fix.py"):
    (tmp_path / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return run("grade", name, "--device", "cpu", *options, cwd=tmp_path)


def test_a_pass(tmp_path):
    result = grade(tmp_path, RIGHT, "--json")
    (row,) = rows(result)
    assert result.returncode == 0
    assert row.keys() >= {"file", "op", "verdict", "reason", "line", "message", "speed"}
    assert (row["file"], row["op"], row["verdict"], row["reason"]) == ("fix.py", "relu", "pass", None)


def test_a_failure_shows_the_case_the_line_and_a_command_that_debugs_it(tmp_path):
    result = grade(tmp_path, WRONG, name="my fix é.py")
    assert result.returncode == 1
    for part in (
        "FAIL out_of_bounds",
        f"line {line_of(WRONG, 'x = tl.load')}",
        "x = tl.load(",
        "x=float32[37]",
        "lane 37",
    ):
        assert part in result.stdout
    again = shlex.split(result.stdout.partition("reproduce")[2])
    assert "Why: program 0, lane 2, reads offset 2" in run(*again, cwd=tmp_path).stdout


def test_a_speed_task_is_unverified_with_no_gpu_but_a_wrong_answer_to_one_fails(tmp_path):
    header = "# triton-mutate: op=relu task=optimize\n"
    assert grade(tmp_path, header + RIGHT.replace("=1024", "=2048"), "--no-estimate").returncode == 3
    assert grade(tmp_path, header + WRONG).returncode == 1


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        (RIGHT, ["--op", "rleu"], "did you mean relu"),
        ("x = 1\n", [], "defines no launcher"),
        (RIGHT + edited("vector_add"), [], "choose one with --op"),
        ("# triton-mutate: op=.. task=debug\n" + RIGHT, [], "unknown op"),
        ("# triton-mutate: op=relu task=rest\n" + RIGHT, [], "unknown task"),
        (RIGHT + "#" * 2**20, [], "larger than 1 MiB"),
    ],
    ids=["unknown op", "no launcher", "two launchers", "a folder in the header", "unknown task", "too large"],
)
def test_bad_usage_is_one_line(tmp_path, source, options, complaint):
    result = grade(tmp_path, source, "--json", *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


def test_a_missing_file_does_not_stop_the_others(tmp_path):
    result = grade(tmp_path, RIGHT, "absent.py", "--json")
    assert (result.returncode, [row["verdict"] for row in rows(result)]) == (2, ["pass"])
    assert "cannot read absent.py: No such file" in result.stderr


def test_bad_programs_get_verdicts(tmp_path):
    inner = "    out = torch"
    bad = {
        "syntax": ("compile_error", edited("relu", "pid = ", "pid = = ")),
        "binary": ("compile_error", b"\x00\xff\xfe" * 100),
        "nested": ("compile_error", "x = " + "(" * 5000 + ")" * 5000),
        "empty": ("runtime_error", ""),
        "missing_import": ("runtime_error", "import no_such_library\n" + RIGHT),
        "returns_nothing": ("runtime_error", edited("relu", "    return out\n", "")),
        "recursion": ("runtime_error", edited("relu", inner, "    launch_relu(x)\n" + inner)),
        "reads_stdin": ("runtime_error", edited("relu", inner, "    input()\n" + inner)),
        "memory_hog": ("runtime_error", edited("relu", inner, "    bytearray(2**33)\n" + inner)),
        "gpu_memory_hog": ("runtime_error", edited("relu", "empty(n_elements,", "empty(2**36,")),
        "loops_at_import": ("timeout", RIGHT + "while True:\n    pass\n"),
        "sleeps": ("timeout", edited("relu", inner, "    __import__('time').sleep(999)\n" + inner)),
        "counts_for_ever": (
            "timeout",
            edited("relu", "    tl.store", "    for _ in range(2**30):\n        x *= x\n    tl.store"),
        ),
        "crashes_the_compiler": ("compile_error", edited("relu", "=1024", "=1024, num_ctas=3")),
    }
    verdicts = grade_all(tmp_path, {name: source for name, (_, source) in bad.items()}, "--op", "relu", "--timeout", 4)
    assert {name: row["reason"] for name, row in verdicts.items()} == {
        name: reason for name, (reason, _) in bad.items()
    }
    assert verdicts["syntax"]["line"] == line_of(RIGHT, "pid = ")


def test_any_file_that_python_accepts_gets_the_same_verdict(tmp_path):
    def savings(source):
        return {
            "bom": source.encode("utf-8-sig"),
            "crlf": source.replace("\n", "\r\n"),
            "cr": source.replace("\n", "\r"),
            "tabs": source.replace("    ", "\t"),
            "no_last_newline": source.rstrip(),
            "form_feed": source.replace("\n\n\n", "\n\f\n\n"),
            "latin_1": ("# coding: latin-1\n# é\n" + source.partition("\n\n")[2]).encode("latin-1"),
            "triton": source,
            "future": source.replace('"""\n\n', '"""\nfrom __future__ import annotations\n', 1),
        }

    assert {row["verdict"] for row in grade_all(tmp_path, savings(RIGHT)).values()} == {"pass"}
    found = {(row["reason"], row["line"]) for row in grade_all(tmp_path, savings(WRONG)).values()}
    assert found == {("out_of_bounds", line_of(WRONG, "x = tl.load"))}
    assert run("grade", "triton.py", "--device", "cpu", cwd=tmp_path).returncode == 1


def test_a_candidates_text_stays_text(tmp_path):
    result = grade(tmp_path, edited("relu", "    return out", "    raise ValueError('[red]a\\x1b[2Jb')"))
    assert "[red]a\\x1b[2Jb" in result.stdout
    assert "\x1b" not in result.stdout


def test_limits_refuse_long_before_the_timeout(tmp_path):
    inner = "    out = torch"
    ladder = "".join(f"{'    ' * depth}if pid != {depth}:\n" for depth in range(1, 120))
    past = {
        "steps": ("8192", edited("relu", "    relu_kernel[", "    while True:\n        relu_kernel[")),
        "grid": ("grid", edited("relu", "[grid]", "[(1, 2**16)]")),
        "buffers": ("GiB", edited("relu", inner, "    x.new_zeros(2**35)[:1].copy_(x[:1])\n" + inner)),
        "nesting": ("indentation", edited("relu", "    tl.store", ladder + "    " * 120 + "tl.store")),
        "message": ("xxxx", edited("relu", inner, "    print('x' * 10**8)\n    assert 0, 'x' * 10**8\n" + inner)),
    }
    verdicts = grade_all(tmp_path, {name: source for name, (_, source) in past.items()}, "--op", "relu")
    for name, (word, _) in past.items():
        assert verdicts[name]["verdict"] == ("unverified" if name == "steps" else "fail"), verdicts[name]
        assert word in verdicts[name]["message"], verdicts[name]
        assert len(verdicts[name]["message"]) <= 2100


def test_a_terminal_that_lacks_a_character_gets_the_verdict_all_the_same(tmp_path):
    (fix := tmp_path / "é.py").write_text(edited("relu"))
    result = run("grade", fix, "--device", "cpu", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, "\\xe9.py" in result.stdout) == (0, True)


def test_a_reader_that_hangs_up_leaves_no_traceback(tmp_path):
    (fix := tmp_path / "fix.py").write_text(edited("relu"))
    arguments = command("grade", fix, fix, "--device", "cpu", "--json")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
