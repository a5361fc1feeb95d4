"""A run's reports: Stryker's JSON, and one HTML page that needs nothing else."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from triton_mutate.base.outputs import begins_with, check_distinct, check_output
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.suite.advice import advise, note_on
from triton_mutate.mutator.suite.results import Score, Status, Tested
from triton_mutate.mutator.syntax.text import Edit, apply_edits

Results = Sequence[Tested]
EXPLANATIONS = {
    Status.KILLED: "a test failed",
    Status.SIMULATOR_ONLY: "only the simulator's checks caught it, so the tests may miss it on a GPU",
    Status.TIMEOUT: "a test did not finish",
    Status.SURVIVED: "the tests passed",
    Status.NO_COVERAGE: "no test launches this code",
    Status.EQUIVALENT: "it is proved to be the same for every input; not scored",
    Status.COMPILE_ERROR: "it does not compile; not scored",
    Status.ERROR: "it could not be run; not scored",
}
_STRYKER = {
    Status.KILLED: "Killed",
    Status.SIMULATOR_ONLY: "Killed",
    Status.TIMEOUT: "Timeout",
    Status.SURVIVED: "Survived",
    Status.NO_COVERAGE: "NoCoverage",
    Status.EQUIVALENT: "Ignored",
    Status.COMPILE_ERROR: "CompileError",
    Status.ERROR: "RuntimeError",
}


def _by_file(results: Results) -> dict[Path, list[Tested]]:
    files = defaultdict(list)
    for tested in sorted(results, key=lambda tested: (tested.site.file, tested.site.start, tested.site.id)):
        files[tested.site.file].append(tested)
    return files


def check_reports(stryker_file: Path, html_file: Path, shard: str | None) -> None:
    """A shard may not replace the report of another."""
    others = rf"(?!.{{0,200}}, shard (?!{shard}\b))" if shard else ""
    whose = f" of shard {shard}" if shard else ""
    check_distinct(stryker_file, html_file)
    check_output(
        stryker_file,
        f"a Stryker report{whose}",
        begins_with(rf'.{{0,200}}"framework":\s*\{{\s*"name":\s*"triton-mutate"{others}'),
    )
    check_output(
        html_file,
        f"an HTML report{whose}",
        begins_with(rf"<!doctype html>.{{0,400}}<title>Mutation report{others}.*<h1>Mutation score:"),
    )


def _title(shard: str | None) -> str:
    return "Mutation report" + f", shard {shard}" * bool(shard)


def stryker(results: Results, sources: Mapping[Path, str], shard: str | None = None) -> str:
    def mutant(tested: Tested) -> dict[str, object]:
        site, outcome = tested.site, tested.result
        killing = f"\nIt is killed by {tested.witness.input}" if tested.witness else ""
        start, end = site.edits[0].start, site.edits[-1].end
        shifted = (Edit(edit.start - start, edit.end - start, edit.text) for edit in site.edits)
        return {
            "id": site.id,
            "mutatorName": site.fault,
            "description": all_faults()[site.fault].summary,
            "replacement": apply_edits(sources[site.file][start:end], shifted),
            "location": {
                name: {"line": line, "column": column}
                for name, (line, column) in (("start", site.start), ("end", site.end))
            },
            "status": _STRYKER[outcome.status],
            "statusReason": f"{EXPLANATIONS[outcome.status]}\n{outcome.message}".strip() + killing,
            **({"killedBy": [outcome.test]} if outcome.test and _STRYKER[outcome.status] == "Killed" else {}),
        }

    files = {
        str(file): {"language": "python", "source": sources[file], "mutants": list(map(mutant, mutants))}
        for file, mutants in _by_file(results).items()
    }
    return json.dumps(
        {
            "schemaVersion": "2",
            "thresholds": {"high": 80, "low": 60},
            "framework": {"name": "triton-mutate"},
            "config": {"title": _title(shard)},
            "files": files,
        }
    )


def html(
    results: Results, sources: Mapping[Path, str], score: Score, notes: Sequence[str], shard: str | None = None
) -> str:
    files = []
    for file, mutants in _by_file(results).items():
        by_line = defaultdict(list)
        for tested in mutants:
            by_line[tested.site.line].append(tested)
        files.append(
            {
                "name": file,
                "lines": sources[file].rstrip("\n").split("\n"),
                "mutants": by_line,
                "score": Score.of(mutants),
            }
        )
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True, trim_blocks=True
    )
    return template.render(
        title=_title(shard),
        files=files,
        score=score,
        notes=notes,
        advice=advise(results),
        note_on=note_on,
        explanations=EXPLANATIONS,
        faults=all_faults(),
    )
