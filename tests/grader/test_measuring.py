"""The grader's side of timing, against a stand-in for the GPU that gives each config a set time."""

import pytest
from support import edited

from triton_mutate import api
from triton_mutate.capture.target import DEFAULT_TARGET
from triton_mutate.grader.gpu.jobs import Faulted, Greeting, Timed
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.seeds import load_op

MATMUL = load_op("matmul_2d")
TUNED_TWICE = """
import triton
import triton.language as tl

tuned = lambda: triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512})], key=[])

@triton.jit
def clamp(x_ptr, out_ptr, n, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.maximum(tl.load(x_ptr + i * stride, i < n), 0.0), i < n)

kernels = tuned()(clamp), tuned()(clamp)

def launch_relu(x):
    for kernel in kernels:
        x, given = x.new_empty(len(x)), x
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](given, x, len(x), given.stride(0))
    return x
"""


class Clock:
    greeting = Greeting(DEFAULT_TARGET, "", ())

    def __init__(self):
        self.pairs, self.time, self.faults = [], lambda trace: 1.0, {}

    def run(self, job, seconds):
        replies = []
        for number, pair in enumerate(job.pairs):
            self.pairs.append(pair)
            launches = [launch for trace in (*pair.candidate, *pair.seed) for launch in trace.launches]
            assert {launch.kernel for launch in launches} <= job.binaries.keys()
            if number in self.faults:
                return [*replies, self.faults[number]]
            ours, theirs = ([*map(self.time, side)] for side in (pair.candidate, pair.seed))
            replies.append(Timed(min(ours), min(theirs), ours, theirs))
        return replies

    def close(self):
        pass


@pytest.fixture(scope="module")
def grader():
    with Grader(gpu=Clock()) as grader:
        yield grader


def grade(grader, source, op, time=lambda trace: 1.0, faults=None):
    grader.gpu.pairs, grader.gpu.time, grader.gpu.faults = [], time, faults or {}
    return grader.grade(api.candidate(source, op)).verdict


def test_the_seed_is_tuned_until_two_tunings_in_a_row_agree(grader):
    contenders = []
    for winner in ((2,), (1,), (1,), (1,)):
        verdict = grade(grader, MATMUL.source, "matmul_2d", lambda trace, best=winner: 2.0 - (trace.choices == best))
        assert (verdict.verdict, verdict.speed.ratio, len(verdict.speed.shapes)) == ("pass", 1, len(MATMUL.spec.timing))
        assert {len(pair.candidate) for pair in grader.gpu.pairs} == {3}
        contenders.append({tuple(trace.choices for trace in pair.seed) for pair in grader.gpu.pairs})
    assert contenders == [{((), (1,), (2,))}] * 3 + [{((1,),)}]


def test_the_best_configs_of_several_autotuners_are_timed_together(grader):
    verdict = grade(grader, TUNED_TWICE, "relu", lambda trace: 4.0 - sum(trace.choices))
    assert verdict.speed.ratio == pytest.approx(2 / 4)


def test_a_config_that_does_not_fit_is_neither_timed_nor_compiled_to_the_end(grader):
    source = edited("matmul_2d/tf32_split_k")
    assert grade(grader, source, "matmul_2d").verdict == "pass"
    assert {trace.configs[0].settings[0] for pair in grader.gpu.pairs for trace in pair.candidate} == {("TILE", "64")}
    with grader.record(source.encode(), MATMUL, Deadline(60)) as recording:
        built = recording.build(recording.traces(MATMUL.spec.timing[0])[0].launches[0], Depth.BINARY)
    assert (built.shared_memory > DEFAULT_TARGET.shared_memory, built.cubin) == (True, b"")


def test_a_fault_on_the_gpu_names_its_case_and_config(grader):
    verdict = grade(grader, MATMUL.source, "matmul_2d", faults={5: Faulted(api.Reason.WRONG_VALUES, "wrong", 1)})
    assert (verdict.reason, verdict.case) == ("wrong_values", str(MATMUL.spec.timing[5]))
    assert verdict.config.startswith("BLOCK_M=64,")


def test_a_gpu_that_fails_is_no_candidates_fault(grader):
    assert grade(grader, edited("relu"), "relu", faults={0: Faulted(None, "it died")}).verdict == "error"
