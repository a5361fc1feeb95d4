"""The comparison passes rounding, and no more."""

import numpy as np
import pytest

from triton_mutate.grader.checks.comparison import Reference, extent
from triton_mutate.grader.verdict import Failure
from triton_mutate.seeds import Expected

DTYPES = ["float32", "float16", "bfloat16"]


def failure_of(expected, got):
    try:
        Reference(expected, got.dtype.name).check("the output", got)
    except Failure as failure:
        return failure
    return None


@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_passes_at_any_magnitude_and_size(dtype):
    rng = np.random.default_rng(0)
    for _ in range(100):
        value = rng.standard_normal(rng.integers(1, 2000)) * 10.0 ** rng.integers(-45, 39)
        with np.errstate(over="ignore"):
            assert not failure_of(Expected(value), value.astype(np.float32).astype(dtype))


@pytest.mark.parametrize(("dtype", "narrower"), [("float32", "float16"), ("float16", "bfloat16")])
def test_a_narrower_type_on_the_way_is_imprecise(dtype, narrower):
    value = np.random.default_rng(0).standard_normal(500)
    assert failure_of(Expected(value), value.astype(narrower).astype(dtype)).reason == "imprecise"


def test_errors_that_each_fit_may_not_all_lean_one_way():
    value = np.random.default_rng(0).uniform(1.5, 1.9, 4000)
    got = (value + 0.8 * 2.0**-10).astype("float16")
    assert not Reference(Expected(value), "float16").is_wrong(got).any()
    assert failure_of(Expected(value), got).reason == "imprecise"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrong", [np.nan, np.inf, 0.0, -3.0])
def test_one_wrong_element_is_named(dtype, wrong):
    got = np.full((30, 40), 3.0, dtype)
    got[7, 9] = wrong
    failure = failure_of(Expected(np.full((30, 40), 3.0)), got)
    assert failure.reason == "wrong_values"
    assert "in 1 of 1,200 elements" in failure.message
    assert "[7, 9] is" in failure.message


def test_slack_holds_for_its_own_element_alone():
    expected = Expected(np.ones(2), slack=np.array([0.5, 0.0]))
    assert not failure_of(expected, np.float32([1.4, 1]))
    assert failure_of(expected, np.float32([1, 1.4]))


def test_integers_are_exact():
    value = np.array([2**24 + 1])
    assert not failure_of(Expected(value), value.astype(np.int32))
    assert failure_of(Expected(value), value.astype(np.float32).astype(np.int32)).reason == "wrong_values"


def test_the_box_around_wrong_elements():
    marked = np.zeros((5, 6), bool)
    marked[1, 2] = marked[3, 4] = True
    assert extent(marked) == "in 2 of 30 elements, within [1:4, 2:5]"


def test_a_value_on_the_edge_of_overflow_may_go_either_way():
    for value, got, passes in [
        (65519, np.inf, True),
        (65521, 65504, True),
        (65000, np.inf, False),
        (1e5, -np.inf, False),
    ]:
        assert (not failure_of(Expected(np.float64([value])), np.float16([got]))) == passes
