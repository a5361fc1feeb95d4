"""Tells answers apart by more than their names."""

import ast
import hashlib


def answer_digest(source: str) -> str:
    """The same for two files that differ only in comments, docstrings, layout and the names that they define."""
    tree, numbers = ast.parse(source), dict[str, str]()
    nodes = list(ast.walk(tree))
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                numbers.setdefault(name, f"_{len(numbers)}")
    for node in nodes:
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        for field, value in ast.iter_fields(node):
            is_ours = not isinstance(node, ast.Attribute | ast.alias | ast.keyword) or str(value).isupper()
            if isinstance(value, str) and is_ours:
                setattr(node, field, numbers.get(value, value))
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()
