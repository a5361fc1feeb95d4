"""The sandboxed worker that verifies and compiles IR. No Python of a candidate's runs here, so it can be believed."""

import json
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from triton_mutate.base.views import Record
from triton_mutate.capture.triton_api.compiler import Compiler, disassemble, resource_usage
from triton_mutate.grader.sandbox.protocol import (
    CANDIDATE_FILE,
    Build,
    Built,
    Depth,
    Disassemble,
    Disassembly,
    Refusal,
    Verified,
    Verify,
)
from triton_mutate.grader.verdict import Reason

REQUESTS = Verify | Build | Disassemble
_compiler = cache(Compiler)


def serve(requests: Iterator[Any]) -> Iterator[Record]:
    for request in requests:
        try:
            if isinstance(request, Disassemble):
                yield Disassembly(disassemble(request.cubin), resource_usage(request.cubin))
            else:
                yield _verify(request) if isinstance(request, Verify) else _build(request)
        except Exception as error:
            detail, line = diagnostics()
            yield Refusal.of(Reason.COMPILE_ERROR, detail or f"{type(error).__name__}: {error}", line)


def _verify(request: Verify) -> Verified:
    return Verified(_compiler(request.target).verify(request.ir))


def _build(request: Build) -> Built:
    whole = request.depth is not Depth.RESOURCES
    metadata, stages = _compiler(request.target).build(request.ir, request.options, request.divisible, whole)
    cubin, listings = stages.pop("cubin", b""), {}
    if request.depth is Depth.LISTINGS:
        listings = stages | ({"usage": resource_usage(cubin)} if cubin else {})
    return Built(
        metadata["shared"], metadata.get("tmem_size") or 0, json.dumps(metadata, default=vars), cubin, listings
    )


def diagnostics() -> tuple[str, int | None]:
    """Take the first error that MLIR printed, and its line. A worker's standard error is a file."""
    printed = os.pread(2, 2**16, 0).decode(errors="replace")
    os.ftruncate(2, 0)
    found = re.search(rf"^(?:.*?{CANDIDATE_FILE}\"?:(\d+))?.*?\berror: (.*)", printed, re.MULTILINE)
    return (found[2], int(found[1]) if found[1] else None) if found else ("", None)
