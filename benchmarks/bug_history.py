"""Public fixes to Triton kernels: does `mutate check` find the bug before each, and does `mutate scan` bring it back?

    python benchmarks/bug_history.py check FIXES.tsv --clones DIR --out DIR
    python benchmarks/bug_history.py scan FIXES.tsv --clones DIR --out DIR

FIXES.tsv has the columns source (owner/repository@commit), kind and mechanical_reverse. --clones is a pattern for the
git directories, such as clones/{owner}/{name}. Both print what lies in the functions that the fix changed, and whether
that is the very bug is left to the reader. `scan` also says when a mutant gives back an old line exactly.
"""

import argparse
import ast
import csv
import difflib
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

from common import command, run

SET_ASIDE_SEED = 15
CHECKED_LIBRARIES = ("flash-linear-attention", "Liger-Kernel", "FlagGems")
VAGUE_NAMES = {"chunk", "parallel", "fused_recurrent", "fused_chunk", "kernels", "ops", "wy_fast", "triton", "common"}


class Fix:
    def __init__(self, row, clones):
        self.row = row
        repository, _, self.commit = row["source"].partition("@")
        owner, self.name = repository.split("/")
        self.clone = Path(clones.format(owner=owner, name=self.name))

    def git(self, *words):
        return run(["git", "--git-dir", self.clone, *words]).stdout

    def files(self):
        """The code before and after, of each file that it changed and that is no test."""
        names = self.git("diff", "--name-only", "--diff-filter=M", f"{self.commit}^", self.commit, "--", "*.py").split()
        names = [name for name in names if not re.search(r"test|bench|backend/", name)]
        return {name: [self.git("show", f"{self.commit}{up}:{name}") for up in ("^", "")] for name in names}


def functions(code):
    return {node.name: node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.FunctionDef)}


def changed_functions(before, after):
    old, new = functions(before), functions(after)
    return {name for name in old if name not in new or ast.dump(old[name]) != ast.dump(new[name])}


def squeezed(line):
    return re.sub(r"[\s()]|#.*", "", line)


def tests_for(root, files):
    """The tests that are named like the files, or like the nearest ones that import them."""
    sources = {path: path.read_text(errors="replace") for path in sorted(root.rglob("*.py"))}
    tests = [
        path
        for path in sources
        if path.name.startswith("test_") and not re.search("models|convergence|layers|benchmark", str(path))
    ]
    level = [root / file for file in files]
    for _ in range(3):
        names = [
            next(name for name in (path.stem, *path.parent.parts[::-1]) if name not in VAGUE_NAMES) for path in level
        ]
        if found := [test for name in names for test in tests if test.stem == f"test_{name}"]:
            return [str(test.relative_to(root)) for test in list(dict.fromkeys(found))[:2]]
        plain = [name.replace("_", "") for name in names[:3]]
        cases = [
            f"{test.relative_to(root)}::{function}"
            for test in tests
            for function in re.findall(r"^def (test_\w+)", sources[test], re.MULTILINE)
            if any(function.replace("_", "").endswith((name, f"{name}backward")) for name in plain)
        ]
        if cases:
            return cases[:6]
        modules = "|".join(re.escape(f"{path.parent.name}.{path.stem} import") for path in level)
        level = [path for path, code in sources.items() if re.search(modules, code) and path.stem != "__init__"]
    return []


def check_before(fix, options):
    """What `mutate check` says at the commit before."""
    root, files = options.out / "checkout", fix.files()
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    names = fix.git("ls-tree", "-r", "--name-only", f"{fix.commit}^").splitlines()
    wanted = [name for name in names if name.endswith((".py", ".toml", ".ini", ".cfg", ".yaml"))]
    archive = subprocess.check_output(["git", "--git-dir", fix.clone, "archive", f"{fix.commit}^", *wanted])
    subprocess.run(["tar", "-x", "-C", root], input=archive, check=True)
    if (root / "fla").is_dir():  # it imports its models, which need the transformers of their day
        (root / "fla/__init__.py").write_text("__version__ = '0'\n")
    if (exports := root / "src/liger_kernel/transformers/__init__.py").exists():  # and so does this
        exports.write_text(
            re.sub(r"(?m)^from \S+(monkey_patch|auto_model) import (\([^)]*\)|.*)", "", exports.read_text())
        )
    if not (tests := tests_for(root, files)):
        return {"runs": False, "said": "it had no test", "rows": [], "changed": []}
    words = ["check", *files, "-j", 1, "--json", "--budget", options.budget, "--out", options.out / fix.commit, "--"]
    paths = os.pathsep.join(filter(None, [str(root / "src"), os.environ.get("PYTHONPATH")]))
    done = run(command("mutate", *words, "-o", "addopts=", *tests), root, PYTHONPATH=paths)
    changed = sorted(name for pair in files.values() for name in changed_functions(*pair))
    rows = list(map(json.loads, done.stdout.splitlines()))
    return {"runs": done.returncode in (0, 1), "said": done.stderr, "rows": rows, "changed": changed, "tests": tests}


def check(fixes, options):
    fixes = [fix for fix in fixes if fix.name in CHECKED_LIBRARIES and not fix.row["kind"].startswith("perf_")]
    random.Random(options.seed).shuffle(fixes)
    count = 0
    for fix in [fix for fix in fixes if fix.commit in options.only] if options.only else fixes[options.skip :]:
        if not (kept := options.out / f"{fix.commit}.json").exists():
            kept.write_text(json.dumps(check_before(fix, options)))
        result = json.loads(kept.read_text())
        count += result["runs"]
        print(f"{fix.row['source']} {fix.row['kind']}: {'ran' if result['runs'] else 'does not run here'}", flush=True)
        for row in result["rows"]:
            print(f"  {'*' if row['kernel'] in result['changed'] else ' '} {row['file']}:{row['line']} {row['reason']}")
        for line in result["said"].splitlines() if fix.row["kind"] == "int32_overflow" else ():
            if any(f"`{name}` overflows" in line for name in result["changed"]):
                print(f"  * {line.partition(', as in')[0]}")
        if count == options.count:
            return


def scan(fixes, options):
    from triton_mutate.mutator.faults import all_faults
    from triton_mutate.mutator.suite.scan import scan_file

    for fix in fixes:
        if fix.row["mechanical_reverse"] != "yes" or fix.is_set_aside != options.set_aside:
            continue
        exact, near = [], []
        for before, after in list(fix.files().values())[: options.files]:
            (file := options.out / "fixed.py").write_text(after)
            blocks = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
            touched = {
                line for tag, _, _, first, last in blocks if tag != "equal" for line in range(first + 1, last + 1)
            }
            removed = {
                squeezed(line)
                for tag, first, last, *_ in blocks
                if tag != "equal"
                for line in before.splitlines()[first:last]
            }
            for site in scan_file(file, list(all_faults())).sites:
                if not touched.isdisjoint(range(site.line, site.end[0] + 1)):
                    rows = [" ".join(row.split()) for row in site.diff.splitlines() if row[0] != "@"]
                    made = {squeezed(row[1:]) for row in rows if row[0] == "+"}
                    (exact if made and made <= removed else near).append(f"{site.fault}: {' '.join(rows)}")
        print(f"{fix.row['source']} {fix.row['kind']}: {len(exact)} exact, {len(near)} near", flush=True)
        for line in dict.fromkeys([*exact, *near]):
            print(f"    {'=' if line in exact else '~'} {line}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["check", "scan"])
    parser.add_argument("fixes", type=Path)
    parser.add_argument("--clones", required=True)
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--count", type=int, default=20, help="check: stop after this many fixes whose library runs")
    parser.add_argument("--skip", type=int, default=0, help="check: start after this many of the drawn fixes")
    parser.add_argument("--only", nargs="+", help="check: these commits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=40, help="check: seconds for each fix")
    parser.add_argument("--set-aside", action="store_true", help="scan: the third that no fault was written for")
    parser.add_argument("--files", type=int, default=5, help="scan: how many of a fix's files")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    table = list(csv.DictReader(arguments.fixes.read_text().splitlines(), delimiter="\t"))
    set_aside = set(random.Random(SET_ASIDE_SEED).sample(range(len(table)), len(table) // 3))
    found = []
    for index, entry in enumerate(table):
        if "@" in entry["source"]:
            found.append(Fix(entry, arguments.clones))
            found[-1].is_set_aside = index in set_aside
    {"check": check, "scan": scan}[arguments.measure](found, arguments)
