"""A model's pass rates over its episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from triton_mutate.grader.verdict import Outcome
from triton_mutate.mutator.datasets.solve import Metadata


@dataclass
class Rate:
    judged: int = 0
    first_judged: int = 0  # episodes whose first attempt was judged, whatever became of the later ones
    first_try: int = 0
    passed: int = 0
    unverified: int = 0  # these count neither for the model nor against it

    def add(self, episode: Metadata) -> None:
        self.unverified += episode.verdict is Outcome.UNVERIFIED
        self.judged += episode.verdict is not Outcome.UNVERIFIED
        self.passed += episode.verdict is Outcome.PASS
        self.first_try += episode.attempts[0].verdict is Outcome.PASS
        self.first_judged += (
            episode.attempts[0].verdict is not Outcome.UNVERIFIED or episode.verdict is not Outcome.UNVERIFIED
        )


GROUPINGS: dict[str, Callable[[Metadata], str]] = {
    "Fault": lambda episode: episode.fault,
    "Op": lambda episode: episode.op,
    "Difficulty": lambda episode: episode.difficulty,
    "Total": lambda episode: "all",
}


def pass_rates(episodes: Iterable[Metadata], group: Callable[[Metadata], str]) -> dict[str, Rate]:
    rates: dict[str, Rate] = defaultdict(Rate)
    for episode in episodes:
        rates[group(episode)].add(episode)
    return dict(sorted(rates.items()))
