"""Questions that the printed IR answers without being read in full, in any dialect."""

import re
import urllib.parse


def is_gluon(text: str) -> bool:
    """Gluon's IR comes with its layouts, and so with its number of warps."""
    return re.search(r'^module attributes .*"ttg\.num-warps" =', text, re.MULTILINE) is not None


def has_descriptors(text: str) -> bool:
    """Before sm_90, the compiler takes tensor descriptors apart."""
    return "!tt.tensordesc" in text


def layouts(text: str) -> list[str]:
    """The lines of TTGIR that define its layouts."""
    return re.findall(r"^#(?!loc).*", text, re.MULTILINE)


def pipeline_stages(text: str) -> int:
    """How many buffers of shared memory the loads in some TTGIR go through."""
    return max(map(int, re.findall(r"ttg\.local_alloc.*?memdesc<(\d+)x\d+x\d+x", text)), default=1)


def source_lines(text: str) -> set[tuple[str, int]]:
    """Every file and line that some IR names."""
    return {(unescape(file), int(line)) for file, line in re.findall(r'loc\("((?:[^"\\]|\\.)*)":(\d+)', text)}


def unescape(string: str) -> str:
    """MLIR prints a string's unusual bytes in hexadecimal."""
    return urllib.parse.unquote(
        re.sub(r"\\(\\|\w\w)", lambda found: "%5C" if found[1] == "\\" else f"%{found[1]}", string.replace("%", "%25"))
    )
