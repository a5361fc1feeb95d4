"""The parts of the speed model, each against something that is known without it."""

import random

import msgspec
import numpy as np
import pytest

from triton_mutate.grader.card import Constants, shipped_card
from triton_mutate.grader.estimate.banks import passes
from triton_mutate.grader.estimate.calls import profile_cases
from triton_mutate.grader.estimate.counts import Counts, Loop, Traffic
from triton_mutate.grader.estimate.fit import Timed, Timings, fit
from triton_mutate.grader.estimate.model import time_of
from triton_mutate.grader.estimate.ratio import compare
from triton_mutate.grader.estimate.sass import read_sass, runs_of
from triton_mutate.grader.estimate.work import Profile, Steps, Work
from triton_mutate.grader.gpu.slack import slack_of
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.ir.memory_effects import Use
from triton_mutate.seeds import load_op


def sass(*lines):
    """An integer sets the source line of what follows."""
    return "\n".join(
        f'\t//## File "k.py", line {line}'
        if isinstance(line, int)
        else line
        if line[0] == "."
        else f" /*0000*/ {line} ;"
        for line in lines
    )


@pytest.mark.parametrize(
    ("stride", "load", "expected"),
    [
        (4, "LDS", 1),
        (0, "LDS", 1),
        (8, "LDS", 2),
        (128, "LDS", 32),
        (132, "LDS", 1),
        (16, "LDS.128", 4),
        (128, "LDS.128", 32),
    ],
)
def test_bank_conflicts(stride, load, expected):
    code = sass(
        1,
        "S2R R0, SR_TID.X",
        "LOP3.LUT R1, R0, 0x1f, RZ, 0xc0, !PT",
        f"IMAD R2, R1, {stride:#x}, UR4",
        f"{load} R4, [R2]",
        "EXIT",
    )
    assert passes(read_sass(code).instructions) == {3: expected}


@pytest.mark.parametrize("trips", [0, 1, 3, 4, 6, 33])
def test_an_unrolled_loop_makes_as_many_loads_as_trips(trips):
    load, place = "LDG.E R4, desc[UR4][R2.64]", ("k.py", 3)
    code = sass(1, "NOP", ".L_x_0:", 3, *[load] * 4, 2, "@P0 BRA `(.L_x_0)", 3, *[load] * 3, 4, "EXIT")
    loop = Loop(("k.py", 2), trips, 1, frozenset({("k.py", 2), place}), None)
    taken = {("k.py", line): 1 for line in range(1, 5)}
    counts = Counts("k", 1, 1, [Traffic(place, 0, Use.READ, 4, 128, False, False)], [loop], [], taken)
    assert sum(
        run.times for run in runs_of(read_sass(code), counts, 128) if run.instruction.name == "LDG"
    ) == pytest.approx(trips)


@pytest.mark.slow
def test_a_few_programs_and_trips_count_for_the_whole_launch():
    op, deadline = load_op("matmul_int8"), Deadline(120)
    case = op.spec.timing[0]
    (m, k), (_, n) = (tensor.shape for tensor in case.tensors.values())
    with Grader(Settings(Device.CPU)) as grader:
        grader._revive()
        with grader.record(op.source.encode(), op, deadline) as recording:
            (configs,) = profile_cases(recording, [case], deadline)
    for (profile,) in (steps.profiles for steps in configs):
        work = profile.work
        assert work.flops * work.programs == m * n * k  # an int8 product is half as much as an fp16 one
        assert (work.read_bytes, work.written_bytes) == (m * k + k * n, 4 * m * n)
        assert work.pipelined_waits and not work.spill_cycles


def random_shapes(rng):
    programs, nbytes = 2.0 ** rng.randint(4, 18), 2.0 ** rng.randint(8, 16)
    work = Work(
        programs=programs,
        instructions=2.0 ** rng.randint(6, 13),
        dram_waits=rng.randint(1, 20),
        fresh_bytes=nbytes,
        read_bytes=nbytes * programs,
    )
    return [[Steps(None, [Profile("launch", work, (None, None), {0: work.read_bytes})])]]


def test_a_fit_finds_the_card_that_made_the_timings_and_agrees_with_the_estimates():
    rng, start = random.Random(0), msgspec.structs.replace(shipped_card(), constants=Constants())
    changed = msgspec.structs.replace(start.constants, read_efficiency=0.6, dram_wait=1100, program_start=300)
    real = msgspec.structs.replace(start, constants=changed)

    def us(shapes):
        return (time_of(shapes[0][0].profiles[0].work, real).us,)

    seed = random_shapes(rng)
    timed = [Timed(str(number % 2), ours := random_shapes(rng), seed, us(ours), us(seed)) for number in range(80)]
    card = fit(timed[:60], start)
    errors = Timings(timed[60:]).errors(card)[0]
    assert np.median(abs(errors)) < 0.02 < np.median(abs(Timings(timed[60:]).errors(start)[0]))
    for one, error in zip(timed[60:], errors, strict=True):
        expected = one.us[0] / one.seed_us[0] * np.exp(error)
        assert compare([""], one.profiles, seed, card).ratio == pytest.approx(expected, abs=1e-3)


def test_a_gpu_allows_an_fp32_output_only_the_rounding_that_its_contract_does():
    linear, split = load_op("linear_attention"), load_op("matmul_split_k")
    (out, state), (product,) = slack_of(linear, linear.spec.timing[0]), slack_of(split, split.spec.timing[0])
    assert out == 0 and 2**-8 < state < 2**-5 and product < 1e-3
