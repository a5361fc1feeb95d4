"""Launches that a GPU would run, refuse or get wrong. test_live_runs.py runs these under `--simulate-triton`."""

import json
import os
import random
import re
import shlex
import threading
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_mutate.base.errors import UsageError
from triton_mutate.capture.saved_launch import load_launch
from triton_mutate.live.resources import shared_memory_bound
from triton_mutate.live.simulation import LaunchFault, simulate
from triton_mutate.simulator.kernel import load_executable

SHIFT = tl.constexpr(3)


def zeros(*shape, **options):
    return torch.zeros(*shape, device="cuda", **options)


def fault_of(kernel, grid, *arguments, **options):
    with pytest.raises(LaunchFault) as stop:
        kernel[grid](*arguments, **options)
    return str(stop.value)


def saved_by(message):
    return Path(shlex.split(re.search("mutate run (.*)", message)[1])[-1]).parent


def tuned(kernel, *blocks, pre_hook=None, **options):
    configs = [
        triton.Config({"BLOCK": block}, num_warps=warps, pre_hook=pre_hook) for block in blocks for warps in (2, 4)
    ]
    return triton.autotune(configs, key=[], **options)(kernel)


def over(size):
    return lambda meta: (triton.cdiv(size, meta["BLOCK"]),)


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), BLOCK)


@triton.jit
def accumulate(out, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + offsets, BLOCK, mask=offsets < size)


@triton.jit
def copy(source, out, start, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * size + tl.arange(0, BLOCK)
    mask = tl.arange(0, BLOCK) < size
    tl.store(out + offsets, tl.load(source + start + offsets, mask=mask), mask=mask)


@triton.jit
def product(a, b, out, steps, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for step in range(steps):
        total += tl.dot(tl.load(a + step * BLOCK * BLOCK + tile), tl.load(b + step * BLOCK * BLOCK + tile))
    tl.store(out + tile, total)


def test_the_interpreters_variable_turns_nothing_off(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")

    @triton.jit
    def total(x, out):
        tl.store(out, tl.load(x + tl.arange(0, 8)).sum(0))

    total[(1,)](torch.ones(8), out := torch.zeros(1))
    assert (out.item(), os.environ["TRITON_INTERPRET"]) == (8, "1")
    assert "reads offset 7 of `x`" in fault_of(total, (1,), torch.ones(7), out)


def test_other_configs_are_checked_for_each_pattern_of_ragged_tiles():
    kernel = tuned(fill, 32, 128)
    kernel[over(256)](out := zeros(256))
    assert (out.unique().tolist(), kernel.best_config.kwargs) == ([32], {"BLOCK": 32})
    for _ in range(2):  # a fault is found as often as it is met
        assert "may pick: BLOCK=128" in fault_of(kernel, over(160), zeros(160))


def test_other_configs_leave_no_trace_and_run_once():
    hooks = []
    kernel = tuned(accumulate, 16, 64, restore_value=["out"], pre_hook=lambda named: hooks.append(named["out"].add_(1)))
    kernel[over(100)](out := zeros(100), 100)
    assert out.unique().tolist() == [18]  # the hook ran for the tuner's trial and for the launch
    hooks.clear()
    kernel[over(101)](zeros(101), 101)
    assert len(hooks) == 1


def test_other_configs_see_memory_as_it_was_before_the_launch():
    @triton.jit
    def append(count, out, BLOCK: tl.constexpr):
        tl.store(out + tl.atomic_add(count, 1) + tl.arange(0, BLOCK) * 0, BLOCK)

    tuned(append, 1, 2, 4, restore_value=["count"])[(2,)](count := zeros(1, dtype=torch.int32), out := zeros(2))
    assert (count.item(), out.tolist()) == (2, [1, 1])


@pytest.mark.parametrize("how", ["equal values", "other values", "an index", "a mask", "a carried value"])
def test_other_configs_find_the_faults_that_depend_on_floats(how):
    @triton.jit
    def kernel(x, out, HOW: tl.constexpr, BLOCK: tl.constexpr):
        lanes = tl.arange(0, 4)
        values = tl.exp2(tl.load(x + lanes)) * (BLOCK // 8)  # zeros, under the config that is chosen
        if HOW == "equal values":
            tl.store(out + lanes // (BLOCK // 4), values)
        elif HOW == "other values":
            tl.store(out + lanes // (BLOCK // 4), values * lanes)
        elif HOW == "an index":
            tl.store(out + lanes + values.to(tl.int32), values)
        elif HOW == "a mask":
            tl.store(out + 4 + lanes, values, mask=values > 0)
        else:
            total = 0.0
            for _ in range(4):
                if total > 0:
                    tl.store(out - 1, total)
                total += tl.sum(values)

    if how == "equal values":
        tuned(kernel, 4, 8)[(1,)](zeros(4), zeros(4), how)
    else:
        assert "BLOCK=8" in fault_of(tuned(kernel, 4, 8), (1,), zeros(4), zeros(4), how)


def test_configs_that_read_their_warps_do_not_share_code():
    @triton.jit
    def by_warps(out, BLOCK: tl.constexpr):
        tl.store(out + tl.extra.cuda.num_warps(), BLOCK)

    assert "num_warps=4" in fault_of(tuned(by_warps, 1), (1,), zeros(3))


@pytest.mark.parametrize("blocks", [(256, 16), (16, 256)])
def test_the_autotuner_skips_a_config_that_does_not_fit(blocks):
    a = torch.ones(2, 16, 16, device="cuda")
    (kernel := tuned(product, *blocks))[(1,)](a, a, out := zeros(16, 16), 2)
    assert (kernel.best_config.kwargs, out.unique().tolist()) == ({"BLOCK": 16}, [32])


def test_a_config_that_does_not_fit_does_not_excuse_the_same_code_with_fewer_stages():
    configs = [triton.Config({"BLOCK": block}, num_stages=stages) for block, stages in [(16, 1), (128, 9), (128, 1)]]
    kernel, a = triton.autotune(configs, key=[])(product), zeros(2, 16, 16)
    assert "BLOCK=128, num_warps=4, num_stages=1" in fault_of(kernel, (1,), a, a, zeros(16, 16), 2)


def test_the_targets_limits():
    a = zeros(2, 128, 128)
    with pytest.raises(triton.OutOfResources, match=r"shared memory, Required: \d+, Hardware limit: 232448"):
        product[(1,)](a, a, zeros(128, 128), 2, 128, num_stages=5)
    with pytest.raises(triton.OutOfResources, match="threads, Required: 2048"):
        fill[(1,)](zeros(4), 4, num_warps=64)
    fill[(132 * 16,)](zeros(132 * 16), 1, launch_cooperative_grid=True)
    with pytest.raises(RuntimeError, match="too many blocks in cooperative launch"):
        fill[(132 * 16 + 1,)](zeros(132 * 16 + 1), 1, launch_cooperative_grid=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_compiler_never_takes_more_shared_memory_than_the_bound(seed):
    choose = random.Random(seed).choice
    a, stages = zeros(1, dtype=choose([torch.float16, torch.float32])), choose([1, 2, 4])
    kernel = product.warmup(a, a, a, 2, choose([16, 32, 64]), num_stages=stages, num_warps=choose([1, 4]), grid=(1,))
    assert 0 < kernel.metadata.shared <= shared_memory_bound(load_executable(kernel.asm["ttir"]).module, stages)


@pytest.mark.parametrize("seed", range(30))
def test_each_view_of_one_tensor_has_its_own_bounds(seed):
    draw = random.Random(seed).randint
    first, length, size, start = draw(0, 12), draw(2, 12), draw(2, 8), draw(-3, 6)
    pool = torch.arange(48.0, device="cuda")
    arguments = pool[first : first + length], pool[32 : 32 + size], start, size, 8
    if outside := [offset for offset in range(start, start + size) if not 0 <= offset < length]:
        offset = int(re.search(r"reads offset (-?\d+) of `source`,", fault_of(copy, (1,), *arguments))[1])
        assert offset in outside
    else:
        copy[(1,)](*arguments)
        assert arguments[1].tolist() == list(range(first + start, first + start + size))


def test_overlapping_views_still_race_and_have_their_own_bounds():
    pool = zeros(9)
    assert ": race: " in fault_of(copy, (2,), pool[1:], pool[:8], 0, 4, 4)
    assert "reads offset 4 of `source`" in fault_of(copy, (1,), pool[:4], pool, 1, 4, 4)


def test_a_kernel_may_step_from_one_view_to_another_by_their_addresses():
    @triton.jit
    def step(first, second):
        tl.store(first + (second.to(tl.int64) - first.to(tl.int64)) // 4, 1.0)

    step[(1,)](*(pool := zeros(4)).split(2))
    assert pool.tolist() == [0, 0, 1, 0]


@triton.jit
def gather(table, noise, values, out):
    lanes = tl.arange(0, 4)
    tl.store(out + lanes, tl.load(values + tl.load(table + lanes)) + tl.load(noise + lanes))


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64])
def test_unwritten_memory_is_named_only_if_it_is_the_cause(dtype):
    table, noise = torch.empty(4, dtype=dtype, device="cuda"), torch.empty(4, device="cuda")
    table[:3] = 1
    assert "unwritten memory of `table`" in fault_of(gather, (1,), table, noise, zeros(4), zeros(4))
    table[3] = 9
    assert "unwritten memory" not in fault_of(gather, (1,), table, noise, zeros(4), zeros(4))


@triton.jit
def lenient(x, out, size):
    lanes = tl.arange(0, 8)
    values = tl.load(  # Pragma: Accept race, OUT_OF_BOUNDS  (the last lanes are dropped)
        x + lanes
    )
    tl.store(out + lanes, values, mask=lanes < size)  # pragma: accept race


def test_a_comment_accepts_its_kinds_on_its_statement_and_nothing_else():
    lenient[(1,)](torch.ones(6, device="cuda"), out := zeros(6), 6)
    assert out.tolist() == [1] * 6
    assert "writes offset 6 of `out`" in fault_of(lenient, (1,), zeros(6), out, 7)


def test_a_broken_promise_can_be_accepted():
    @triton.jit
    def promise(out, start):
        offsets = tl.multiple_of(start + tl.arange(0, 4), 4)  # pragma: accept runtime_error
        tl.store(out + offsets, 1.0)

    promise[(1,)](out := zeros(6), 2)
    assert out.tolist() == [0, 0, 1, 1, 1, 1]


@triton.constexpr_function
def doubled(number):
    return 2 * number


@triton.jit
def shifted(x):
    return libdevice.abs(x) + SHIFT


renamed = shifted


@tl.constexpr
def first_axis():
    return 0


@triton.jit(do_not_specialize=["one"])
def everything(tiles, pair, counter, nothing, one, flag, scale, low: tl.constexpr, KIND: tl.constexpr, F: tl.constexpr):
    out, step = pair
    tile = tl.maximum(F(renamed(tiles.load([0, 0]))), low).to(KIND)
    if flag and nothing is None:
        tl.store(out + tl.arange(0, doubled(2)) * step, tl.sum(tile, first_axis()) * scale * one.to(tl.float32))
    tl.store(out + tl.atomic_add(counter, 1), 0.0)


def test_a_reproducer_holds_the_launch_as_it_began(tmp_path):
    tiles = TensorDescriptor.from_tensor(-torch.ones(8, 4, device="cuda"), [2, 4])
    counter = torch.tensor([40], dtype=torch.int32, device="cuda")
    arguments = tiles, (zeros(16)[2:], 2), counter, None, 1, True, 0.5, float("-inf"), tl.float16, shifted
    message = fault_of(everything, (1,), *arguments, num_warps=2)
    saved = load_launch(folder := saved_by(message))
    assert "launches" not in saved.source
    assert saved.call.options["num_warps"] == 2
    with pytest.raises(LaunchFault, match="writes offset 40 of `pair"):
        saved.replay()
    saved.memory[saved.call.arguments["counter"].buffer].view("int32")[0] = 1
    assert saved.replay()["pair"][0][:8].tolist() == [7, 0, 7, 0, 7, 0, 7, 0]
    with pytest.raises(OSError, match="not empty"):
        saved.save(folder)

    call = json.loads((folder / "launch.json").read_text())
    for change, said in [({"version": 99}, "version 99"), ({"grid": [1]}, "grid")]:
        (folder / "launch.json").write_text(json.dumps(call | change))
        with pytest.raises(UsageError, match=said):
            load_launch(folder)
    call["arguments"]["counter"]["offset"] = 5
    (folder / "launch.json").write_text(json.dumps(call))
    with pytest.raises(UsageError, match="does not lie in its buffer"):
        load_launch(folder)


def test_a_launch_that_is_too_large_has_no_reproducer():
    @triton.jit
    def before_the_start(x):
        tl.store(x - 1, 0)

    message = fault_of(before_the_start, (1,), zeros(2**26 + 4, dtype=torch.int8))
    assert "There is no reproducer: its tensors hold more than 64 MiB" in message


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_fault_in_a_thread_is_kept_for_the_test():
    thread = threading.Thread(target=fill[(1,)], args=(zeros(3), 4))
    thread.start()
    thread.join()
    assert "out_of_bounds" in str(simulate().from_threads.pop())


def test_an_offset_that_wraps_round_into_a_large_tensor():
    @triton.jit
    def read_row(x, out, row, stride):
        tl.store(out, tl.load(x + row * stride))

    untouched = torch.empty(0, dtype=torch.int8, device="cuda").set_(torch.UntypedStorage(2**32 + 2**17))
    out = zeros(1, dtype=torch.int8)
    read_row[(1,)](untouched, out, 2**14, 2**16)
    assert "overflowed 32 bits" in fault_of(read_row, (1,), untouched, out, 2**16 + 1, 2**16)
