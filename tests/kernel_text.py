"""Kernels made from text, for tests that need many small ones."""

import linecache
import textwrap

import triton
import triton.language as tl
from triton.language.extra import libdevice


def jit(parameters, body, names=()):
    """The body starts on line 3. It may use `tl`, `libdevice` and `names`."""
    source = f"@triton.jit\ndef kernel({parameters}):\n{textwrap.indent(body, '    ')}\n"
    file = f"kernel_{abs(hash(source))}.py"
    scope = {"__name__": __name__, "triton": triton, "tl": tl, "libdevice": libdevice, **dict(names)}
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec"), scope)
    return scope["kernel"]
