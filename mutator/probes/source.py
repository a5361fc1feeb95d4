"""Writes varied tests and calls as Python files that need nothing of ours."""

import inspect
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_mutate.base.text import printable
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.probes import helpers
from triton_mutate.mutator.probes.calls import Program
from triton_mutate.mutator.probes.literals import NoLiteral, literal
from triton_mutate.mutator.probes.recording import Call


@dataclass(frozen=True)
class Snippet:
    """The body of a test."""

    subject: str  # what it calls
    lines: tuple[str, ...]
    imports: frozenset[str]  # statements
    folders: frozenset[str]  # from which those import
    fixtures: tuple[str, ...] = ()


def _folders(modules: Iterable[str]) -> frozenset[str]:
    """Those that Python does not look in by itself."""
    found = set()
    for name in modules:
        if file := getattr(sys.modules.get(name), "__file__", None):
            path = Path(os.path.abspath(file))
            folder = path.parents[name.count(".") + (path.stem == "__init__")]
            if not str(folder).startswith((sys.prefix + "/lib", sys.base_prefix + "/lib")):
                found.add(str(folder))
    return frozenset(found)


def call_snippet(call: Call, program: Program) -> Snippet:
    imports = {f"import {module}" for module in program.imports}
    lines = (*program.setup, *program.call)
    if call.module == "__main__":
        imports.add("import runpy")
        lines = (f"{call.name} = runpy.run_path({literal(call.file, set())})[{literal(call.name, set())}]", *lines)
        return Snippet(call.name, lines, frozenset(imports), _folders(program.imports) | {os.path.dirname(call.file)})
    imports.add(f"from {call.module} import {call.name}")
    return Snippet(call.name, lines, frozenset(imports), _folders([call.module, *program.imports]))


def test_snippet(runner: Runner, test: str, parameters: dict[str, Any]) -> Snippet:
    """A call of the user's test function. Raises `NoLiteral` if there can be none."""
    item: Any = runner.items[test]
    module, modules = item.module.__name__, set[str]()
    definitions = {name: found[-1] for name, found in item._fixtureinfo.name2fixturedefs.items()}
    wanted = list(inspect.signature(item.obj).parameters)
    is_indirect = any(definitions[name].func.__module__.partition(".")[0] != "_pytest" for name in parameters)
    if is_indirect or not all(part.isidentifier() for part in module.split(".")):
        raise NoLiteral
    own = {name: found.func for name, found in definitions.items() if name not in parameters}
    imports = {f"from {module} import {name}  # noqa: F401" for name, func in own.items() if func.__module__ == module}
    given = {name: literal(parameters[name], modules) for name in wanted if name in parameters}
    fixtures = tuple(name for name in wanted if name in own)
    arguments = ", ".join(f"{name}={value}" for name, value in (given | {name: name for name in fixtures}).items())
    owner = f"{module}.{item.cls.__qualname__}()" if item.cls else module
    imports |= {f"import {name}" for name in {module, *modules}}
    lines = "torch.manual_seed(0)", f"{owner}.{item.originalname}({arguments})"
    subject = item.originalname.removeprefix("test").strip("_")
    return Snippet(subject, lines, frozenset(imports), _folders({module, *modules}), fixtures)


def quoted(text: str) -> str:
    """For a docstring."""
    return printable(text).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')


def file_of(heading: str, tests: Sequence[tuple[str, Sequence[str], Snippet]], folder: Path) -> str:
    """A module for `folder`, with a function for each name, docstring's lines and snippet."""
    snippets = [snippet for _, _, snippet in tests]
    body = "\n".join(line for snippet in snippets for line in snippet.lines)
    used = ""
    for name, function in reversed(vars(helpers).items()):  # one may call those that come before it
        if inspect.isfunction(function) and re.search(rf"(?<![\w.]){name}\(", body + used):
            used = f"{inspect.getsource(function)}\n\n{used}"
    home = os.path.abspath(folder)
    folders = sorted({os.path.relpath(path, home) for snippet in snippets for path in snippet.folders})
    imports = sorted({line for snippet in snippets for line in snippet.imports} - {"import torch"})
    imports.sort(key=lambda line: line.startswith("from"))
    head = [f"import {name}" for name in ("gc", "importlib") if f"{name}." in used]
    head += ["import sys", "from pathlib import Path"] * bool(folders)
    head += ["from typing import Any"] * ("Any" in used)
    libraries = ["import pytest"] * ("pytest." in used) + ["import torch"] + ["import triton"] * ("triton." in used)
    parts = [f'"""{heading}"""', "\n".join(head), "\n".join(libraries)]
    if folders:
        listed = literal(folders, set())
        parts.append(f"sys.path += [str((Path(__file__).parent / folder).resolve()) for folder in {listed}]")
    blocks = ["\n\n".join(filter(None, [*parts, "\n".join(imports)]))]
    blocks += [used.rstrip()] * bool(used)
    for name, notes, snippet in tests:
        text = quoted("\n".join(notes))
        lines = [*f'"""{text}\n"""'.split("\n"), *snippet.lines]
        blocks.append(
            "\n".join([f"def {name}({', '.join(snippet.fixtures)}):", *(f"    {line}".rstrip() for line in lines)])
        )
    return "\n\n\n".join(blocks) + "\n"
