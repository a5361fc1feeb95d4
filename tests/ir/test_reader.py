"""The reader, on text as the compiler prints it."""

import numpy as np
import pytest

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.ir.concurrency import Concurrency
from triton_mutate.ir.memory_effects import ANYWHERE, Use, parameter_uses
from triton_mutate.ir.module import Successor, Type
from triton_mutate.ir.reader import MAX_NESTING, read_module


def text_of(body, parameters="%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32", after=""):
    start = f"module {{\ntt.func public @kernel({parameters}) attributes {{noinline = false}} {{"
    return "\n".join([start, body, "tt.return", "}", "}", after])


def ops_of(body, **options):
    return read_module(text_of(body, **options)).entry.blocks[0].ops[:-1]


def test_parameters():
    declared = (
        '%x: !tt.ptr<bf16> {tt.divisibility = 16 : i32} loc("x"(#loc)), %d: !tt.tensordesc<tensor<8x16xui8>>, %n: i64'
    )
    module = read_module(text_of("", declared))
    assert (module.name, module.entry.names) == ("kernel", ["x", "d", "n"])
    assert module.entry.parameters == [
        Type((), "bf16", pointer=True),
        Type((8, 16), "i8", descriptor=True, unsigned=True),
        Type((), "i64"),
    ]


def test_a_descriptor_is_the_same_in_either_spelling():
    old, new = (read_module(text_of("", f"%d: !tt.tensordesc<{block}>")) for block in ("tensor<1x32xf32>", "1x32xf32"))
    assert old.entry.parameters == new.entry.parameters


def test_results_operands_keywords_and_types():
    (op,) = ops_of(
        "%old = tt.atomic_rmw fadd, acq_rel, cta, %p, %v#1, %m "
        ": (tensor<4x!tt.ptr<f32>>, tensor<4xf32>, tensor<4xi1>) -> tensor<4xf32>"
    )
    assert (op.name, op.results, op.operands) == ("tt.atomic_rmw", ["%old"], ["%p", "%v#1", "%m"])
    assert op.keywords == ("fadd", "acq_rel", "cta")
    assert op.types == (Type((4,), "f32", pointer=True), Type((4,), "f32"), Type((4,), "i1"), Type((4,), "f32"))


def test_attributes_are_typed():
    (op,) = ops_of(
        "%a = tt.any %x {axis = -1 : i32, order = array<i32: 1, 0>, pure = true, "
        'symbol = "a = 1", tt.divisibility = dense<16> : tensor<1xi32>} : f32'
    )
    assert op.attributes == {"axis": -1, "order": (1, 0), "pure": True, "symbol": "a = 1", "tt.divisibility": (16,)}


@pytest.mark.parametrize(
    ("literal", "value", "dtype"),
    [
        ("-7 : i64", -7, "int64"),
        ("true", True, "bool"),
        ("dense<1.500000e+00> : tensor<4xbf16>", 1.5, "bfloat16"),
        ("dense<0xFF800000> : tensor<4xf32>", -np.inf, "float32"),
        ("0x7C00 : f16", np.inf, "float16"),
    ],
)
def test_constants(literal, value, dtype):
    found = ops_of(f"%c = arith.constant {literal}")[0].attributes["value"]
    assert (found.item(), found.dtype.name) == (value, dtype)


def test_a_string_is_never_taken_for_syntax():
    (op,) = ops_of(r'tt.print "%y = { loc(#loc) // \22 : i8\0A\\" {hex = false} : %n : i32')
    assert op.strings == ('%y = { loc(#loc) // " : i8\n\\',)
    assert (op.operands, op.regions, op.types) == (["%n"], [], (Type((), "i32"),))


def test_a_loop_binds_its_arguments_and_captures_the_rest():
    (loop,) = ops_of("""%r:2 = scf.for %i = %a to %b step %c iter_args(%s = %z, %t = %z) -> (i32, i32) : i32 {
        %u = arith.addi %s, %n : i32
        scf.yield %u, %i : i32, i32
    }""")
    assert (loop.results, loop.operands) == (["%r#0", "%r#1"], ["%a", "%b", "%c", "%z", "%z"])
    assert (loop.regions[0][0].arguments, loop.captured) == (["%i", "%s", "%t"], {"%n"})


def test_a_branch_without_else_gets_an_empty_one():
    (branch,) = ops_of("scf.if %c {\ntt.store %x, %v : !tt.ptr<f32>\n}")
    assert [len(region[0].ops) for region in branch.regions] == [1, 0]


def test_the_generic_form_of_a_reduction():
    (op,) = ops_of("""%r = "tt.reduce"(%v) <{axis = 1 : i32}> ({
    ^bb0(%a: f32 loc(unknown), %b: f32 loc(unknown)):
        %s = arith.addf %a, %b : f32
        tt.reduce.return %s : f32
    }) : (tensor<2x4xf32>) -> tensor<2xf32>""")
    assert (op.name, op.attributes["axis"], op.regions[0][0].arguments) == ("tt.reduce", 1, ["%a", "%b"])
    assert [kind.shape for kind in op.types] == [(2, 4), (2,)]


def test_blocks_and_their_successors():
    body = "cf.cond_br %c, ^bb1(%n : i32), ^bb2\n^bb1(%k: i32):  // pred: ^bb0\ntt.return\n^bb2:  // pred: ^bb0"
    blocks = read_module(text_of(body)).entry.blocks
    assert blocks[0].ops[0].successors == (Successor("^bb1", 1), Successor("^bb2", 0))
    assert [(block.label, block.arguments) for block in blocks[1:]] == [("^bb1", ["%k"]), ("^bb2", [])]


def test_which_side_of_a_product_is_scaled():
    (op,) = ops_of(
        "%z = tt.dot_scaled %a, %b scale %s, %c lhs = bf16 rhs = e2m1 {fastMath = false} : i8 * i8, i8 -> f32"
    )
    assert op.attributes == {"lhs": "bf16", "rhs": "e2m1", "fastMath": False, "lhs_scale": False, "rhs_scale": True}


def test_a_line_is_the_innermost_outside_tritons_library():
    locations = """#loc1 = loc("/site/triton/language/standard.py":290:3)
#loc2 = loc("/my dir/k\\C3\\A9.py":12:4)
#loc3 = loc("/my dir/caller.py":30:4)
#loc4 = loc(callsite(#loc2 at #loc3))
#loc5 = loc(callsite(#loc1 at #loc4))"""
    (op,) = ops_of("%s = arith.addi %n, %n : i32 loc(#loc5)", after=locations)
    assert (op.file, op.line) == ("/my dir/ké.py", 12)


def test_the_fingerprint_ignores_names_and_lines_only():
    lines = [
        '%a = arith.addi %n, %n : i32 loc("a.py":1:1)',
        "%b = arith.addi %n, %n : i32",
        "%a = arith.muli %n, %n : i32",
    ]
    first, renamed, changed = (read_module(text_of(line)).fingerprint for line in lines)
    assert first == renamed != changed


def test_what_is_refused():
    with pytest.raises(ValueError, match="exactly one kernel"):
        read_module("module {\n}")
    with pytest.raises(ValueError, match="no op"):
        ops_of("?!")
    with pytest.raises(CannotSimulate, match="nests"):
        ops_of("scf.if %c {\n" * MAX_NESTING + "}\n" * MAX_NESTING)


def test_of_two_products_the_less_used_is_fused():
    ops = ops_of("""%p = arith.mulf %a, %b : f32
        %q = arith.mulf %c, %d : f32
        %r = arith.subf %p, %q : f32
        %s = arith.addf %r, %p : f32
        %t = arith.addf %r, %s : f32""")
    assert [op.fused for op in ops[2:]] == [ops[1], ops[0], None]


def test_uses_follow_a_pointer_round_a_loop():
    body = """%r = scf.for %i = %n to %n step %n iter_args(%p = %x) -> (!tt.ptr<f32>) : i32 {
        %v = tt.load %p : !tt.ptr<f32>
        scf.yield %y : !tt.ptr<f32>
    }
    tt.store %y, %v : !tt.ptr<f32>
    %q = tt.int_to_ptr %n : i64 -> !tt.ptr<f32>
    %o = tt.atomic_rmw fadd, relaxed, gpu, %q, %v : (!tt.ptr<f32>, f32) -> f32"""
    module = read_module(text_of(body, "%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %n: i64"))
    assert parameter_uses(module) == {0: Use.READ, 1: Use.READ | Use.WRITE, ANYWHERE: Use.ATOMIC}


def test_sibling_regions_that_reuse_a_name_are_kept_apart():
    module = read_module(
        text_of("""scf.if %n {
        %0 = tt.load %x : !tt.ptr<f32>
        tt.store %x, %0 : !tt.ptr<f32>
    } else {
        %0 = tt.load %x : !tt.ptr<f32>
        %1 = tt.splat %0 : f32 -> tensor<64xf32>
        tt.store %x, %1 : tensor<64x!tt.ptr<f32>>
    }""")
    )
    assert Concurrency(module).shared_loads == {module.ops[0].regions[1][0].ops[0]}
