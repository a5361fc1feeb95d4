"""Passes that write a seed another way, with the same results. Each does nothing where it finds no site."""

import ast
import copy
import random
from collections.abc import Callable

from triton_mutate.mutator.variants.printing import remarks, text
from triton_mutate.mutator.variants.program import (
    Program,
    accesses,
    blocks,
    calls,
    constants,
    definition,
    expression,
    find,
    insert_before,
    names_in,
    parameters,
    place_of,
    rewrite,
    root_of,
    statement,
    stores_to,
    swap,
)

Pass = Callable[[Program, ast.FunctionDef, random.Random], None]
PASSES: list[tuple[Pass, float]] = []  # in order, each with how often it is taken
_LONGEST_INLINED = 44  # characters
_TILES = range(256, 2049)


def _taken(share: float) -> Callable[[Pass], Pass]:
    def register(function: Pass) -> Pass:
        PASSES.append((function, share))
        return function

    return register


def restructure(program: Program, rng: random.Random) -> None:
    for kernel in program.kernels:
        for change, share in PASSES:
            if rng.random() < share:
                change(program, kernel, rng)


def _touches_memory(node: ast.AST) -> bool:
    """A call of one of the file's own functions may."""
    called = (text(call.func) for call in find(node, ast.Call))
    words = ("load", "store", "atomic", "barrier")
    return any(any(word in name for word in words) or "." not in name.replace("float", ".") for name in called)


def _is_tile(kernel: ast.FunctionDef, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
    lines = {name: definition(kernel, name) for name in set(names_in(node)) - seen}
    inner = (_is_tile(kernel, line.value, seen | {name}) for name, line in lines.items() if line)
    return bool(calls(node, "tl.arange", "tl.zeros", "tl.full")) or any(inner)


@_taken(0.5)
def _other_loop_form(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """Over the starts of blocks, or over their numbers."""
    for loop in (loop for loop in find(kernel, ast.For) if loop.iter in calls(loop, "range")):
        index = text(loop.target)
        match loop.iter:
            case ast.Call(args=[ast.Constant(0), end, step]):
                number = program.new_name(*rng.sample(["block", "i", "step", "chunk"], 4))
                loop.target = ast.Name(number, ast.Store())
                loop.iter = expression(f"range(tl.cdiv({text(end)}, {text(step)}))")
                loop.body.insert(0, statement(f"{index} = {number} * ({text(step)})"))
            case ast.Call(args=[ast.Call(function, [end, step])]) if text(function) == "tl.cdiv":
                scaled = [node for node in find(loop, ast.BinOp) if text(node) == f"{index} * {text(step)}"]
                if len(scaled) == names_in(loop).count(index) - 1:
                    start = program.new_name(f"{index}_start")
                    for node in scaled:
                        swap(loop, node, expression(start))
                    loop.target = ast.Name(start, ast.Store())
                    loop.iter = expression(f"range(0, {text(end)}, {text(step)})")


@_taken(0.25)
def _tritons_own_range(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    for call in calls(kernel, "range"):
        call.func = expression("tl.range")


@_taken(0.45)
def _true_hints(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """So that a hint does not mark a bug. A block that starts at a multiple of its length may say so."""
    lines = [line for line in find(kernel, ast.Assign) if calls(line, "tl.arange")]
    steps = {text(loop.target): text(loop.iter) for loop in find(kernel, ast.For)}
    for line in rng.sample(lines, min(len(lines), rng.randint(1, 2))):
        value = line.value
        start, lanes = (value.left, value.right) if isinstance(value, ast.BinOp) else (None, value)
        if lanes not in calls(value, "tl.arange") or not isinstance(lanes, ast.Call) or len(lanes.args) != 2:
            continue
        if text(lanes.args[0]) != "0" or (isinstance(value, ast.BinOp) and not isinstance(value.op, ast.Add)):
            continue
        tile = text(lanes.args[1])
        if start:
            product = named.value if (named := definition(kernel, text(start))) else start
            is_scaled = isinstance(product, ast.BinOp) and text(product).endswith(f" * {tile}")
            is_scaled = is_scaled and isinstance(getattr(product, "op", None), ast.Mult)
            counts = steps.get(text(start), "")
            if not is_scaled and not ("range(0, " in counts and counts.endswith(f", {tile})")):
                continue
        if start and rng.random() < 0.6:
            line.value = expression(f"tl.multiple_of({text(start)}, {tile}) + {text(lanes)}")
        else:
            line.value = expression(f"tl.max_contiguous(tl.multiple_of({text(value)}, {tile}), {tile})")


@_taken(0.4)
def _inline_variable(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """A short mask, pointer or index, whose operands never change."""
    assigned = stores_to(kernel) + parameters(kernel)
    sites = [
        (block, line, name)
        for block in blocks(kernel)
        for line in block[:-1]
        if isinstance(line, ast.Assign) and isinstance(line.targets[0], ast.Name)
        if assigned.count(name := line.targets[0].id) == 1 and not _touches_memory(line)
        if all(assigned.count(operand) <= 1 for operand in names_in(line.value))
        if len(text(line.value)) * (names_in(kernel).count(name) - 1) <= _LONGEST_INLINED
        if names_in(kernel).count(name) == 2 or not find(line, ast.Call)
    ]
    for block, line, name in rng.sample(sites, min(len(sites), 1)):
        at = block.index(line)
        del block[at]
        remarks(block[at]).above[:0] = remarks(line).above
        for use in (use for use in find(kernel, ast.Name) if use.id == name):
            swap(kernel, use, copy.deepcopy(line.value))


@_taken(0.35)
def _advance_pointers(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """`x_ptr += row * stride`, before the one line that uses `x_ptr`."""
    roots = {root_of(kernel, access.pointer) for access in accesses(kernel)}
    for line in [line for line in kernel.body if isinstance(line, ast.Assign | ast.Expr)]:
        for outer in find(line, ast.BinOp):
            match outer:
                case ast.BinOp(ast.BinOp(ast.Name(name) as pointer, ast.Add(), offset), ast.Add()):
                    if name in roots and names_in(kernel).count(name) == 1 and not _is_tile(kernel, offset):
                        outer.left = pointer
                        insert_before(kernel, line, statement(f"{name} += {text(offset)}"))


@_taken(0.4)
def _name_pointers(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """Either the pointers of an access, or their offsets."""
    by_offsets = rng.random() < 0.4
    for access in list(accesses(kernel)):
        pointer, root = access.pointer, root_of(kernel, access.pointer)
        if not (root and access.is_plain and isinstance(pointer, ast.BinOp) and _is_tile(kernel, pointer)):
            continue
        if len(find(pointer, ast.BinOp)) < 2 or _touches_memory(pointer):
            continue
        stem, offsets = root.removesuffix("_ptr"), text(pointer).removeprefix(f"{root} + ")
        if by_offsets and offsets != text(pointer) and "row" not in offsets and "token" not in offsets:
            name = program.new_name(f"{stem}_offs", f"{stem}_index")
            _name(kernel, pointer, name, offsets, f"{root} + {name}")
        else:
            name = program.new_name(f"{stem}_ptrs", f"{stem}_addrs")
            _name(kernel, pointer, name, text(pointer), name)


@_taken(0.5)
def _name_masks(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    for access in list(accesses(kernel)):
        if isinstance(mask := access.mask, ast.Compare | ast.BinOp) and rng.random() < 0.8:
            stem = (root_of(kernel, access.pointer) or access.verb).removesuffix("_ptr")
            block, at = place_of(kernel, mask)
            same = [node for line in block[at:] for node in find(line, type(mask)) if text(node) == text(mask)]
            name = program.new_name(*["tile_mask"] * (len(same) > 1), f"{stem}_mask", f"{stem}_valid")
            _name(kernel, mask, name, text(mask), name)
            if all(stores_to(kernel).count(operand) <= 1 for operand in names_in(mask)):
                for node in same[1:]:
                    swap(kernel, node, expression(name))


def _name(kernel: ast.FunctionDef, node: ast.expr, name: str, value: str, use: str) -> None:
    block, at = place_of(kernel, node)
    if not isinstance(block[at], ast.While):  # whose test is worked out anew each time
        insert_before(kernel, node, statement(f"{name} = {value}"))
        swap(kernel, node, expression(use))


@_taken(0.35)
def _extract_helper(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    roots = {root_of(kernel, access.pointer) for access in accesses(kernel)}
    lines = [
        line
        for line in find(kernel, ast.Assign)
        if isinstance(line.targets[0], ast.Name)
        and not _touches_memory(line)
        and root_of(kernel, line.value) not in roots
        if len(find(line, ast.BinOp)) + len(find(line, ast.Call)) >= 3 and not calls(line, "tl.dot", "tl.full")
    ]
    for line in rng.sample(lines, min(len(lines), 1)):
        known = {*parameters(kernel), *stores_to(kernel)}
        used = sorted(
            dict.fromkeys(name for name in names_in(line.value) if name in known), key=constants(kernel).count
        )
        name = program.new_name(rng.choice(["_compute_{}", "_get_{}", "make_{}"]).format(text(line.targets[0])))
        declared = ", ".join(one + ": tl.constexpr" * (one in constants(kernel)) for one in used)
        helper = statement(f"@triton.jit\ndef {name}({declared}):\n    return {text(line.value)}")
        program.tree.body.insert(program.tree.body.index(kernel), helper)
        line.value = expression(f"{name}({', '.join(used)})")


@_taken(0.3)
def _spell_out_updates(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    def spelled(node: ast.AST) -> ast.AST | None:
        if not isinstance(node, ast.AugAssign) or root_of(kernel, node.target) in parameters(kernel):
            return None
        new = statement(f"{text(node.target)} = {text(ast.BinOp(node.target, node.op, node.value))}")
        vars(new)["remarks"] = remarks(node)
        return new

    rewrite(kernel, spelled)


@_taken(0.6)
def _swap_independent_lines(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    for block in blocks(kernel):
        for at in range(len(block) - 1):
            first, second = block[at : at + 2]
            if not (isinstance(first, ast.Assign) and isinstance(second, ast.Assign)) or remarks(second).above:
                continue
            depends = any(set(names_in(a.targets[0])) & set(names_in(b)) for a, b in ((first, second), (second, first)))
            only_loads = "atomic" not in text(first) + text(second)
            is_about_first = at and any(remarks(first).above)
            if not depends and only_loads and not is_about_first and rng.random() < 0.4:
                remarks(second).above, remarks(first).above = remarks(first).above, []
                block[at : at + 2] = second, first


@_taken(0.5)
def _axes_by_position(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    reductions = calls(program.tree, "tl.sum", "tl.max", "tl.min", "tl.cumsum") * rng.randrange(2)
    for call in calls(program.tree, "tl.program_id", "tl.num_programs") + reductions:
        if [keyword.arg for keyword in call.keywords] == ["axis"] and len(call.args) == (call in reductions):
            call.args.append(call.keywords.pop().value)


@_taken(0.7)
def _reorder_parameters(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """Groups stay together, as in code that people write: tensors, sizes, strides, and last the constants."""
    own = kernel.args.args
    roots = {root_of(kernel, access.pointer) for access in accesses(kernel)}
    tensors = [one for one in own if one.arg in roots]
    fixed = [one for one in own if one.arg in constants(kernel)]
    strides = [one for one in own if "stride" in one.arg and one not in fixed]
    others = [one for one in own if one not in (*tensors, *fixed, *strides)]
    written = {root_of(kernel, access.pointer) for access in accesses(kernel) if access.verb != "load"}
    outputs_first = rng.random() < 0.4
    tensors = sorted(rng.sample(tensors, len(tensors)), key=lambda one: (one.arg in written) != outputs_first)
    middle = [one for group in rng.sample([strides, others], 2) for one in group]
    if not kernel.args.defaults:
        program.set_parameters(kernel, tensors + middle + fixed)


@_taken(0.2)
def _other_tile(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    for launch in (launch for launch in program.launches if launch.kernel is kernel):
        for name, value in launch.arguments.items():
            if name in constants(kernel) and isinstance(value, ast.Constant) and isinstance(value.value, int):
                sides = [side for side in (value.value // 2, value.value * 2) if side in _TILES]
                value.value = rng.choice(sides) if sides and value.value in _TILES else value.value


@_taken(0.5)
def _other_grid_form(program: Program, kernel: ast.FunctionDef, rng: random.Random) -> None:
    """A tuple gets a name, and a function of tiles that the launch itself gives becomes a tuple."""
    launches = [launch for launch in program.launches if launch.kernel is kernel]
    if len(launches) != 1 or not isinstance(site := launches[0].call.func, ast.Subscript):
        return
    given, line = launches[0].arguments, definition(program.launcher, text(site.slice))
    if isinstance(site.slice, ast.Tuple):
        name = program.new_name("grid", "launch_grid")
        _name(program.launcher, site.slice, name, text(site.slice), name)
    elif (
        line
        and isinstance(function := line.value, ast.Lambda)
        and stores_to(program.launcher).count(text(site.slice)) == 1
    ):
        reads = [node for node in find(function, ast.Subscript) if text(node.value) == function.args.args[0].arg]
        tiles = [text(node.slice).strip('"') for node in reads]
        if all(isinstance(given.get(tile), ast.Constant) for tile in tiles):
            names = {tile: program.new_name(tile.lower()) for tile in dict.fromkeys(tiles)}
            insert_before(program.launcher, line, *(statement(f"{names[t]} = {text(given[t])}") for t in names))
            for node, tile in zip(reads, tiles, strict=True):
                swap(function, node, expression(names[tile]))
            line.value = function.body
            launches[0].pass_arguments(given | {tile: expression(name) for tile, name in names.items()})
