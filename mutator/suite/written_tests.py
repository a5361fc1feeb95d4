"""The pytest file that `--write-tests` makes from killing inputs."""

import hashlib
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from triton_mutate.base.outputs import check_output
from triton_mutate.mutator.probes.source import file_of
from triton_mutate.mutator.suite.results import Witness
from triton_mutate.mutator.suite.scan import ScannedMutant

_HEADING = "Tests for bugs that the others would miss. `mutate test --write-tests` wrote them, and you may edit them."
_SEAL = "# As written: "
_JUDGES = {
    "test": "An existing test at new parameters, so its own reference judges.",
    "original": "The numbers pin what the code gave when this was written: check that they are right.",
    "simulator": "A GPU may hide some of these bugs. `pytest --simulate-triton` and compute-sanitizer show them.",
}


def _seal(text: str) -> str:
    return f"{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n"


def check_test_file(path: Path) -> None:
    """One that was written earlier is replaced only if nobody has edited it."""

    def is_unedited(path: Path) -> bool:
        text, mark, digest = path.read_text(encoding="utf-8-sig", errors="replace").rpartition(_SEAL)
        return mark + digest == _seal(text)

    check_output(path, "an unedited file of tests", is_unedited)


def written_tests(found: Sequence[tuple[ScannedMutant, Witness]], path: Path) -> tuple[str, dict[str, str]]:
    """The file's text, and the name of the test for each input."""
    groups: dict[str, list[tuple[ScannedMutant, Witness]]] = defaultdict(list)
    for site, witness in sorted(found, key=lambda pair: (pair[0].file, pair[0].start, pair[0].id)):
        if witness.snippet:
            groups[witness.input].append((site, witness))
    tests, names, counts = [], {}, Counter[str]()
    for given, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        snippet = group[0][1].snippet
        assert snippet
        pins = {witness.pin.expression: witness.pin for _, witness in group if witness.pin}
        checks = [
            f"assert_near({name}, {pin.expected:.7g}, tolerance={float(f'{pin.tolerance:.2g}')})"
            for name, pin in pins.items()
        ]
        judges = {witness.judge for _, witness in group} - ({"original"} if not pins else set())
        notes = [
            *textwrap.wrap(given, 110),
            "",
            *(text for judge, text in _JUDGES.items() if judge in judges),
            "Kills:",
        ]
        notes += [f"    {os.path.basename(site.file)}:{site.line} {site.fault}" for site, _ in group]
        subject = re.sub(r"\W", "_", snippet.subject).lower()
        counts[subject] += 1
        names[given] = f"test_{subject}_{counts[subject]}"
        tests.append((names[given], list(dict.fromkeys(notes)), replace(snippet, lines=(*snippet.lines, *checks))))
    text = file_of(_HEADING, tests, path.parent) + "\n\n"
    return text + _seal(text), names
