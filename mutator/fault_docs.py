"""Each fault's sheet, as Markdown. `python -m triton_mutate.mutator.fault_docs` prints docs/faults.md."""

from triton_mutate.grader.formats.manifest import Sheet
from triton_mutate.mutator.examples import as_diff
from triton_mutate.mutator.fault import Fault
from triton_mutate.mutator.faults import all_faults


def link(bug: str) -> str:
    return "https://github.com/" + bug.replace("@", "/commit/").replace("#", "/issues/")


def facts(fault: Sheet) -> str:
    rows = {
        "Symptom": fault.symptom,
        "Cause": fault.cause,
        "Fix": fault.fix,
        "Exposed by": fault.exposed_by and f"{fault.exposed_by[0].upper()}{fault.exposed_by[1:]}.",
        "Graded as": ", ".join(f"`{reason}`" for reason in fault.predicts),
        "A public bug of this kind": fault.seen_in and f"[{fault.seen_in}]({link(fault.seen_in)})",
    }
    return "".join(f"- **{label}:** {text}\n" for label, text in rows.items() if text)


def sheet(fault: Fault) -> str:
    example = f"```diff\n{as_diff(fault.matches[0])}\n```"
    return f"## {fault.name}\n\n{fault.summary}\n\n{example}\n\n{facts(fault.sheet)}"


def _use(fault: Fault) -> str:
    return fault.task + " (by name)" * (not fault.makes_exercises)


def page() -> str:
    faults = sorted(all_faults().values(), key=lambda fault: (fault.kind, fault.name))
    index = "".join(f"| {fault.kind} | [{fault.name}](#{fault.name}) | {_use(fault)} |\n" for fault in faults)
    return (
        "# Faults\n\n"
        "`mutate faults NAME` shows any of these sheets. The page is generated from `mutator/faults/` by\n"
        "`python -m triton_mutate.mutator.fault_docs > docs/faults.md`. The public bugs' kinds are model-labelled.\n"
        "`mutate scan` and `mutate test` use them all. `mutate generate` uses some only if `--fault` names them.\n\n"
        f"| Kind | Fault | Task |\n|---|---|---|\n{index}\n" + "\n".join(map(sheet, faults))
    )


if __name__ == "__main__":
    print(page(), end="")
