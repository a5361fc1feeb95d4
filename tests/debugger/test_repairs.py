"""The debugger on repairs, through the Python API."""

import json

import pytest
from support import edited, line_of, source_of

from triton_mutate import api

UNSCALED = edited("relu", "pid * BLOCK_SIZE", "pid")
LEAKY = edited("softmax_row", ', other=-float("inf")', "")


def lines_of(why):
    return {line.code: "; ".join(shown.text for shown in line.values) for line in why.lines}


def test_a_wrong_element_beside_its_expected_value():
    debugger = api.debug(LEAKY, "softmax_row")
    why = debugger.why()
    assert why.element["index"] == (0, 0)
    assert why.element["value"] < why.element["expected"]
    assert "the reduction counts lane [3]" in lines_of(why)["denominator = tl.sum(numerator, axis=0)"]
    assert why.inputs == ("x[0, 0:3]", "1 masked lane")
    state = debugger.at(line_of(LEAKY, "numerator ="), program=1).to_json()
    assert (state["program"], state["values"]["cols"], state["values"]["BLOCK_SIZE"]) == (1, [0, 1, 2, 3], 4)
    assert state["variables"]["x"]["masked"] == [False, False, False, True]
    json.dumps([state, debugger.to_json()], allow_nan=False)
    assert "other=" not in json.dumps(debugger.to_json())  # as the seed has it


def test_a_fault_shows_its_address_and_no_values():
    source = edited("vector_add", "x + y, mask=mask", "x + y")
    lines = lines_of(api.debug(source, "vector_add").why())
    assert [code.split()[0] for code in lines] == ["pid", "offsets", "tl.store(out_ptr"]
    assert "writes output + 2, which is outside the tensor" in lines["tl.store(out_ptr + offsets, x + y)"]


def test_an_unwritten_element_shows_the_store_that_comes_nearest():
    why = api.debug(UNSCALED, "relu").why()
    assert why.summary.startswith("nothing writes output[1025]")
    assert lines_of(why)["offsets = pid + tl.arange(0, BLOCK_SIZE)"] == "offsets[1023] = 1024"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pair", "said"),
    [
        ("swiglu", (".to(tl.int64)", ""), "reads gate - 2147483648"),
        (
            "embedding_backward",
            (
                'atomic_add(out_ptr + index * dim + cols, grad, mask=mask, sem="relaxed")',
                "store(out_ptr + index * dim + cols, grad, mask=mask)",
            ),
            "writes output[",
        ),
        ("cross_entropy", ("        tl.store(loss_ptr + row, 0.0)\n", ""), "reads targets[1] = -100"),
        ("layer_norm_backward", ("dy * x_hat", "dy"), "torch adds up"),
        (
            "matmul_split_k",
            ("pid // num_pid_m) * BLOCK_N", "pid // num_pid_m) * BLOCK_M"),
            "lane [0, 31] updates c[0, 31]",
        ),
        ("matmul_tma", ("[k * BLOCK_K, start_n]", "[0, start_n]"), ", 0] reads b["),
        ("vector_add/in_gluon", ("y_ptr + i * sy, i < n", "y_ptr + i * sy"), "outside the tensor"),
    ],
)
def test_other_ways_to_fail(name, pair, said):
    debugger = api.debug(edited(name, *pair), name.partition("/")[0])
    assert said in " ".join(lines_of(debugger.why()).values())
    assert "%DATA%" not in debugger.html()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "pair", "line", "said"),
    [
        ("softmax_row", (', other=-float("inf")', ""), "x = tl.load", "x[3] is 0, and there -inf"),
        (
            "row_sum",
            ("range(0, n_cols,", "range(0, n_cols - 1,"),
            "for start",
            "the count of trips over start is 0, and there 1",
        ),
        ("relu", ("triton.cdiv(", "int.__floordiv__("), "relu_kernel[", "the grid is"),
    ],
)
def test_where_two_versions_part(op, pair, line, said):
    source = edited(op, *pair)
    parting = api.first_parting(source, "\n" + source_of(op), op)
    assert (parting.mine.line, parting.theirs.line) == (line_of(source, line), line_of(source, line) + 1)
    assert said in parting.message


@pytest.mark.slow
def test_a_right_version_is_set_against_the_case_that_the_other_fails():
    right = edited("softmax_row", "numerator", "top")
    assert "x[3] is -inf, and there 0" in api.first_parting(right, LEAKY, "softmax_row").message
    assert api.first_parting(right, source_of("softmax_row"), "softmax_row") is None


def test_a_trace_cannot_have_another_file_shown(tmp_path):
    (secret := tmp_path / "other.py").write_text("not for the candidate\n" * 40)
    renamed = f"relu_kernel.fn.__code__ = relu_kernel.fn.__code__.replace(co_filename={str(secret)!r})\n"
    debugger = api.debug(edited("relu", ", mask=mask)\n\n", ")\n\n") + renamed, "relu")
    assert "not for the candidate" not in json.dumps(debugger.to_json())
    assert debugger.source(str(secret)) == ()


def test_what_does_not_compile_is_said_to():
    with pytest.raises(api.UsageError, match="not defined"):
        api.debug(edited("relu", "pid * BLOCK_SIZE", "pdi"), "relu")
