"""What sets two versions of a file apart: in words that quote them, and as a diff that `patch` takes."""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triton_mutate.grader.formats.paths import EXERCISE_FILE

_LONGEST_QUOTE = 110


@dataclass(frozen=True)
class Difference:
    line: int  # in the version before
    words: str  # such as "on line 9, `n - 1` should be `n`"


def unified_diff(before: str, after: str) -> str:
    """It has enough context not to end in a blank line, which a fence or a tokeniser might trim."""
    sides = before.splitlines(), after.splitlines(), EXERCISE_FILE, EXERCISE_FILE
    for context in (1, 2, 3):
        if (rows := list(difflib.unified_diff(*sides, n=context, lineterm="")))[-1].strip():
            break
    return "\n".join(rows)


def differences(before: str, after: str) -> list[Difference]:
    """Each is the smallest expression or statement that holds a change."""
    return list(_Comparison(before, after).of_blocks(ast.parse(before).body, ast.parse(after).body, 0))


class _Comparison:
    def __init__(self, before: str, after: str) -> None:
        self._sources = before, after

    def of_blocks(self, old: Sequence[ast.stmt], new: Sequence[ast.stmt], start: int) -> Iterator[Difference]:
        matcher = difflib.SequenceMatcher(None, [*map(ast.dump, old)], [*map(ast.dump, new)], autojunk=False)
        for _, low, high, first, last in (code for code in matcher.get_opcodes() if code[0] != "equal"):
            if high - low == last - first:
                for pair in zip(old[low:high], new[first:last], strict=True):
                    yield from self._of_nodes(*pair) or [self._replaced(*pair)]
                continue
            added = " and ".join(self._quote(line, 1) for line in new[first:last])
            line = old[low].lineno if high > low else (old[low - 1].end_lineno or start) if low else start
            if high == low:
                yield Difference(line, f"{added} is missing after line {line}")
            else:
                removed = " and ".join(self._quote(line, 0) for line in old[low:high])
                yield Difference(line, f"from line {line}, {removed} should {f'be {added}' if added else 'go'}")

    def _of_nodes(self, old: ast.AST, new: ast.AST) -> list[Difference] | None:
        """None if the change is to the node itself, or to a part too small to be quoted alone."""
        if type(old) is not type(new):
            return None
        if isinstance(old, ast.Call) and isinstance(new, ast.Call):
            if arguments := self._of_arguments(old, new):
                return arguments
            if _dump(old.func) != _dump(new.func) and [*map(_dump, old.args)] != [*map(_dump, new.args)]:
                return None
        if isinstance(old, ast.BinOp) and isinstance(new, ast.BinOp) and _dump(old.left) != _dump(new.left):
            return self._of_part(old, old.left, new.left) if _operation(old) == _operation(new) else None
        found: list[Difference] = []
        for (_, mine), (_, theirs) in zip(ast.iter_fields(old), ast.iter_fields(new), strict=True):
            if isinstance(mine, list) and any(isinstance(item, ast.stmt) for item in (*mine, *theirs)):
                found += self.of_blocks(mine, theirs, getattr(old, "lineno", 0))
                continue
            parts = [value if isinstance(value, list) else [value] for value in (mine, theirs)]
            if len(parts[0]) != len(parts[1]):
                return None
            for a, b in (pair for pair in zip(*parts, strict=True) if _dump(pair[0]) != _dump(pair[1])):
                if not (isinstance(a, ast.AST) and isinstance(b, ast.AST)):
                    return None
                if not (inner := self._of_part(old, a, b)):
                    return None
                found += inner
        return found

    def _of_part(self, whole: ast.AST, old: ast.AST, new: ast.AST) -> list[Difference] | None:
        """A part is quoted alone if that says where on its line it is, or if the whole is too long."""
        if (inner := self._of_nodes(old, new)) or not hasattr(old, "lineno"):
            return inner
        line = self._sources[0].splitlines()[vars(old)["lineno"] - 1]
        is_alone = len(re.findall(rf"(?<!\w){re.escape(self._quote(old, 0)[1:-1])}(?!\w)", line)) <= 1
        is_tiny = all(isinstance(node, ast.Name | ast.Constant | ast.Attribute) for node in (old, new))
        is_index = isinstance(whole, ast.Subscript) and old is whole.slice
        is_clear = is_alone and not is_tiny and not is_index
        return [self._replaced(old, new)] if is_clear or len(ast.unparse(whole)) > _LONGEST_QUOTE else None

    def _of_arguments(self, old: ast.Call, new: ast.Call) -> list[Difference] | None:
        """If the new call is the old with more keywords, or with two arguments in each other's places."""
        mine, theirs = ({ast.dump(keyword): keyword for keyword in call.keywords} for call in (old, new))
        if _dump(old.func) != _dump(new.func) or len(old.args) != len(new.args):
            return None
        moved = [(a, _dump(b)) for a, b in zip(old.args, new.args, strict=True) if _dump(a) != _dump(b)]
        if len(moved) == 2 and [_dump(a) for a, _ in moved] == [b for _, b in moved[::-1]] and [*mine] == [*theirs]:
            line, (first, second) = moved[0][0].lineno, (self._quote(a, 0) for a, _ in moved)
            return [Difference(line, f"on line {line}, the arguments {first} and {second} should change places")]
        call = f"on line {old.lineno}, the call of {self._quote(old.func, 0)}"
        if mine.keys() < theirs.keys() and not moved:
            added = " and ".join(self._quote(keyword, 1) for key, keyword in theirs.items() if key not in mine)
            return [Difference(old.lineno, f"{call} needs {added}")]
        return None

    def _replaced(self, old: ast.AST, new: ast.AST) -> Difference:
        line: int = vars(old)["lineno"]
        if isinstance(old, ast.FunctionDef) and isinstance(new, ast.FunctionDef):
            mine, theirs = (" ".join(f"@{ast.unparse(one)}" for one in node.decorator_list) for node in (old, new))
            if mine == theirs:
                mine, theirs = (f"{node.name}({ast.unparse(node.args)})" for node in (old, new))
            return Difference(line, f"for `{old.name}`, `{mine}` should be `{theirs}`")
        return Difference(line, f"on line {line}, {self._quote(old, 0)} should be {self._quote(new, 1)}")

    def _quote(self, node: ast.AST, side: int) -> str:
        text = " ".join((ast.get_source_segment(self._sources[side], node) or ast.unparse(node)).split())
        text = text.replace("( ", "(").replace(", )", ")").replace(" )", ")")
        return f"`{text if len(text) <= 2 * _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + ' ...'}`"


def _dump(value: object) -> object:
    return ast.dump(value) if isinstance(value, ast.AST) else repr(value)


def _operation(node: ast.BinOp) -> tuple[object, object]:
    return _dump(node.op), _dump(node.right)
