"""Compares torch's ops in half precision on a GPU with the plain CPU and with the stand-in, on torch's own samples.

python benchmarks/half_precision.py [--jobs N] [--samples N] [OP...]        needs a GPU, and `pip install expecttest`

Most random ops stay in, since their samples restore the generator. Those always differ.
"""

import argparse
import itertools
import multiprocessing
import warnings
from collections import Counter, defaultdict

import torch
from torch.utils._pytree import tree_leaves, tree_map

OUTCOMES = ("identical", "close", "differs", "other dtype", "raises")  # "close" is by `assert_close`'s defaults


def run(op, sample, device):
    """The op's results, and the gradients of its inputs."""

    def move(value):
        if isinstance(value, torch.Tensor):
            return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
        return device if isinstance(value, str) and value == "cpu" else value

    def keeps_sizes(value):
        return isinstance(value, torch.Size)

    given = (sample.input, *sample.args), sample.kwargs
    args, kwargs = tree_map(move, given, is_leaf=keeps_sizes)
    if isinstance(sample.input, torch.Tensor) and op.name == "tensor_split":  # its indices stay on the host
        args = (args[0], *sample.args)
    outputs = [leaf for leaf in tree_leaves(op(*args, **kwargs)) if isinstance(leaf, torch.Tensor)]
    inputs = [leaf for leaf in tree_leaves((args, kwargs)) if getattr(leaf, "requires_grad", False)]
    roots = [output for output in outputs if output.requires_grad]
    weights = [torch.arange(root.numel()).sin().view(root.shape).to(device, root.dtype) for root in roots]
    gradients = torch.autograd.grad(roots, inputs, weights, allow_unused=True) if roots and inputs else ()
    return [
        [tensor.detach().cpu().to_dense() for tensor in group if tensor is not None] for group in (outputs, gradients)
    ]


def outcome(found, wanted):
    if [tensor.dtype for tensor in found] != [tensor.dtype for tensor in wanted]:
        return "other dtype"
    for name, tolerances in (("identical", {"rtol": 0, "atol": 0}), ("close", {})):
        try:
            torch.testing.assert_close(found, wanted, equal_nan=True, check_device=False, **tolerances)
        except AssertionError:
            continue
        return name
    return "differs"


def compare(cases, device):
    for op, sample, wanted in cases:
        try:
            found = run(op, sample, device)
        except BaseException:
            found = None
        for index, part in enumerate(("forward", "backward")):
            if wanted[index]:
                yield part, op.name, outcome(found[index], wanted[index]) if found else "raises"


def shard(number, options):
    from torch.testing._internal.common_methods_invocations import op_db

    from triton_mutate.live.simulation import simulate

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    ops = [op for op in op_db if "empty" not in op.name]
    ops = [op for op in ops if op.name in options.ops or not (options.ops or op.name.startswith("jiterator"))]
    cases = []
    for op, dtype in itertools.product(ops[number :: options.jobs], (torch.float16, torch.bfloat16)):
        if dtype not in op.supported_dtypes("cuda"):
            continue
        try:
            has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
            samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
            for sample in samples[:: -(-len(samples) // options.samples) or 1]:
                torch.manual_seed(42)  # as the samples of random ops do
                state = torch.cuda.get_rng_state()
                wanted = run(op, sample, "cuda")
                if torch.equal(state, torch.cuda.get_rng_state()):
                    cases.append((op, sample, wanted))
        except Exception as error:
            print(f"left out: {op.name} in {dtype}: {str(error).splitlines()[0][:60]}")
    rows = [("plain CPU", *row) for row in compare(cases, "cpu")]
    simulate()
    return rows + [("stand-in", *row) for row in compare(cases, "cuda")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--jobs", type=int, default=12)
    parser.add_argument("--samples", type=int, default=8, help="the most for each op and dtype")
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(options.jobs, maxtasksperchild=1) as pool:
        shards = pool.starmap(shard, [(number, options) for number in range(options.jobs)], 1)
    counts, misses = defaultdict(Counter), defaultdict(Counter)
    for runner, part, name, result in itertools.chain(*shards):
        counts[part, runner][result] += 1
        if runner == "stand-in" and result not in OUTCOMES[:2]:
            misses[part, result][name] += 1
    print(len({row[2] for row in itertools.chain(*shards)}), "ops")
    for (part, runner), count in sorted(counts.items(), reverse=True):
        shares = ", ".join(f"{name} {count[name] / count.total():.1%}" for name in OUTCOMES)
        print(f"{part}, {runner}, {count.total()} samples: {shares}")
    for (part, result), names in sorted(misses.items(), reverse=True):
        print(f"\n{part}, {result}:", ", ".join(f"{name} {count}" for name, count in names.most_common()))


if __name__ == "__main__":
    main()
