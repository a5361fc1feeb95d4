"""`mutate scan` and `mutate test`, on a small project."""

import difflib
import json
import re
import shutil
import textwrap

import pytest
from support import ROOT, line_of, rows, run

pytestmark = pytest.mark.slow

OPS = (ROOT / "tests/project/seeds/ops.py").read_text()


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "tests" / "project", tmp_path / "my próject")


def mutate_test(project, *options, device="cpu", tries=0, **more):
    searching = [] if tries is None else ["--tries", tries]
    return run("mutate", "test", "--device", device, *searching, *options, cwd=project, **more)


def status_of(found, fault, text):
    return {row["status"] for row in found if row["fault"] == fault and text in row["diff"].partition("\n+")[0]}


def sources(project):
    return {path: path.read_bytes() for path in project.rglob("*.py")}


def test_statuses_and_reports(project):
    before = sources(project)
    result = mutate_test(project, "seeds", "grader", "--json", "--", "checks")
    found = rows(result)
    assert (result.returncode, sources(project)) == (0, before)
    assert found[0].keys() >= {"file", "line", "fault", "diff", "status"}
    assert status_of(found, "flip_sign", "x + bias") == {"killed"}
    assert status_of(found, "drop_factor", "return x /") == {"killed"}  # a helper in another file
    assert status_of(found, "drop_reset_to_zero", "") == {"killed"}  # a decorator
    assert status_of(found, "floor_for_cdiv", "gate_kernel") == {"killed"}  # a launcher
    assert status_of(found, "strip_boundary_mask", "bias = ") == {"simulator_only"}
    assert status_of(found, "zeros_to_empty", "") == {"survived"}  # the only call tunes, which zeroes the buffer
    assert status_of(found, "unscaled_program_id", "cols = ") == {"survived"}
    assert status_of(found, "strip_boundary_mask", "x_ptr + i, 0,") == {"no_coverage"}
    assert status_of(found, "drop_contiguous", "") == {"survived"}
    assert any("never exercise" in row["message"] for row in found if row["fault"] == "drop_contiguous")
    assert not any("pragma" in row["diff"] for row in found)

    report = json.loads((project / "mutate.out/report.json").read_text())
    mutants = {mutant["id"]: (file, mutant) for file in report["files"].values() for mutant in file["mutants"]}
    assert len(mutants) == len(found)
    file, flipped = next(
        pair for pair in mutants.values() if pair[1]["mutatorName"] == "flip_sign" and "gate" in pair[0]["source"]
    )
    start, end = flipped["location"]["start"], flipped["location"]["end"]
    assert file["source"].split("\n")[start["line"] - 1][start["column"] - 1 : end["column"] - 1] == " + "
    assert (flipped["replacement"], flipped["status"]) == (" - ", "Killed")
    page = (project / "mutate.out/report.html").read_text()
    assert "cols &lt; n_cols" in page
    assert "http" not in page.replace("http-equiv", "")


def test_a_survivor_is_shown_with_its_diff_and_the_input_that_would_expose_it(project):
    result = mutate_test(project, "seeds", "--fault", "unscaled_program_id", "--fail-under", 60, tries=None)
    assert result.returncode == 1
    for part in (
        "+ cols = tl.program_id(1) + tl.arange",
        "checks/test_ops.py::test_gate(shape=(3, 130))",
        "`tl.program_id(1)` was always 0",
        "Score: 50.0% (1 of 2 caught)",
    ):
        assert part in result.stdout
    page = (project / "mutate.out/report.html").read_text()
    assert page.index("test_gate(shape=(3, 130))") < page.index("A small kernel library")


def test_the_written_tests_pass_and_kill_and_are_never_overwritten_once_edited(project):
    options = "seeds", "--json", "--write-tests", "checks/test_more.py"
    result = mutate_test(project, *options, tries=None)
    missed = {row["id"]: row for row in rows(result) if row["status"] == "survived"}
    assert {row["witness"]["judge"] for row in missed.values()} == {"test", "original", "simulator"}
    assert "WARNING" not in result.stderr
    written = (project / "checks/test_more.py").read_text()
    assert "triton_mutate" not in written
    assert written.count("\ndef test_") < len(missed)
    again = mutate_test(project, "seeds", "--json", "--", "checks/test_more.py")
    assert {row["status"] for row in rows(again) if row["id"] in missed} <= {"killed", "simulator_only"}
    assert "left out" not in again.stderr
    (project / "checks/test_more.py").write_text(written.replace("manual_seed(0)", "manual_seed(1)"))
    assert "Kept your checks/test_more.py" in mutate_test(project, *options).stderr


TILED = """import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"STEP": 16, "WIDTH": 16}), triton.Config({"STEP": 32, "WIDTH": 16})], key=[])
@triton.jit
def fill_kernel(out_ptr, x_ptr, STEP: tl.constexpr, WIDTH: tl.constexpr):
    rows, cols = tl.program_id(0) * STEP + tl.arange(0, STEP), tl.arange(0, WIDTH)
    breakpoint()
    print(rows)
    tl.store(out_ptr + rows, tl.sum(tl.load(x_ptr + rows[:, None] * 16 + cols[None, :]), axis=1))

def row_sums(x):
    out = x.new_zeros(len(x))
    fill_kernel[lambda meta: (len(x) // meta["STEP"],)](out, x)
    return out
"""


@pytest.mark.slow
def test_a_mutant_that_only_another_config_shows_gets_a_test_that_forces_it(tmp_path):
    (tmp_path / "tiled.py").write_text(TILED)
    (tmp_path / "test_tiled.py").write_text(
        "import torch, tiled\ndef test_sums():\n    x = torch.randn(64, 16, device='cuda')\n"
        "    torch.testing.assert_close(tiled.row_sums(x), x.sum(1))\n"
    )
    options = "tiled.py", "--json", "--fault", "swap_sibling_tile"
    assumed = "--assume", "len(x) % 32 == 0 and x.shape[1] == 16 and x.is_contiguous()"
    found = rows(mutate_test(tmp_path, *options, *assumed, "--write-tests", "test_more.py", tries=None))
    assert [(row["status"], "under autotune config" in row["witness"]["input"]) for row in found] == [
        ("survived", True)
    ]
    assert [row["status"] for row in rows(mutate_test(tmp_path, *options, "--", "test_more.py"))] == ["killed"]


SCORES = """import torch, triton, triton.language as tl

@triton.jit
def scores_kernel(q_ptr, k_ptr, v_ptr, out_ptr, K, V):
    row, keys, values = tl.program_id(0), tl.arange(0, 128), tl.arange(0, 128)
    q, k = tl.load(q_ptr + row * K + keys, keys < K, 0.0), tl.load(k_ptr + row * K + keys, keys < K, 0.0)
    tl.store(out_ptr + row * V + values, tl.sum(q * k) * tl.load(v_ptr + row * V + values, values < V), values < V)

def scores(q, k, v):
    scores_kernel[(len(q),)](q, k, v, out := torch.empty_like(v), k.shape[1], v.shape[1])
    return out
"""


@pytest.mark.slow
def test_widths_that_the_tests_always_make_equal_are_told_apart(tmp_path):
    (tmp_path / "ops.py").write_text(SCORES)
    (tmp_path / "test_ops.py").write_text(
        "import torch, ops\ndef test_scores():\n    q, k, v = torch.randn(3, 6, 32, device='cuda')\n"
        "    torch.testing.assert_close(ops.scores(q, k, v), (q * k).sum(1, True) * v, atol=1e-4, rtol=1e-4)\n"
    )
    found = rows(mutate_test(tmp_path, "ops.py", "--json", "--fault", "swap_sibling_size", tries=None))
    widths = [re.findall(r"(\d+)\]", row["witness"]["input"]) for row in found]
    assert len(widths) == 8
    assert all(q == k != v for q, k, v in widths)


SHARING = {
    "a fixture": "@pytest.fixture(scope='module')\ndef result():\n    return launch()\n",
    "a cache": "cached = functools.cache(launch)\n@pytest.fixture\ndef result():\n    return cached()\n",
    "an import": "RESULT = launch()\n@pytest.fixture\ndef result():\n    return RESULT\n",
}


@pytest.mark.parametrize(
    "how", ["a fixture", *(pytest.param(how, marks=pytest.mark.slow) for how in list(SHARING)[1:])]
)
def test_a_test_that_asserts_on_an_earlier_launch_kills(project, how):
    (project / "checks/test_ops.py").write_text(
        "import functools, pytest, torch\nfrom seeds.ops import gate\n"
        "def launch():\n    x, bias = torch.randn(3, 150, device='cuda'), torch.randn(150, device='cuda')\n"
        f"    return gate(x, bias).tolist(), torch.nn.functional.silu(x + bias).tolist()\n{SHARING[how]}"
        "def test_shape(result):\n    assert len(result[0]) == 3\n"
        "def test_values(result):\n    torch.testing.assert_close(*result, atol=1e-5, rtol=1e-5)\n"
    )
    found = rows(mutate_test(project, "seeds", "--json", "--fault", "flip_sign", "--fault", "floor_for_cdiv", "-j", 2))
    assert status_of(found, "flip_sign", "x + bias") == status_of(found, "floor_for_cdiv", "gate_kernel") == {"killed"}


def test_no_status_depends_on_screening_or_on_the_number_of_jobs(project):
    runs = (rows(mutate_test(project, "seeds", "--json", *more)) for more in (["-j", 3], ["-j", 1, "--no-screening"]))
    first, second = ({row["id"]: row["status"] for row in found} for found in runs)
    assert first == second
    assert set(first.values()) >= {"killed", "simulator_only", "survived"}


def test_a_methods_decorator_is_mutated_too(project):
    (project / "seeds/ops.py").write_text(
        OPS + "def contiguous(function):\n    return lambda ctx, x, bias: function(ctx, x.contiguous(), bias)\n"
        "class Gate(torch.autograd.Function):\n    @staticmethod\n    @contiguous\n"
        "    def forward(ctx, x, bias):\n        return gate(x, bias)\n"
    )
    tests = project / "checks/test_ops.py"
    text = tests.read_text().replace("import gate,", "import Gate,")
    tests.write_text(text.replace("(gate(x, bias)", "(Gate.apply(x.T.contiguous().T, bias)"))
    assert [row["status"] for row in rows(mutate_test(project, "seeds", "--fault", "drop_layout_guard", "--json"))] == [
        "killed"
    ]


def test_a_budget_gives_a_sample_with_its_margin(project):
    result = mutate_test(project, "seeds", "--budget", 0.1)
    assert re.search(r"from a sample of 8 of \d+ mutants, so ±\d", result.stdout)


def test_an_installed_copy_is_mutated_if_it_is_the_same_and_named_if_not(project):
    shutil.copytree(project / "seeds", project / "src/seeds")
    options = "src", "--fault", "flip_sign", "--json"
    assert status_of(rows(mutate_test(project, *options)), "flip_sign", "x + bias") == {"killed"}
    (project / "src/seeds/ops.py").write_text(OPS + "# newer\n")
    result = mutate_test(project, *options)
    assert result.returncode == 3
    assert f"the tests import {project / 'seeds/ops.py'}, which is another version" in result.stderr


def test_settings_come_from_pyproject(project):
    settings = '[tool.triton-mutate]\npaths = ["seeds"]\nbounds = "View"\nfaults = ["unscaled_program_id"]\n'
    settings += 'fail-under = 60\npytest-args = ["checks"]\n'
    file = project / "pyproject.toml"
    file.write_text(file.read_text() + settings)
    assert [mutate_test(project, *options).returncode for options in ([], ["--fail-under", 50])] == [1, 0]
    file.write_bytes(settings.replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(rows(run("mutate", "scan", "--json", cwd=project / "checks"))) == 2
    file.write_text(settings.replace("fail-under", "fail-below"))
    assert "fail-below" in mutate_test(project).stderr


def test_resuming_keeps_outcomes_only_while_the_tests_are_the_same(project):
    options, journal = (
        ("seeds", "--fault", "unscaled_program_id", "--json", "--resume"),
        project / "mutate.out/outcomes.jsonl",
    )
    first = rows(mutate_test(project, *options))
    journal.write_bytes(journal.read_bytes()[:-20])  # as if killed in the midst of the last
    assert [(row["id"], row["status"]) for row in rows(mutate_test(project, *options))] == [
        (row["id"], row["status"]) for row in first
    ]
    assert len(journal.read_text().splitlines()) == 2
    tests = project / "checks/test_ops.py"
    tests.write_text(tests.read_text().replace("(3, 50)", "(3, 150)"))
    assert {row["status"] for row in rows(mutate_test(project, *options))} == {"killed"}


def test_resuming_keeps_no_outcome_after_the_tests_data_has_changed(project, monkeypatch):
    """The tolerance is a product of a file that is read at import, one that is read in the test, and a variable."""
    tests, early, late = project / "checks/test_ops.py", project.parent / "early.txt", project.parent / "late.txt"
    atol = f"EARLY * float(open({str(late)!r}).read()) * float(os.environ['FACTOR'])"
    tests.write_text(
        f"{tests.read_text()}\nimport os\nEARLY = float(open({str(early)!r}).read())\n"
        "assert_close = torch.testing.assert_close\n"
        f"torch.testing.assert_close = lambda a, b, **_: assert_close(a, b, rtol=0, atol={atol}, equal_nan=True)\n"
    )
    options, counts = ("seeds", "--fault", "flip_sign", "--json", "--resume", "-j", 1), []
    for at_import, in_test, variable, status in [
        ("0.01", "1", "1", "killed"),
        ("0.01", "1", "1", "killed"),
        ("1e9", "1", "1", "survived"),
        ("1e9", "1e-11", "1", "killed"),
        ("1e9", "1e-11", "1e11", "survived"),
    ]:
        early.write_text(at_import)
        late.write_text(in_test)
        monkeypatch.setenv("FACTOR", variable)
        (project / f"notes-{len(counts)}.log").write_text("of no concern")
        assert {row["status"] for row in rows(mutate_test(project, *options))} == {status}
        counts.append(len((project / "mutate.out/outcomes.jsonl").read_text().splitlines()))
    assert counts[0] == counts[1] < counts[2]


def test_tests_that_fail_are_left_out_and_testing_nothing_is_an_error(project):
    assert mutate_test(project, "absent").returncode == 2
    assert mutate_test(project, "seeds", "--", "--no-such-option").returncode == 2
    assert mutate_test(project, "checks").returncode == 3
    assert mutate_test(project, "seeds", "--", "-k", "nothing").returncode == 3
    assert mutate_test(project, "grader", "--", "-k", "total").returncode == 3
    (project / "checks/test_more.py").write_text(
        "import os\ndef test_broken():\n    assert False\ndef test_dies():\n    os._exit(1)\n"
    )
    (project / "checks/test_unimportable.py").write_text("import absent\n")
    result = mutate_test(project, "seeds", "--fault", "flip_sign")
    assert (result.returncode, "100.0% (1 of 1" in result.stdout) == (0, True)
    assert all(name in result.stderr for name in ("test_broken", "test_dies", "test_unimportable"))


def test_a_mutant_that_hangs_is_a_timeout(project):
    (project / "checks/test_ops.py").write_text(
        "import torch\nfrom seeds.ops import total\n"
        "def test_waits():\n    while total(torch.ones(70, device='cuda')).item() != 70:\n        pass\n"
    )
    found = rows(mutate_test(project, "seeds", "--fault", "floor_for_cdiv", "--timeout", 2, "--json"))
    assert status_of(found, "floor_for_cdiv", "total_kernel") == {"timeout"}


def scan(project, *options, **more):
    return rows(run("mutate", "scan", "seeds", "--json", *options, cwd=project, **more))


def test_shards_and_diffs(project):
    everything = scan(project)
    shards = [row["id"] for index in range(3) for row in scan(project, "--shard", f"{index}/3")]
    assert sorted(shards) == sorted(row["id"] for row in everything)
    old = OPS.replace("silu(x + bias)", "x")
    diff = "".join(difflib.unified_diff(old.splitlines(True), OPS.splitlines(True), "a/seeds/ops.py", "b/seeds/ops.py"))
    (project / "change.diff").write_bytes(diff.replace("\n", " \r\n").encode("utf-8-sig"))
    expected = [row for row in everything if row["line"] == line_of(OPS, "silu(x + bias)")]
    assert scan(project, "--in-diff", "change.diff") == scan(project, "--in-diff", "-", input=diff) == expected != []
    (project / "seeds/ops.py").write_text("\n" + OPS)
    assert "does not match" in run("mutate", "scan", "seeds", "--in-diff", "change.diff", cwd=project).stderr
    assert run("mutate", "scan", "seeds", "--shard", "3/3", cwd=project).returncode == 2


def test_a_diff_names_one_file_whatever_its_prefixes_and_may_have_no_kernel(project):
    shutil.copytree(project / "seeds", project / "seeds/more seeds/seeds")
    name, number = "seeds/more seeds/seeds/ops.py", line_of(OPS, "bias = ")
    (project / name).write_text(OPS.replace("    bias = ", "    # new words\n    bias = "))
    hunk = f"@@ -{number},2 +{number} @@\n-    # old words\n-    x = x + 1\n+    # new words\n"
    diff = f"diff --git i/{name} w/{name}\nindex 1..2 100644\n--- i/{name}\t\n+++ w/{name}\t\n{hunk}"
    found = scan(project, "--in-diff", "-", input=diff)
    assert {(row["file"], row["line"]) for row in found} == {(name, number - 1), (name, number + 1)}
    other = "--- a/ops.py\n+++ b/ops.py\n@@ -1 +1 @@\n-old\n+new\n"
    assert mutate_test(project, "seeds", "--in-diff", "-", input=other).returncode == 0


def test_a_file_that_does_not_parse_is_reported_and_skipped(project):
    everything = scan(project)
    (project / "seeds/broken.py").write_text("import triton\ndef f(:\n")
    (project / "seeds/deep.py").write_text("import triton\nx = " + "1 + " * 50_000 + "1")
    (project / "seeds/ops.py").write_bytes(OPS.replace("\n", "\r\n").encode("utf-8-sig"))
    result = run("mutate", "scan", "seeds", "--json", cwd=project)
    assert (result.returncode, rows(result)) == (0, everything)
    assert "Skipped seeds/broken.py: it does not parse" in result.stderr
    assert "Skipped seeds/deep.py: it is nested too deeply" in result.stderr


def test_the_ways_that_libraries_spell_triton(project):
    (project / "seeds/ops.py").write_text(
        textwrap.dedent("""
        from triton import jit, language
        import triton as tr
        from triton.language import load as read
        from library.ops import exp, tle, tuned

        try:
            @tuned(configs=[tr.Config({"B": b}) for b in SIZES], key=[], reset_to_zero=["p"])
            @jit(debug=True)
            def nested(p, n, B: language.constexpr):
                i = tle.program_id(0) * B + language.arange(0, B)
                x = language.cast(read(p + i, i < n), language.float32)
                language.store(p + i, exp(x - language.max(x)))
        except ImportError:
            pass

        def by_call(p, n):
            for j in language.range(n):
                language.store(language.make_block_ptr(p, [n], [1], [j], [1], [0]), 0, boundary_check=(0,))
        by_call = tr.jit(by_call)

        class Op(Function):
            def forward(ctx, *args, **kwargs):
                def grid(meta):
                    return (kwargs["m"], tr.cdiv(args[1], meta["B"]))
                nested[grid](*args, **kwargs)
        """)
    )
    assert {(row["line"], row["fault"]) for row in scan(project)} >= {
        (8, "drop_reset_to_zero"),
        (11, "unscaled_program_id"),
        (12, "strip_boundary_mask"),
        (12, "drop_upcast"),
        (13, "drop_max_subtraction"),
        (18, "off_by_one_loop"),
        (19, "strip_boundary_mask"),
        (25, "floor_for_cdiv"),
        (25, "swap_grid_axes"),
    }


@pytest.mark.gpu
def test_a_mutant_that_kills_the_gpus_context_does_not_stop_the_run(project):
    (project / "seeds/ops.py").write_text(
        OPS.replace(
            "row * stride + cols", "row * stride + cols + (row.to(tl.int64) * 2**40 + -row.to(tl.int64) * 2**40)"
        )
    )
    found = rows(mutate_test(project, "seeds", "grader", "--json", "-j", 2, device="cuda"))
    assert any("illegal memory access" in row["message"] for row in found)
    assert status_of(found, "drop_factor", "return x /") == status_of(found, "drop_reset_to_zero", "") == {"killed"}
    assert status_of(found, "unscaled_program_id", "cols = ") == {"survived"}
    assert status_of(found, "strip_boundary_mask", "bias = ") == {"survived"}
