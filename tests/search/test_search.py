"""Drawing, steering and shrinking, on the built-in ops' domains."""

import numpy as np
import pytest

from triton_mutate.grader.checks.problem import Problem
from triton_mutate.search import constants, steering
from triton_mutate.search.shrinking import bisecting, halving, shrink
from triton_mutate.seeds import load_op, op_names

SOFTMAX = load_op("softmax_row").spec
FIRST = SOFTMAX.cases(16)[0]


@pytest.mark.parametrize("name", op_names())
def test_a_domain_holds_its_own_cases(name):
    spec = load_op(name).spec
    cases = [*spec.cases(16), *spec.cases(128), *spec.timing]
    assert [str(case) for case in cases if not spec.domain.contains(case)] == []


@pytest.mark.parametrize("name", op_names())
def test_drawn_cases_vary_and_have_an_answer(name):
    spec, rng = load_op(name).spec, np.random.default_rng(0)
    cases = list(filter(None, (spec.domain.draw(rng, 2**13) for _ in range(8))))
    assert len({case.sizes for case in cases}) > 2
    for case in cases:
        assert not any(np.isnan(reference.value).any() for reference in Problem(spec, case, rng).references), str(case)


def test_constants_are_worked_out_and_tuning_options_are_none():
    found = constants.in_source("a = n > 3 * 2**20 or n % 48 or n & 255 or n < 1e6\nk[g](num_warps=8)")
    assert found.thresholds == {3 * 2**20, 48, 255, 10**6}
    assert found.moduli == {48, 256}


def test_the_ladder_steps_into_every_band_of_half_an_octave():
    columns = sorted({change[1] for change in steering.ladder(SOFTMAX.domain, FIRST) if change.keys() == {1}})
    for low in np.random.default_rng(0).uniform(8, 2**14.5, 200):
        assert any(low <= size <= low * 2**0.5 for size in columns)


def test_a_case_moves_into_a_region_and_keeps_the_rest():
    def holds(case):
        return case.sizes[1] % 100 == 30

    region = steering.Region([FIRST.resized(1, 130)], holds, [100])
    for case in SOFTMAX.cases(16):
        moved = region.transport(case)
        assert holds(moved)
        assert dict(moved.options).items() >= dict(case.options).items()
        assert abs(moved.sizes[1] - case.sizes[1]) < 100


def test_shrinking_ends_near_the_least_size_that_holds():
    for least in np.random.default_rng(0).integers(3, 30_000, 50):
        case = shrink(FIRST.changed({0: 5000, 1: 32768}), lambda case, least=least: case.sizes[1] >= least, bisecting)
        assert case.sizes[0] <= 2
        assert least <= case.sizes[1] <= 1.25 * least + 1


def test_halving_can_keep_any_remainder():
    def steps(size, too_small):
        return halving(size, too_small, [13])

    assert shrink(FIRST.resized(0, 13 * 10**7), lambda case: case.sizes[0] % 13 == 0, steps).sizes[0] < 1000
