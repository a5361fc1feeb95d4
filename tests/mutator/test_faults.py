"""Each fault's own examples, and what holds for every mutant of every seed."""

import ast
import re

import pytest
from support import ROOT, patched, rows, run

from triton_mutate.mutator.examples import before_and_after, complete
from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.fault_docs import page
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.mutants import find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.seeds import load_op, op_names

FAULTS = all_faults().values()
each_fault = pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)


def mutants(code, faults=FAULTS):
    return list(find_mutants(Source(code), faults))


@each_fault
def test_makes_its_examples(fault):
    assert fault.matches
    for example in fault.matches:
        before, after = before_and_after(example)
        assert after in [mutant.code for mutant in mutants(before, [fault])]


@each_fault
def test_spares_its_counterexamples(fault):
    assert fault.spares
    for example in fault.spares:
        assert [mutant.diff for mutant in mutants(complete(example), [fault])] == []


@each_fault
def test_only_the_last_hint_gives_the_line(fault):
    assert ["{line}" in hint for hint in fault.hints] == [False, False, True]


def test_every_kind_has_a_fault():
    assert {fault.kind for fault in FAULTS} == set(Kind)


@pytest.mark.parametrize("name", op_names())
def test_a_mutant_is_python_and_differs_from_its_seed_only_as_its_diff_says(name):
    seed = load_op(name).source
    for mutant in mutants(seed):
        ast.parse(mutant.code)
        assert patched(seed, mutant.diff) == mutant.code


def sites(code):
    return [(mutant.fault.name, mutant.line) for mutant in mutants(code)]


@pytest.mark.parametrize("name", op_names())
def test_sites_do_not_depend_on_names_imports_or_line_endings(name):
    seed = load_op(name).source
    tree = ast.parse(seed)
    own = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    own -= {"mask", "num_warps"}  # which are keywords of Triton's too
    names = {old: f"v{number}" for number, old in enumerate(sorted(own))}
    disguised = re.sub(r"(?<![.\w])\w+", lambda word: names.get(word[0], word[0]), seed)
    disguised = disguised.replace("import triton.language as tl", "from triton import language as L")
    disguised = re.sub(r"\btl\.", "L.", disguised).replace("\n", "\r\n")
    assert sites(disguised) == sites(seed)
    assert not any(re.search(r"\btl\.|(?<!\r)\n", mutant.code) for mutant in mutants(disguised))


def test_the_docs_page_is_current():
    assert (ROOT / "docs" / "faults.md").read_text() == page()


def test_the_command_lists_faults_and_shows_a_sheet():
    assert [row["name"] for row in rows(run("mutate", "faults", "--json"))] == list(all_faults())
    sheet = run("mutate", "faults", "Drop_Int64_Cast").stdout
    assert all(part in sheet for part in ("Symptom", "Cause", "Fix", "flash-attention"))
    unknown = run("mutate", "faults", "drop_int46_cast")
    assert (unknown.returncode, unknown.stderr.count("\n")) == (2, 1)
    assert "did you mean drop_int64_cast" in unknown.stderr
