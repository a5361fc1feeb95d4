"""Every use of Triton's private API, and so all that differs between its versions."""

import triton

from triton_mutate.base.errors import UsageError

VERSION: str = triton.__version__
SUPPORTED = ("3.6", "3.7", "3.8", "3.9")

if ".".join(VERSION.split(".")[:2]) not in SUPPORTED:
    raise UsageError(f"Triton {VERSION} is not supported: install {', '.join(SUPPORTED)}")
