"""Makes whole source files of the short examples that stand beside each fault.

An example is the body of a kernel, or of a launcher if it launches something; its free names become the parameters,
and those in capitals are constants. One that defines its own functions is left as it is. In a matching example, lines
that start with `-` or `+` are those before and after the fault.
"""

import ast
import builtins
import re
import textwrap

_IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n\n\n"


def as_diff(example: str) -> str:
    return textwrap.dedent(example).strip("\n")


def before_and_after(example: str) -> tuple[str, str]:
    lines = as_diff(example).split("\n")
    before, after = ("\n".join(line[2:] for line in lines if not line.startswith(sign)) for sign in "+-")
    return complete(before), complete(after, like=before)


def complete(example: str, like: str | None = None) -> str:
    """The example as a file. It takes its parameters from `like`, if given."""
    body = as_diff(example) + "\n"
    if re.search(r"^def ", body, re.MULTILINE):
        return _IMPORTS + body
    stored: set[str] = set()
    free: dict[str, None] = {}
    for statement in ast.parse(like or body).body:
        names = sorted(
            (node for node in ast.walk(statement) if isinstance(node, ast.Name)),
            key=lambda node: (node.lineno, node.col_offset),
        )
        stored |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        free |= {name.id: None for name in names if name.id not in {*stored, *vars(builtins), "torch", "triton", "tl"}}
    if "](" in body:
        opening = f"def launch({', '.join(free)}):\n"
    else:
        opening = f"@triton.jit\ndef kernel({', '.join(name + ': tl.constexpr' * name.isupper() for name in free)}):\n"
    return _IMPORTS + opening + textwrap.indent(body, "    ")
