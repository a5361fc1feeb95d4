"""Finds and loads ops: the built-in ones by name, and a user's own by folder."""

import difflib
import runpy
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import decode_source
from pathlib import Path

from triton_mutate.search import constants
from triton_mutate.seeds.harvested.cases import LaunchSpec, spec_of
from triton_mutate.seeds.harvested.folder import KERNEL, RECORD, VALUES, Harvested, Values, is_harvested, read_folder
from triton_mutate.seeds.spec import Spec

_BUILT_IN = Path(__file__).resolve().parent


class OpError(Exception):
    """An op that does not exist or cannot be used."""


@dataclass(frozen=True, eq=False)
class Op:
    folder: Path
    source: str  # of the seed; empty if the folder has no kernel.py
    spec: Spec

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def family(self) -> str:
        return self.spec.family or self.name

    @property
    def built_in(self) -> bool:
        return self.folder.parent == _BUILT_IN

    @property
    def harvested(self) -> Harvested | None:
        """If `mutate harvest` made it, its origin and its launches."""
        return self.spec.harvested if isinstance(self.spec, LaunchSpec) else None

    @property
    def files(self) -> list[Path]:
        """Those that define it."""
        names = [*[KERNEL] * bool(self.source), *([RECORD, VALUES] if self.harvested else ["spec.py"])]
        return [self.folder / name for name in names]

    @property
    def locator(self) -> str:
        """What `load_op` needs to find this op again."""
        return self.name if self.built_in else str(self.folder)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return load_op, (self.locator,)  # a spec holds lambdas, which cannot be pickled


@cache
def op_names() -> list[str]:
    return sorted(path.parent.name for path in _BUILT_IN.glob("*/spec.py"))


def load_op(name: str) -> Op:
    """Load a built-in op by its name, or any other by the path of its folder. That runs any `spec.py` there."""
    names = op_names()
    if name.lower() in names:
        return _load(_BUILT_IN / name.lower())
    if Path(name).is_dir():
        return _load(Path(name).resolve())
    close = difflib.get_close_matches(name.lower(), names, n=1)
    advice = f"did you mean {close[0]}?" if close else "`mutate ops` lists them"
    raise OpError(f"unknown op {name!r}: not a built-in op, nor a folder; {advice}")


@cache
def _load(folder: Path) -> Op:
    if is_harvested(folder):
        source, record = read_folder(folder)
        return Op(folder, source, spec_of(record, Values(folder / VALUES).__getitem__))
    try:
        seed = folder / "kernel.py"
        source = decode_source(seed.read_bytes()) if seed.exists() else ""
        spec = runpy.run_path(str(folder / "spec.py")).get("SPEC")
    except Exception as error:
        raise OpError(f"cannot load the op in {folder}: {type(error).__name__}: {error}") from error
    if not isinstance(spec, Spec):
        raise OpError(f"{folder / 'spec.py'} must define SPEC = Spec(...)")
    if not spec.timing:
        raise OpError(f"{folder / 'spec.py'} must give at least one timing case")
    return Op(folder, source, replace(spec, seed_constants=constants.in_source(source, with_floats=True)))
