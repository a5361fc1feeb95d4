"""Mutation-tests the grader: it must fail every mutant of every seed, except those listed here with their reasons."""

import pytest
import triton

from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.timings import find_timing
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.proof import LEAST_SLOWDOWN, Draft
from triton_mutate.mutator.faults import exercise_faults
from triton_mutate.mutator.mutants import find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.seeds import load_op, op_names

pytestmark = pytest.mark.campaign

# (op, fault, text of the changed line): why the mutant meets the contract too
EQUIVALENT = {
    ("attention_backward", "off_by_one_loop", "start_m + BLOCK_M) - 1"): "the end is a multiple of the step",
    ("dropout", "drop_upcast", "x = tl.load"): "dividing by an fp32 scalar widens x anyway",
    ("dropout", "multiply_by_mask", "* keep"): "the product is finite wherever a kept element would be",
    ("flash_attention", "drop_min_bound", "range(0, length,"): "the extra keys lie in the future, and are masked",
    (
        "flash_attention",
        "drop_min_bound",
        "range(0, start_m + BLOCK_M,",
    ): "only rows that become zero see the extra keys",
    ("flash_attention", "multiply_by_mask", "out = "): "padded rows are finite, since their loads are masked",
    ("flash_attention", "wrong_fill_value", "q = "): "it changes only rows that become zero",
    ("flash_attention", "wrong_fill_value", "k = "): "only rows that become zero see padded keys",
    ("grouped_gemm", "multiply_by_mask", "tiles * is_earlier"): "these are integers",
    ("grouped_gemm", "wrong_fill_value", "ends = "): "the tiles of padded experts come last, and their programs return",
    ("layer_norm", "multiply_by_mask", "* mask"): "padded lanes hold -mean, which is finite",
    (
        "layer_norm_backward",
        "wrong_fill_value",
        "weight = ",
    ): "padded weights are multiplied by dy, which is zero there",
    ("layer_norm_backward", "wrong_fill_value", " x = "): "padded x is multiplied by dy, which is zero there",
    ("layer_norm_backward", "wrong_fill_value", "dy = "): "padded dy meets a zero weight, or a masked store",
    ("linear_attention", "swap_sibling_tile", "offs_v = "): "the two are equal wherever there is a second program",
    ("matmul_2d", "drop_min_bound", "pid % group_size_m"): "it only reorders the tiles of a group",
    ("matmul_2d", "exceed_shared_memory", "num_stages=16"): "one config still fits, and the autotuner skips the others",
    ("paged_attention", "strip_boundary_mask", "k = "): "masked tokens read page 0, and their scores are replaced",
    ("paged_attention", "wrong_fill_value", "q = "): "it changes only rows that are not stored",
    ("paged_attention", "wrong_fill_value", "k = "): "the scores of padded keys are replaced",
    ("topk", "drop_upcast", "x = "): "elements are only compared",
}
if triton.__version__ >= "3.8":  # before that, `tl.histogram` counts a value past its last bin in its first
    EQUIVALENT["histogram", "flip_strictness", "x <= n_bins"] = "the extra bin is masked when the counts are added"


@pytest.fixture(scope="module")
def drafts():
    ops = map(load_op, op_names())
    return [Draft(op, (mutant,)) for op in ops for mutant in find_mutants(Source(op.source), exercise_faults())]


@pytest.fixture(scope="module")
def results(drafts):
    """Each mutant that is not about speed, with its result and whether its traces are the seed's."""
    graded = [draft for draft in drafts if draft.task is not Task.OPTIMIZE]
    with Pool(Settings(Device.CPU)) as pool:
        found = list(pool.grade_all([draft.candidate for draft in graded]))
        seeds = pool.grade_all([Candidate(op.source.encode(), op, Task.DEBUG) for op in map(load_op, op_names())])
        digests = {result.digest for result in seeds}
    return [(draft, result, result.digest in digests) for draft, result in zip(graded, found, strict=True)]


def test_every_survivor_is_listed(results):
    def key(draft):
        name, added = (draft.op.name, draft.mutants[0].fault.name), draft.mutants[0].diff.partition("\n+")[2]
        return next((known for known in EQUIVALENT if known[:2] == name and known[2] in added), (*name, added))

    counted = [
        (draft, result.verdict)
        for draft, result, unchanged in results
        if draft.task is Task.DEBUG and not unchanged and (result.verdict.reason != "compile_error")
    ]
    assert sorted(key(draft) for draft, verdict in counted if verdict.verdict != "fail") == sorted(EQUIVALENT)
    print(f"failed {len(counted) - len(EQUIVALENT)}, with {len(EQUIVALENT)} equivalent mutants set aside")


def test_every_fault_and_every_op_gives_exercises(drafts, results):
    proven = {
        result.digest: draft
        for draft, result, _ in reversed(results)
        if result.verdict.reason in draft.mutants[0].fault.predicts
    }
    slow = [
        draft for draft in drafts if (timing := find_timing(draft.op, draft.code)) and timing.ratio >= LEAST_SLOWDOWN
    ]
    assert len(proven) >= 800
    assert {draft.mutants[0].fault.name for draft in (*proven.values(), *slow)} == {
        fault.name for fault in exercise_faults()
    }
    assert {draft.op.name for draft in proven.values()} == set(op_names())
