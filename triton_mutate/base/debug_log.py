"""The debug log. When this product crashes, it gets the traceback and what the workers printed on standard error."""

import logging
import logging.handlers
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path

_MOST_BYTES = 2**22  # then it becomes debug.log.1


def log_path() -> Path:
    import platformdirs

    return platformdirs.user_log_path("triton-mutate") / "debug.log"


def keep(error: BaseException, printed: Mapping[str, str] | None = None) -> str:
    """Log an error, with the standard error of some processes by their names. Returns words that say where it is."""
    sections = [f"{sys.argv}\n{''.join(traceback.format_exception(error))}"]
    sections += [f"Standard error of {name}:\n{text}" for name, text in (printed or {}).items() if text]
    path = log_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handler = logging.handlers.RotatingFileHandler(path, "a", _MOST_BYTES, 1, "utf-8", errors="backslashreplace")
        try:
            handler.setFormatter(logging.Formatter("%(asctime)s, process %(process)d: %(message)s"))
            handler.emit(logging.makeLogRecord({"msg": "\n".join(sections)}))
        finally:
            handler.close()
    except OSError as problem:
        return f"the details could not be written to {path} ({problem.strerror})"
    return f"the details are in {path}"
