"""The syntax layer by itself: edits that keep every other byte, names, the flow of values, and roles."""

import ast
import random

import libcst as cst
import pytest

from triton_mutate.mutator.syntax.roles import launch_settings, number, roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit, apply_edits, split_lines
from triton_mutate.mutator.syntax.tuning import tuners

# The names mislead on purpose: a role must come from what the code does.
MODULE = """
import triton as tr
import triton.language as L
from triton.language import load as read
from mylib.ops import exp

CONFIGS = [tr.Config({"size": 64}), tr.Config({"size": 128}, num_warps=8)]

@tr.autotune(configs=CONFIGS, key=["stride"])
@tr.jit
def scale(n, out, stride, ptr, gain, size: L.constexpr):
    i = L.program_id(0) * size + L.arange(0, size)
    inside = i < stride
    total = 0.0
    for step in range(3):
        total = total + read(n + i * ptr, inside, 0.0).to(L.float32) * gain
    L.store(out + i, exp(total), mask=inside)

def fill(p, side: L.constexpr):
    L.store(p + L.arange(0, side), 0, mask=None)

fill_kernel = tr.jit(fill)

def launch(x, y):
    def grid(meta):
        return (tr.cdiv(x.numel(), meta["size"]), 1)

    scale[grid](x, y, x.numel(), x.stride(0), gain=2.0)
    width = 32
    fill_kernel[(1,)](y, side=width)
    table["key"](x)
"""


@pytest.fixture(scope="module")
def source():
    return Source(MODULE)


def function(body):
    parsed = Source(f"def f(a, b, c):\n{body}\n")
    return parsed, parsed.functions[0]


def test_kernels_and_launches_are_found_under_any_spelling(source):
    assert ([kernel.name for kernel in source.kernels], source.tl) == (["scale", "fill"], "L")
    assert [call.name for call in source.kernels[0].calls()] == [
        *("tl.program_id", "tl.arange", "range", ".to", "tl.load", "tl.store", "tl.exp")
    ]
    first, second = source.launches
    assert (first.kernel.name, second.kernel.name) == ("scale", "fill")
    assert list(map(source.of, first.grid_sizes)) == ['tr.cdiv(x.numel(), meta["size"])', "1"]
    passed = {name: source.of(argument.value) for name, argument in first.arguments.items()}
    assert passed == {"n": "x", "out": "y", "stride": "x.numel()", "ptr": "x.stride(0)", "gain": "2.0"}
    assert [(name, source.of(value)) for _, name, value in launch_settings(source)] == [("side", "32")]


def test_roles_follow_use_and_not_names(source):
    kernel, role = source.kernels[0], roles(source.kernels[0])
    assert (role.pointers, role.sizes, role.strides, role.tiles) == (["n", "out"], ["stride"], ["ptr"], ["size"])
    load, store = role.accesses
    assert [source.of(part.value) for part in (load.mask, load.other, store.mask)] == ["inside", "0.0", "inside"]
    assert roles(source.kernels[1]).accesses[0].mask is None
    assert [cast.to for cast in role.casts] == ["tl.float32"]
    assert len(role.updates("total")) == 1
    data = [source.of(node) for node in kernel.find(cst.BinaryOperation) if role.is_data(node)]
    assert [text.split()[0] for text in data] == ["total", "read(n"]
    assert kernel.parameters_in(store.value) == {"gain"}  # a load's address is no part of its value


def test_configs_are_followed_into_the_modules_list(source):
    (tuner,) = tuners(source)
    assert {name: list(map(number, values)) for name, values in tuner.settings.items()} == {"size": [64, 128]}


@pytest.mark.parametrize(
    ("body", "parameters"),
    [
        (" x = a\n x = b\n return x", "b"),
        (" x = a\n x += b\n return x", "ab"),
        (" x = a\n if 1:\n  x = b\n return x", "ab"),
        (" x, y = a, b\n return y", "b"),
        (" x = a\n y = x\n x = b\n return y", "a"),
        (" x = a\n for i in c:\n  y = x\n  x = b\n return y", "ab"),
        (" return a.to(b.dtype)", "a"),
    ],
)
def test_which_parameters_reach_a_value(body, parameters):
    _, found = function(body)
    assert found.parameters_in(found.find(cst.Return)[0].value) == set(parameters)


def test_keeping_an_operand_keeps_the_meaning_of_all_around_it():
    """The oracle makes the same change in Python's own tree."""
    rng = random.Random(0)

    def expression(depth):
        if not depth:
            return rng.choice(["a", "b", "-c", "f(a)", "a[0]"])
        text = f"{expression(rng.randrange(depth))} {rng.choice('+ - * // & | ** <<'.split())} {expression(depth - 1)}"
        return rng.choice([text, text, f"({text})", f"({text}).to(a)"])

    def in_order(node):
        found = [node] if isinstance(node, ast.BinOp) else []
        return found + [inner for child in ast.iter_child_nodes(node) for inner in in_order(child)]

    for _ in range(60):
        parsed, found = function(f" return {expression(3)}")
        for index, operation in enumerate(found.find(cst.BinaryOperation)):
            for side in ("left", "right"):
                tree = ast.parse(parsed.code)
                target = in_order(tree)[index]
                kept = getattr(target, side)
                target.__class__, target.__dict__ = type(kept), vars(kept)
                edited = apply_edits(parsed.code, [found.keep_only(operation, getattr(operation, side))])
                assert ast.dump(ast.parse(edited)) == ast.dump(tree), (parsed.code, edited)


@pytest.mark.parametrize(
    ("call", "removed", "left"),
    [
        ("g(a, b, c=1)", [1], "g(a, c=1)"),
        ("g(a, b, c=1)", [1, 2], "g(a)"),
        ("g(a)", [0], "g()"),
        ("g(\n  é,  # first\n  b,\n )", [0], "g(\n  b,\n )"),
    ],
)
def test_removing_arguments(call, removed, left):
    parsed, found = function(f" {call}")
    (node,) = found.find(cst.Call)
    edits = parsed.remove_arguments(node, [node.args[index] for index in removed])
    assert apply_edits(parsed.code, edits) == parsed.code.replace(call, left)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("body", "left"),
    [
        (" a\n\n # why\n g()  # what\n b", " a\n\n b"),
        (" if a:\n  g()\n b", " if a:\n  pass\n b"),
        (" g(); b", " pass; b"),
    ],
)
def test_removing_a_statement_leaves_valid_code_and_no_comment_on_it(body, left, newline):
    before, after = (f"def f(a, b):\n{text}\n".replace("\n", newline) for text in (body, left))
    (found,) = Source(before).functions
    statement = found.parents[found.find(cst.Call)[0]]
    assert apply_edits(before, [found.remove_statement(statement)]) == after


def test_edits_apply_in_any_order_but_may_not_overlap():
    assert apply_edits("abcd", [Edit(3, 4, ""), Edit(0, 1, "xy"), Edit(1, 1, "+")]) == "xy+bc"
    with pytest.raises(ValueError, match="overlap"):
        apply_edits("abcd", [Edit(0, 2, ""), Edit(1, 3, "")])


def test_lines_are_split_as_python_counts_them():
    assert split_lines("a\r\nb\x0c\u2028c\rd") == ["a\r\n", "b\x0c\u2028c\r", "d"]


@pytest.mark.parametrize(
    ("text", "value"), [("0x10", 16), ("-1e-3", -0.001), ('-float("INF")', -float("inf")), ("a", None)]
)
def test_literals(text, value):
    assert number(cst.parse_expression(text)) == value
