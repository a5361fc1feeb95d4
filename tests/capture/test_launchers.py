"""Whose fault it is when a launcher stops in the recorder."""

import textwrap

import pytest
from support import edited, grade_all

SOURCE = """\
# triton-mutate: op=softmax_row task=debug
import torch, triton, triton.language as tl

@triton.jit
def kernel(X, O, N, BLOCK: tl.constexpr):
    offsets, mask = tl.program_id(0).to(tl.int64) * N + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < N
    x = tl.load(X + offsets, mask, -float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(O + offsets, e / tl.sum(e, 0), mask)

def run(x, out=None):
    out = torch.empty_like(x) if out is None else out
    kernel[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out

{}

def launch_softmax(x):
    x = x.contiguous()
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
{}
    return run(x)
"""
JOIN = "\nmain.wait_stream(side)\nreturn out"


def launcher(body, before=""):
    return SOURCE.format(before, textwrap.indent(body, "    "))


CASES = {
    "waits_for_nothing": ("race", launcher("with side: out = run(x)" + JOIN)),
    "never_waited_for": ("race", launcher("side.wait_stream(main)\nwith side: return run(x)")),
    "cleared_after_the_wait": (
        "race",
        launcher("side.wait_stream(main)\nout = torch.zeros_like(x)\nwith side: run(x, out)" + JOIN),
    ),
    "event_recorded_too_soon": (
        "race",
        launcher(
            "side.wait_stream(main)\ndone = side.record_event()\nwith side: out = run(x)\ndone.wait()\nreturn out"
        ),
    ),
    "copied_before_the_wait": (
        "race",
        launcher("side.wait_stream(main)\nwith side: y = run(x)\nout = y.clone()" + JOIN),
    ),
    "no_allocator": ("runtime_error", edited("matmul_tma/made_on_the_device", "triton.set_allocator", "")),
    "misspelt_property": ("runtime_error", launcher("torch.cuda.get_device_properties(0).multiprocessor_count")),
    "misspelt_function": ("runtime_error", launcher("torch.cuda.synchronise()")),
    "misspelt_metadata": ("runtime_error", launcher("kernel.warmup(x, x, 8, 8, grid=(1,)).registers")),
    "bad_view": ("runtime_error", launcher("x.view(-1, 1000003)")),
    "bad_index": ("runtime_error", launcher("x[:, [x.shape[1]]]")),
    "mixes_devices": ("runtime_error", launcher("torch.ones(3) * torch.ones(3, device='cuda')")),
    "second_gpu": ("runtime_error", launcher("x.to('cuda:1')")),
    "blames_cuda": ("runtime_error", launcher("raise RuntimeError('No CUDA GPUs are available')")),
    "returns_unwritten_host_memory": (
        "uninitialized",
        launcher("run(x)\nreturn torch.empty(x.shape, dtype=x.dtype).cuda()"),
    ),
    "chooses_by_data": ("not_triton", launcher("torch.where(x.bool(), x, 0.0)")),
    "indexes_with_data": ("not_triton", launcher("x[x.long()]")),
    "computes_with_a_kernels_output": ("not_triton", launcher("return run(x, torch.zeros_like(x)) * 1")),
    "unknown_function": (None, launcher("try: torch.cuda.utilization()\nexcept Exception: return x.softmax(1)")),
    "unknown_internal": (None, launcher("torch._C._cuda_getDeviceCount_()")),
    "driver_internals": (None, launcher("triton.runtime.driver.active.utils.load_binary")),
    "denied_by_the_sandbox": (None, launcher("import os\nos.fork()")),
    "needs_a_skipped_constant": (None, launcher("TABLE", "TABLE = torch.linspace(0, 1, 2**24, device='cuda')")),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return grade_all(tmp_path_factory.mktemp("launchers"), {name: source for name, (_, source) in CASES.items()}, "-j1")


@pytest.mark.parametrize("name", CASES)
def test_real_errors_fail_and_gaps_are_unverified(verdicts, name):
    reason = CASES[name][0]
    assert (verdicts[name]["verdict"], verdicts[name]["reason"]) == ("fail" if reason else "unverified", reason)
