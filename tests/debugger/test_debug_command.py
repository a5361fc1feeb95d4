"""`mutate debug`, and what `grade`, `mutate run` and pytest show of prints, breakpoints and NaNs."""

import subprocess
import sys

import pytest
from support import command, edited, line_of, rows, run

pytestmark = pytest.mark.slow

SCRIPT = """import torch, triton, triton.language as tl

@triton.jit
def capped(x_ptr, out_ptr, n, cap, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    up = tl.exp(2 * tl.load(x_ptr + i, mask=i < n) / cap)
    tl.store(out_ptr + i, cap * (up - 1) / (up + 1), mask=i < n)

def test_capped(n=14):
    x = torch.linspace(0, 1400, 14, device="cuda")
    out = torch.empty_like(x)
    print("launching")
    capped[(2,)](x, out, n, 30.0, BLOCK=8)
    torch.testing.assert_close(out, 30 * torch.tanh(x / 30))

def test_overrun():
    test_capped(15)

if __name__ == "__main__":
    test_capped()
"""
ORIGIN = "test_it.py:7, in program 1, lane 5: inf / inf in float32. That inf begins at"


@pytest.fixture
def script(tmp_path):
    (file := tmp_path / "test_it.py").write_text(SCRIPT)
    return file


def test_a_script_as_json_and_against_another_version(script):
    (other := script.with_name("other.py")).write_text(SCRIPT.replace("2 * tl.load", "tl.load"))
    words = "debug", "--script", script, "--line", 6, "--against", other, "--json"
    result = subprocess.run(command("mutate", *words), capture_output=True, text=True)
    (row,) = rows(result)
    assert (row["line"], row["program"], row["values"]["i"][0], row["values"]["up"][5]) == (6, 1, 8, "inf")
    assert row["why"]["element"] == {"tensor": "out_ptr", "index": [12], "value": "inf", "expected": 30}
    assert (row["nan_origin"]["line"], row["nan_origin"]["operands"]) == (7, ["inf", "inf"])
    assert (row["against"]["line"], row["against"]["name"], row["exit_code"]) == (6, "up", 1)
    assert ORIGIN in result.stderr


def test_a_failed_test_has_the_origin_and_pdb_opens_at_a_fault(script):
    words = sys.executable, "-m", "pytest", "--simulate-triton", "--pdb", "-pno:cacheprovider", script.name
    commands = "c\nback\nprogram 0\ni * 2\nc\nc\n"  # pytest's own pdb opens at each failure too
    printed = subprocess.run(words, cwd=script.parent, input=commands, capture_output=True, text=True).stdout
    assert ORIGIN in printed
    assert "After line 6, in capped[2], program 1" in printed
    assert "array([ 0,  2,  4,  6,  8, 10, 12, 14]" in printed


def test_a_repair_in_text_and_in_pdb(tmp_path):
    source = edited("row_sum", "other=0.0)\n", "other=1.0)\n        breakpoint()\n")
    (tmp_path / "fix.py").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    line = line_of(source, "acc +=")
    words = "debug", "fix.py", "--why", "output[1]", "--line", line, "--show", "acc[1:4]", "--html", "page.html"
    shown = run("mutate", *words, cwd=tmp_path).stdout
    assert all(part in shown for part in ("cannot compile `breakpoint()`", "Why: output[1] is", "2 masked", "(1) (1)"))
    stopped = run("mutate", "debug", "fix.py", cwd=tmp_path, input="acc.sum() > 1000\nback\nshow cols\nquit\n")
    assert stopped.returncode == 0
    assert all(part in stopped.stdout for part in ("-> breakpoint()", "np.True_", f"After line {line}", "[1023]"))
    assert (tmp_path / "page.html").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "name one repair"),
        (["fix.py", "--html", "fix.py"], "Kept your fix.py"),
        (["fix.py", "--trip", "1"], "go with --line"),
        (["absent.py"], "absent.py"),
    ],
)
def test_bad_usage(tmp_path, words, said):
    (tmp_path / "fix.py").write_text(source := edited("relu"))
    result = run("mutate", "debug", *words, cwd=tmp_path)
    assert (result.returncode, said in result.stderr, (tmp_path / "fix.py").read_text()) == (2, True, source)


def test_a_verdict_has_prints_and_an_origin_and_no_pass_for_what_a_gpu_cannot_compile(tmp_path):
    store, launch = "    tl.store(", "    return out"
    sources = {
        "nan": edited("softmax_row", "x - tl.max(x, axis=0)", "x", store, '    print("sum", denominator)\n' + store),
        "bare": edited("relu", store, "    print(offsets)\n" + store),
        "dead": edited("relu", store, "    never = 0\n    if never:\n        breakpoint()\n" + store),
        "loud": edited("relu", "pid * BLOCK_SIZE", "pid", launch, "    print('\\x1b[2J\\nPASS\\n' * 10**6)\n" + launch),
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    printed = run("grade", *(f"{name}.py" for name in sources), "--device", "cpu", cwd=tmp_path).stdout
    nan, bare, dead, loud = (" ".join(part.split()) for part in printed.split("FAIL ")[1:])
    assert "0 / 0 in float32" in nan
    assert "| pid (1, 0, 0) sum: 0." in nan
    assert bare.startswith("compile_error bare.py:") and "otherwise nothing wrong was found" in bare
    assert "offsets: [ 0 1 2 ... 1021 1022 1023]" in bare
    assert dead.startswith("compile_error") and "`breakpoint()`" in dead
    assert "\x1b" not in printed and "\nPASS" not in printed
    assert "cut short" in loud and len(loud) < 3000
