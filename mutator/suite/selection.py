"""Which mutants a run is about: those of some faults in some files, narrowed to a diff or to one shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.mutator.faults import all_faults, find_fault
from triton_mutate.mutator.suite.config import Config
from triton_mutate.mutator.suite.diffs import mutants_in_diff
from triton_mutate.mutator.suite.scan import Scanned, ScannedMutant, scan


@dataclass(frozen=True)
class Selected:
    sites: list[ScannedMutant]
    sources: dict[Path, str]
    skipped: list[Scanned]  # the files that could not be read


def select(
    config: Config,
    paths: Sequence[Path] = (),
    faults: Sequence[str] = (),
    in_diff: str | None = None,
    shard: str | None = None,
    testable: bool = False,
) -> Selected:
    """`paths` and `faults` replace the config's. With `testable`, faults that change no result are left out."""
    paths = _given(config, paths)
    named = {find_fault(name).name for name in faults or config.faults}
    skipped = {find_fault(name).name for name in config.skip_faults if not faults}
    unseen = {name for name, fault in all_faults().items() if testable and not fault.changes_results}
    if named & unseen:
        raise UsageError(f"{min(named & unseen)} changes no result, so no test of results can catch it")
    chosen = [name for name in all_faults() if name in (named or all_faults()) and name not in skipped | unseen]
    files = list(scan(paths, chosen, config.exclude))
    sites = mutants_in_diff(files, in_diff) if in_diff else [site for file in files for site in file.sites]
    return Selected(
        _in_shard(sites, shard) if shard else sites,
        {file.file: file.code for file in files if file.sites},
        [file for file in files if file.problem],
    )


def triton_sources(config: Config, paths: Sequence[Path]) -> dict[Path, str]:
    """The code of each file that mentions Triton."""
    return {file.file: file.code for file in scan(_given(config, paths), (), config.exclude) if "triton" in file.code}


def _given(config: Config, paths: Sequence[Path]) -> Sequence[Path]:
    if not paths and not config.paths:
        raise UsageError("name the files or folders with the kernels, or set `paths` under [tool.triton-mutate]")
    return paths or [*map(Path, config.paths)]


def _in_shard(sites: list[ScannedMutant], which: str) -> list[ScannedMutant]:
    """Shard "k/n", counting from 0."""
    index, _, count = which.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise UsageError(f"--shard takes k/n with k from 0 to n - 1, not {which!r}")
    return sites[int(index) :: int(count)]
