"""What to do about the missed mutants, most useful first. The terminal and the HTML report both show this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.suite.results import Status, Tested

_PRECISION = (Kind.LOW_PRECISION, Kind.NARROWING_CAST, Kind.TF32)
_JUDGES = {
    "test": "Your own test fails on them at these parameters.",
    "original": "They give another result than the original on this input.",
    "simulator": "Only the simulator's checks show them on this input.",
    "analysis": "This size was worked out, and is too large to run here.",
}


@dataclass(frozen=True)
class Advice:
    heading: str
    input: str
    explanation: str
    mutants: Sequence[Tested]

    @property
    def facts(self) -> list[str]:
        return list(dict.fromkeys(fact for mutant in self.mutants for fact in mutant.facts))


def is_about_precision(mutant: Tested) -> bool:
    """It changed results, and they stayed within the suite's own tolerance."""
    return all_faults()[mutant.site.fault].kind in _PRECISION and not mutant.result.message


def advise(mutants: Sequence[Tested]) -> list[Advice]:
    by_input: dict[str, list[Tested]] = defaultdict(list)
    by_function: dict[str, list[Tested]] = defaultdict(list)
    others: list[Tested] = []
    for mutant in sorted(mutants, key=lambda mutant: (mutant.site.file, mutant.site.start, mutant.site.id)):
        if mutant.status is Status.NO_COVERAGE:
            by_function[f"{mutant.site.file}:{mutant.site.scope.start}"].append(mutant)
        elif mutant.status is Status.SURVIVED:
            (by_input[mutant.witness.input] if mutant.witness else others).append(mutant)
    first, sizes, last = list[Advice](), list[Advice](), list[Advice]()
    for given, group in sorted(by_input.items(), key=lambda item: -sum(not is_about_precision(m) for m in item[1])):
        judges = {mutant.witness.judge for mutant in group if mutant.witness}
        judge = next(judge for judge in _JUDGES if judge in judges)
        place = last if all(map(is_about_precision, group)) else sizes if judge == "analysis" else first
        heading = "Within your tolerance, until you test" if place is last else "Test"
        place.append(Advice(f"{heading} this input ({_count(group)})", given, _JUDGES[judge], group))
    first += [
        Advice(f"Launch this function ({_count(group)})", place, "No test that passes does.", group)
        for place, group in by_function.items()
    ]
    if group := [mutant for mutant in others if not is_about_precision(mutant)]:
        sizes.append(Advice(f"No killing input was found ({_count(group)})", "", "Some may be harmless.", group))
    if group := list(filter(is_about_precision, others)):
        explanation = "They lose precision, but less than the tests allow."
        last.append(Advice(f"Within your tolerance ({_count(group)})", "", explanation, group))
    return [*first, *sizes, *last]


def note_on(mutant: Tested) -> str:
    """One line under a missed mutant."""
    if mutant.witness:
        return mutant.witness.effect
    unexercised = f"{mutant.result.message.capitalize()}. " * bool(mutant.result.message)
    return f"{unexercised}To expose it, test with {all_faults()[mutant.site.fault].exposed_by}."


def _count(group: Sequence[Tested]) -> str:
    return f"{len(group)} mutant{'s' * (len(group) > 1)}"
