"""Other names for things, from the words that Triton's users write. A name that is not known here stays."""

import ast
import random
import re
from collections.abc import Collection, Mapping

from triton_mutate.mutator.variants.printing import remarks
from triton_mutate.mutator.variants.program import Program, find, parameters, stores_to

# A name, and others for it. `/N` keeps to tensors of N dimensions.
_ARGUMENTS = """
    x src data values h z inp hidden
    y other rhs second
    a lhs left inputs
    b rhs right w
    weight/1 gamma w gain
    weight/2 w
    weight/4 w filters
    bias/1 beta b0
    eps epsilon
    q/3 query queries
    q/4 query queries
    k/4 key keys
    v/4 value vals
    lengths seq_lens context_lens
    indices ids token_ids
    targets labels classes
    logits scores activations
    grad grad_out upstream
    dy grad_out dout
    image img pixels
    p/0 prob rate
    seed rng_seed philox_seed
    table block_table page_table
    n_bins num_bins
"""
_VARIABLES = """
    out output dst o
    pid program block_id prog_id
    offsets offs idx index positions
    mask in_bounds valid in_range active
    n_elements n numel size length N
    n_cols num_cols N width row_len
    n_rows num_rows M height
    row row_idx row_id r
    cols col_offsets offs col_idx columns
    start begin base off
    acc accumulator accum
    offs_m rm rows m_idx
    offs_n rn cols n_idx
    offs_k rk ks k_idx
    offs_d dims rd
    num_pid_m grid_m tiles_m
    num_pid_n grid_n tiles_n
    n_heads num_heads H
    n_kv_heads num_kv_heads
    seq_len seqlen T
    batch_size B n_batch
    numerator exps weights
    denominator normaliser exp_sum
    meta META args
    block_size block tile
    BLOCK_SIZE BLOCK TILE BLOCK_N XBLOCK CHUNK
"""
_ONLINE_SOFTMAX = """
    total denom l_i norm
    top m_i running_max peak
    new_top m_new next_max
    shrink correction rescale
"""
_TILE_STYLES = ("BLOCK_{}", "BLOCK_SIZE_{}", "TILE_{}", "B{}")
_LAUNCHERS = ("fused_{}", "triton_{}", "run_{}", "{}_op", "apply_{}", "custom_{}", "fast_{}", "{}_triton")
_KERNELS = ("{}_kernel", "_{}_kernel", "{}_impl", "_{}", "kernel")


def _table(rows: str) -> dict[str, list[str]]:
    return {name: others for name, *others in map(str.split, rows.strip().splitlines())}


def _free(wishes: list[str], taken: Collection[str], rng: random.Random) -> str | None:
    free = [name for name in wishes if name not in taken]
    return rng.choice(free) if free else None


def argument_name(name: str, rank: int, taken: Collection[str], rng: random.Random) -> str:
    table = _table(_ARGUMENTS)
    return (rng.random() < 0.7 and _free(table.get(f"{name}/{rank}", table.get(name, [])), taken, rng)) or name


def launcher_name(name: str, taken: Collection[str], rng: random.Random) -> str:
    """Never the bare stem, which the contract uses for the op itself."""
    stem = name.removeprefix("launch_")
    return _free([style.format(stem) for style in _LAUNCHERS], taken, rng) or f"{name}_variant"


def rename(program: Program, required: Mapping[str, str], rng: random.Random) -> None:
    """One name has one new name in the whole file, so scopes need no care. `required` are the contract's."""
    names, taken = dict(required), program.names | set(required.values())
    defined = dict.fromkeys(name for one in program.functions for name in (*parameters(one), *stores_to(one)))
    defined |= {one.arg: None for one in find(program.tree, ast.arg)}
    defined = {name: None for name in defined if name not in (*required, *parameters(program.launcher))}

    def offer(name: str, new: str | None) -> None:
        if new and new not in taken and name not in names:
            names[name] = new
            taken.add(new)

    synonyms, tiles = _table(_VARIABLES), rng.choice(_TILE_STYLES)
    synonyms |= _table(_ONLINE_SOFTMAX) if "new_top" in defined else {}
    for name in defined:
        if found := re.fullmatch(r"BLOCK_([A-Z])", name):
            offer(name, tiles.format(found[1]))
    for name in (name for name in defined if name in synonyms and rng.random() < 0.65):
        offer(name, _free(synonyms[name], taken, rng))
    tensors = {*required, "out"} & names.keys()
    for name in defined:
        stem, _, rest = name.partition("_")
        if stem in tensors and rest in ("ptr", "ptrs", "desc", "offs", "offsets", "mask", "start", "addrs", "index"):
            offer(name, f"{names[stem]}_{rest}")
        elif stem == "stride" and rest in tensors:
            offer(name, f"stride_{names[rest]}")
        elif stem == "stride" and len(rest) == 2 and names.get(rest[0], rest[0]) != rest[0]:
            new = names[rest[0]]
            offer(name, f"stride_{new}{rest[1]}" if len(new) == 1 else f"{new}_stride_{rest[1]}")
    for kernel in program.kernels:
        stem = kernel.name.strip("_").removesuffix("_kernel")
        offer(kernel.name, rng.choice(_KERNELS).format(stem))
    for function in program.functions:
        if (found := re.fullmatch(r"(_compute_|_get_|make_)(\w+)", function.name)) and found[2] in names:
            offer(function.name, found[1] + names[found[2]])
    _apply(program, names)


def _apply(program: Program, names: Mapping[str, str]) -> None:
    own = {function.name for function in program.functions}
    tuning = [part for function in program.functions for part in function.decorator_list]
    tuning += [node.slice for node in find(program.tree, ast.Subscript)] + find(program.tree, ast.Dict)
    for constant in {node for part in tuning for node in find(part, ast.Constant)}:
        if isinstance(constant.value, str):
            constant.value = names.get(constant.value, constant.value)
    for call in find(program.tree, ast.Call):
        for keyword in call.keywords if ast.unparse(call.func).partition("[")[0] in own else ():
            keyword.arg = keyword.arg and names.get(keyword.arg, keyword.arg)

    def reworded(comment: str) -> str:
        return re.sub(r"\b[A-Z][A-Z_]+\b", lambda found: names.get(found[0], found[0]), comment)

    for node in ast.walk(program.tree):
        match node:
            case ast.Name():
                node.id = names.get(node.id, node.id)
            case ast.arg():
                node.arg = names.get(node.arg, node.arg)
            case ast.FunctionDef():
                node.name = names.get(node.name, node.name)
        if isinstance(node, ast.stmt):
            said = remarks(node)
            said.above, said.beside = [*map(reworded, said.above)], reworded(said.beside)
