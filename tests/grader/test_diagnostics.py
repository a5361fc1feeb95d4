"""What `grade` adds to a verdict: maps, patterns, scripts, the compiler's view, a user's shapes, and Gluon."""

import json
import subprocess

import pytest
from support import ROOT, command, edited, generate, grade_all, rows, run, source_of, through_shared_memory

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.feedback.advice import Cause
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.workloads import read_workloads
from triton_mutate.grader.grade import Extras, Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import load_op

pytestmark = pytest.mark.slow

NARROW = edited("matmul_2d", "dtype=tl.float32", "dtype=tl.float16", "tl.dot(a, b)", "tl.dot(a, b).to(tl.float16)")
NO_LAST_TILE = edited("transpose", 'triton.cdiv(M, meta["BLOCK_M"])', "max(M // 64, 1)")
OVERLAPPING = edited("relu", "out_ptr + offsets,", "out_ptr + offsets % 1024,")
UNMASKED = edited("relu", "stride_x, mask=mask", "stride_x")


@pytest.fixture(scope="module")
def grader():
    with Grader(Settings(Device.CPU)) as grader:
        yield grader


@pytest.mark.parametrize(
    ("op", "source", "pattern", "symbols", "smallest"),
    [
        ("transpose", NO_LAST_TILE, "only the last tile of columns", ".?", "x=float32["),
        ("matmul_2d", NARROW, "the error grows with K", ".x", "a=float16["),
        ("relu", OVERLAPPING, None, "2?", "x=float32["),
        ("relu", UNMASKED, "the output can still come out right", "", "x=float32[2]"),
        (
            "row_sum",
            edited("row_sum", "x_ptr + row * stride_row", "x_ptr"),
            "every element but the first",
            ".x",
            "[2, 2]",
        ),
        ("row_sum", edited("row_sum", "tl.sum(acc, axis=0)", "2 * tl.sum(acc)"), "is 2× the right one", "x", "[2, 2]"),
        ("softmax_row", edited("softmax_row", "x - tl.max(x, axis=0)", "x"), "NaN or infinite", "x", "[2, 2]"),
    ],
    ids=lambda value: "" if value and "\n" in value else None,
)
def test_maps_patterns_and_smaller_cases(grader, op, source, pattern, symbols, smallest):
    diagnosis = grader.grade(
        Candidate(source.encode(), load_op(op), Task.DEBUG), extras=Extras(diagnose=True)
    ).diagnosis
    assert pattern in diagnosis.pattern if pattern else diagnosis.pattern is None
    assert set("".join(diagnosis.map[:-1])) == set(symbols)
    assert smallest in diagnosis.smallest


ROWS_AS_IF_DENSE = edited(
    "softmax_row", "torch.empty((n_rows, n_cols), dtype=x.dtype, device=x.device)", "torch.empty_like(x)"
)
NARROW_PROJECTION = edited("layer_norm_backward", "tl.sum(x_hat * scaled,", "tl.sum((x_hat * scaled).to(tl.float16),")


@pytest.mark.parametrize(
    ("op", "source", "cause"),
    [
        ("softmax_row", ROWS_AS_IF_DENSE, Cause.STRIDES),
        ("layer_norm_backward", NARROW_PROJECTION, Cause.PRECISION),
        ("rms_norm", edited("rms_norm", ".to(tl.float32)", ""), Cause.PRECISION),
        ("relu", UNMASKED, Cause.EDGES),
        ("relu", OVERLAPPING, Cause.SAME_ADDRESS),
        ("vector_add", edited("vector_add", "x + y, mask", "x - y, mask"), None),
    ],
    ids=lambda value: "" if value and "\n" in value else None,
)
def test_advice_fits_the_fault_or_there_is_none(grader, op, source, cause):
    candidate = Candidate(source.encode(), load_op(op), Task.DEBUG)
    diagnosis = grader.grade(candidate, extras=Extras(diagnose=True)).diagnosis
    assert (diagnosis.advice and diagnosis.advice.cause) == cause
    assert "grows with" not in (diagnosis.pattern or "")


@pytest.mark.parametrize(
    ("name", "pairs", "said"),
    [
        ("relu", ("stride_x, mask=mask", "stride_x"), "out_of_bounds"),
        ("matmul_2d", ("pid_n * BLOCK_N", "pid_n * BLOCK_M"), "should be"),  # only under its last config
        ("row_sum/atomics", (', reset_to_zero=["out_ptr"]', ""), "should be"),
        ("cumsum", ("torch.empty_like(x)", "x"), "an input was changed"),
    ],
)
def test_the_script_reproduces_the_failure_on_its_own(tmp_path, name, pairs, said):
    (fix := tmp_path / "fix.py").write_text(edited(name, *pairs))
    script = tmp_path / "repro.py"
    assert run("grade", fix, "--repro", script, "--device", "cpu").returncode == 1
    assert "triton_mutate" not in script.read_text()
    result = simulate(script)
    assert (result.returncode, said in result.stderr) == (1, True), result.stderr
    script.write_text(mended := script.read_text().replace(fix.read_text().strip(), source_of(name)))
    assert simulate(script).stdout == "The values are right.\n"
    assert "Kept your" in run("grade", fix, "--repro", script, "--device", "cpu").stderr
    assert script.read_text() == mended


def simulate(script):
    return subprocess.run(command("mutate", "run", script), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("sm_80", "mma.sync"),
        ("sm_90", "wgmma"),
        ("sm_100", "tcgen05"),
        ("sm_120", "mma.sync"),
        ("gfx942", "v_mfma"),
        ("gfx950", "v_mfma"),
    ],
)
def test_explain(tmp_path, target, instruction):
    (fix := tmp_path / "fix.py").write_text(
        edited("matmul_2d/one_config", "128, 128, 64", "128, 128, 16, num_stages=1")
    )
    (row,) = rows(
        run("grade", fix, "--explain", "--target", target, "--dump-ir", tmp_path / "ir", "--device", "cpu", "--json")
    )
    mine, *seeds = row["explain"]
    assert (row["verdict"], row["speed"], mine["side"], mine["stages"], mine["load_width"]) == (
        "pass",
        None,
        "candidate",
        1,
        "16 B",
    )
    assert instruction in mine["tensor_cores"]
    assert 0 < mine["registers"] <= 512
    assert all(
        each["side"] == "seed" and each["stages"] > 1 and each["shared_memory"] > mine["shared_memory"]
        for each in seeds
    )
    assert {path.suffix for path in (tmp_path / "ir").glob("candidate-*")} >= {
        ".ttir",
        ".ttgir",
        ".amdgcn" if "gfx" in target else ".ptx",
    }


def test_explain_shows_spills(tmp_path):
    (fix := tmp_path / "fix.py").write_text(edited("softmax_row", "num_warps=num_warps", "num_warps=16, maxnreg=24"))
    mine, seed = rows(run("grade", fix, "--explain", "--device", "cpu", "--json"))[0]["explain"]
    assert mine["spilled_bytes"] > seed["spilled_bytes"]


def test_explain_says_why_it_has_nothing(tmp_path):
    (fix := tmp_path / "fix.py").write_text(
        edited("relu", "    return out", "    assert len(x) < 2**25\n    return out")
    )
    (row,) = rows(run("grade", fix, "--explain", "--device", "cpu", "--json"))
    assert [each["side"] for each in row["explain"]] == ["seed"]
    assert row["unexplained"] == "the candidate was not compiled: AssertionError: "


SHAPES = "M,N,K,tB,tag\n64,96,32,T,small\n4096,11008,4096,N,mlp\n"
SAVINGS = {
    "bom and crlf": "\ufeff" + SHAPES.replace("\n", "\r\n"),
    "semicolons": SHAPES.replace(",", ";"),
    "tabs": SHAPES.replace(",", "\t"),
    "a title": f"Our shapes, v2\n,,,,\n{SHAPES}\n\n,,,,\n",
    "case and spaces": SHAPES.lower().replace(",", " , "),
    "quotes and floats": SHAPES.replace("4096,N", '"4096.0",N'),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_shapes_as_people_save_them(tmp_path, name):
    (tmp_path / "a.csv").write_text(SHAPES)
    (tmp_path / "my shapés.CSV").write_bytes(SAVINGS[name].encode())
    clean, saved = (read_workloads(tmp_path / each, load_op("matmul_2d")) for each in ("a.csv", "my shapés.CSV"))
    assert saved == clean
    assert [case.sizes for case in clean.cases] == [(64, 96, 32), (4096, 11008, 4096)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("M;N;K\n1.024;2;3\n", "line 2: M is '1.024'"),
        ("M,N,K\n1,024,2,3\n", "line 2: there are more cells"),
        ("M,N,K\n1,2\n", "line 2: K is ''"),
        ("rows,columns\n1,2\n", "no header row with the columns M, N and K"),
    ],
)
def test_unclear_shapes_are_refused(tmp_path, text, complaint):
    (tmp_path / "shapes.csv").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        read_workloads(tmp_path / "shapes.csv", load_op("matmul_2d"))


def test_workloads_are_filtered_by_tag_and_other_types_are_counted(tmp_path):
    gemm = {
        "kernelType": "gemm",
        "tag": "a",
        "problem": {"M": 8, "N": 9, "K": 10, "tA": "N", "tB": "T", "dtype": "bf16"},
    }
    others = [
        gemm | {"tag": "b"},
        gemm | {"kernelType": "conv", "problem": {}},
        gemm | {"problem": gemm["problem"] | {"dtype": "f8"}},
    ]
    (file := tmp_path / "workloads.json").write_text(json.dumps([gemm, *others]))
    (case,) = read_workloads(file, load_op("matmul_2d"), ["A"]).cases
    assert str(case) == "a=bfloat16[8, 10], b=bfloat16[10, 9] (strides (1, 10))"
    arguments = "grade", ROOT / "tests/repairs/matmul_2d/one_config.py", "--shapes", file, "--device", "cpu", "--json"
    (row,) = rows(run(*arguments, "--tag", "a"))
    assert (row["verdict"], row["skipped"]) == ("unverified", {"of type conv": 1, "outside matmul_2d's contract": 1})
    assert "its tags are: a, b" in run(*arguments, "--tag", "c").stderr


def test_a_port_needs_gluon_and_a_gpu(tmp_path):
    (exercise,) = generate(tmp_path / "ports", "--op", "vector_add", "--task", "port")
    assert "#ttg.blocked<{sizePerThread = [" in (tmp_path / "ports" / exercise["id"] / "README.md").read_text()
    assert rows(run("grade", exercise["path"], "--json", "--device", "cpu"))[0]["reason"] == "not_triton"
    sources = {
        "right": source_of("vector_add/in_gluon"),
        "unmasked": edited("vector_add/in_gluon", "y_ptr + i * sy, i < n", "y_ptr + i * sy"),
        "shared": through_shared_memory(),
    }
    found = grade_all(tmp_path, sources, "--task", "port").values()
    assert [(row["verdict"], row["reason"], row["correct"]) for row in found] == [
        ("unverified", None, True),
        ("fail", "out_of_bounds", False),
        ("unverified", None, False),
    ]
