"""Finds fault with a call's results with no reference: they must be written, finite, and the same however got."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from triton_mutate.capture import torch_api
from triton_mutate.mutator.check.bench import Bench, Observed, launch_error
from triton_mutate.mutator.check.findings import Place, Symptom
from triton_mutate.mutator.check.reproducers import script_for_call
from triton_mutate.mutator.check.subjects import Fate, Subject, Trial, innermost_place
from triton_mutate.mutator.check.trail import UndefinedLanes
from triton_mutate.mutator.probes import helpers
from triton_mutate.mutator.probes.calls import ALL, GRADIENT, OTHER_CONFIGS, VariedCall
from triton_mutate.mutator.probes.execution import Difference, Execution, TooSlow, difference, execute, rounding_of
from triton_mutate.mutator.probes.tensors import LAYOUTS, Whole, as_array
from triton_mutate.mutator.probes.watching import SMALL_WORK
from triton_mutate.search.cases import Case
from triton_mutate.simulator.observer import Observer

_POISON = (0x7F7F, 0x7F7F7F7F, 0x7F7F7F7F7F7F7F7F)  # what fresh integers hold
_STEPS = (0.02, 0.005, 0.001)  # of finite differences, relative to a tensor's values. Near kinks they disagree
_VALUES = ("large", "zero", "tiny", "far below zero", "far above zero")


class CallSubject(Subject):
    """Besides those of `VariedCall`, a case has the option `config`, and `gradient` or `undefined` to check that.

    With the option `trials`, the autotuner's trial runs come first. Otherwise they are left out.
    """

    def __init__(self, bench: Bench, call: VariedCall) -> None:
        self._bench, self.call, self.domain = bench, call, call.domain
        self._has_nan = False  # from the start, so the values that were drawn for it are not what it takes

    def _execute(
        self, case: Case, *observers: Observer, seed: int = 0, nudge: Any = None
    ) -> tuple[Execution, Observed]:
        bench, program = self._bench, self.call.program(case)

        def adjust(namespace: dict[str, Any]) -> None:
            self.call.require(bench.assumptions, case, namespace)
            if nudge:
                nudge(namespace)

        done = Execution(bench.log.run, TooSlow())
        settings = case.settings
        with bench.observing(settings.get("config") or 0, *observers, trials=bool(settings.get("trials"))) as seen:
            done = execute(self.call.call, program, bench.log, seed, adjust)
        return done, seen

    def attempt(self, case: Case, only: str | None = None) -> Trial:
        done, seen = self._execute(case)
        if done.error and not isinstance(done.error, TooSlow) and done.results and not seen.faults and not case.options:
            self.call.has_backward = False  # the forward pass ran, so it has no other
            done, seen = self._execute(case)
        symptoms = [*seen.faults, *launch_error(done.error, innermost_place(done.error, self._bench))]
        if done.error:
            return Trial(
                Fate.LATE if isinstance(done.error, TooSlow) else Fate.REFUSED, symptoms, seen, done.run.summary
            )
        if not seen.trail.last_store():
            return Trial(Fate.IDLE)
        oracles: dict[str, Callable[..., Iterator[Symptom]]] = {
            "layout": partial(self._unlike, "layout"),
            "autotuning": self._spoiled_by_trials,
            "config": partial(self._unlike, "config"),
            "nan uninitialized": self._not_numbers,
            "undefined_lane": self._undefined_lanes,
            "gradient": self._wrong_gradients,
        }
        for reasons, oracle in oracles.items():
            if (only is None or only in reasons.split()) and (found := list(oracle(case, done, seen))):
                # A kernel that ignores a stride strays outside its view on every line. That is one bug.
                return Trial(Fate.RAN, found if reasons == "layout" else [*symptoms, *found], seen)
        return Trial(Fate.RAN, symptoms, seen)

    def is_misdrawn(self, trial: Trial) -> bool:
        """Integers may have a structure that new ones lack. Then they fault at the very sizes that were seen."""
        has_integers = any(isinstance(spec.values, Whole) for spec in self.call.tensors.values())
        is_faulty = has_integers and any(symptom.is_fault for symptom in trial.symptoms)
        return is_faulty and bool(self._execute(self.domain.anchor)[1].faults)

    def _differs(self, case: Case, first: Execution, second: Execution, seen: Observed) -> Difference | None:
        rounding = 2 * rounding_of(self.call.program(case), seen.sighting.has_products)
        if first.error or second.error or not (found := difference(first.results, second.results, rounding)):
            return None
        is_random = difference(self._execute(case)[0].results, self._execute(case, seed=1)[0].results, rounding)
        return None if is_random and "config" in case.settings else found

    def _place_of(self, expression: str, done: Execution, seen: Observed) -> Place:
        with torch_api.no_modes():
            address = eval(expression, done.namespace).untyped_storage().data_ptr()
        place = seen.trail.last_store(address)
        assert place
        return place

    def _unlike(self, option: str, case: Case, done: Execution, seen: Observed) -> Iterator[Symptom]:
        if not case.settings.get(option) or case.settings.get("trials"):
            return
        usual = case.changed({option: None})
        if not (found := self._differs(case, self._execute(usual)[0], done, seen)):
            return
        place = option == "layout" and seen.trail.first(lambda touch: touch.is_strided)
        lines = (
            *self._lines(usual),
            f"expected = {found.expression}.item()",
            *self._lines(case),
            f"assert_near({found.expression}, expected, tolerance={found.tolerance:.2g})",
        )
        how = "the same values in another layout" if option == "layout" else "another autotune config"
        place = place or self._place_of(found.expression, done, seen)
        yield Symptom(option, place, f"with {how}, {found}", lines=lines)

    def _spoiled_by_trials(self, case: Case, done: Execution, seen: Observed) -> Iterator[Symptom]:
        usual = case.changed({"trials": None})
        if case.settings.get("trials") and (found := self._differs(case, self._execute(usual)[0], done, seen)):
            program = self.call.program(case)
            call = (*program.setup, *program.call)
            check = f"assert_near({found.expression}, expected, tolerance={found.tolerance:.2g})"
            said = (
                f"on the first call, after the autotuner's trial runs, {found}. See `restore_value` and `reset_to_zero`"
            )
            lines = (*call, f"expected = {found.expression}.item()", *call, check)
            yield Symptom("autotuning", self._place_of(found.expression, done, seen), said, lines=lines)

    def _lines(self, case: Case) -> tuple[str, ...]:
        program, config = self.call.program(case), case.settings.get("config")
        return (*[f"use_config({config or 0})"] * ("config" in case.settings), *program.setup, *program.call)

    def _not_numbers(self, case: Case, done: Execution, seen: Observed) -> Iterator[Symptom]:
        def bad(values: np.ndarray) -> np.ndarray:
            return np.isnan(values) if values.dtype.kind == "f" else np.isin(values, _POISON)

        if not (names := [name for name, values in done.results.items() if bad(values).any()]):
            return
        self._bench.live.checks = False
        clean = self._execute(case)[0].results
        self._bench.live.checks = True
        name = next((name for name in names if name in clean and not bad(clean[name]).any()), names[0])
        values = done.results[name]
        places = np.argwhere(bad(values))
        where = f"{len(places)} of the {values.size} elements of `{name}`, from {places[0].tolist()}"
        test = f"{name}.isnan()" if values.dtype.kind == "f" else f"({name} >= {min(_POISON[1], values.max())})"
        lines = (*self._lines(case), f"assert not {test}.any()")
        place = seen.trail.first(lambda touch: touch.stores_nan) or self._place_of(name, done, seen)
        if name in clean and not bad(clean[name]).any():
            lines = ("torch.use_deterministic_algorithms(True, warn_only=True)  # poisons torch.empty", *lines)
            is_spare = values.dtype.kind != "f" and case in self.starts()  # such as the room left in a list of indices
            yield Symptom(
                "uninitialized", place, f"{where}, come from memory that nothing wrote", 1.5 * is_spare, lines
            )
        elif values.dtype.kind == "f" and not self._has_nan:
            self._has_nan = not case.options and case in self.starts()
            yield Symptom("nan", place, f"from finite inputs, {where}, are NaN", 2.0 * self._has_nan, lines)

    def _undefined_lanes(self, case: Case, done: Execution, seen: Observed) -> Iterator[Symptom]:
        def changed_by(places: list[Place]) -> Difference | None:
            return self._differs(case, done, self._execute(case, UndefinedLanes(places))[0], seen)

        places = list(seen.trail.undefined_loads)
        if places and case.settings.get("undefined") and changed_by(places):
            for place in places:
                if found := changed_by([place]):
                    said = f"this load has no `other`, so its masked lanes are undefined. If they are not zero, {found}"
                    yield Symptom("undefined_lane", place, said)

    def _wrong_gradients(self, case: Case, done: Execution, seen: Observed) -> Iterator[Symptom]:
        names = [name.removesuffix(".grad") for name in done.results if name.endswith(".grad")]
        if not case.settings.get("gradient") or "float16" in "".join(self.call.program(case).setup):
            return
        unused = execute(self.call.call, replace(self.call.program(case), call=("out = []",)), self._bench.log)
        for name in names:  # the call may have overwritten its own
            tensor, gradient = eval(name, unused.namespace), done.results[f"{name}.grad"]
            scale = float(np.sqrt(np.square(as_array(tensor)).mean())) or 1.0
            claimed = float((gradient * as_array(helpers.noise_like(tensor, 1))).sum())
            slopes = [self._slope(case, name, _STEPS[0] * scale)]
            margin = 0.05 * max(float(np.linalg.norm(gradient)), abs(slopes[0]))
            if not abs(slopes[0] - claimed) > margin:
                continue
            slopes += [self._slope(case, name, step * scale) for step in _STEPS[1:]]
            if min(abs(slope - claimed) for slope in slopes) > margin + 10 * float(np.ptp(slopes)) + 1e-3:
                said = f"along a random direction, `{name}.grad` gives a slope of {claimed:.5g}, and finite "
                said += f"differences of the forward pass give {slopes[1]:.5g}"
                lines = self._gradient_lines(case, name, _STEPS[1] * scale, margin)
                yield Symptom("gradient", self._place_of(f"{name}.grad", done, seen), said, lines=lines)
                return

    def _slope(self, case: Case, name: str, step: float) -> float:
        """NaN if it cannot be had."""
        program, sums = self.call.program(case), []

        def nudge(step: float, namespace: dict[str, Any]) -> None:
            exec(f"{name}.data.add_({step} * noise_like({name}, 1))", namespace)

        for signed in (step, -step):
            with self._bench.observing():
                forward = replace(program, call=program.call[:1])
                done = execute(self.call.call, forward, self._bench.log, adjust=partial(nudge, signed))
                sums.append(math.nan if done.error else helpers.weighted_sum(done.namespace["out"]))
        return (sums[0] - sums[1]) / (2 * step) if len(sums) == 2 else math.nan

    def _gradient_lines(self, case: Case, name: str, step: float, margin: float) -> tuple[str, ...]:
        program = self.call.program(case)
        forward = (*program.setup, f"{name}.data.add_(step * noise_like({name}, 1))", program.call[0])
        return (
            "expected = 0",
            f"for step in ({step:.3g}, -{step:.3g}):",
            *(f"    {line}" for line in (*forward, "expected += weighted_sum(out) / (2 * step)")),
            *self._lines(case),
            f"assert_near(({name}.grad * noise_like({name}, 1)).sum(), expected, tolerance={margin:.2g})",
        )

    def inputs(self, base: Case, seen: Observed) -> Iterator[Case]:
        call, names = self.call, self.call.tensor_names()
        neighbours = list(self.domain.neighbours(base, seen.sighting.tiles, SMALL_WORK))
        widest: dict[Any, Any] = {"dtype": "float32"} if call.dtype not in ("", "float32") else {}
        exact = widest | {"gradient": True}
        has_gradient = len(call.program(base).call) > 1
        trials = {"config": OTHER_CONFIGS[0], "trials": True}
        layouts = [layout for layout in LAYOUTS if layout != "far apart"]
        changes: list[dict[Any, Any]] = [widest | {"values": (ALL, _VALUES[0])}]
        changes += [{"layout": (ALL, layout)} for layout in layouts[:2]]
        changes += [exact] * has_gradient + [{"config": OTHER_CONFIGS[0]}, trials] * seen.is_tuned
        changes += [change | (exact if has_gradient else {}) for change in call.other_flags()]
        changes += [*({"layout": (ALL, layout)} for layout in layouts[2:]), *call.other_dtypes()]
        changes += [widest | {"values": (ALL, how)} for how in _VALUES[1:]]
        changes += [{"layout": (name, layout)} for layout in layouts[:2] for name in (*names, GRADIENT)]
        changes += [widest | {"values": (name, _VALUES[0])} for name in names]
        changes += [{"undefined": True}] * bool(seen.trail.undefined_loads)
        others = [base.changed(change) for change in changes]
        for index, case in enumerate(neighbours):
            more = [exact] * has_gradient + [{"config": OTHER_CONFIGS[index % 2]}] * seen.is_tuned
            more = more if index < len(base.sizes) else []
            others[3 * index + 2 : 3 * index + 2] = [case, *map(case.changed, more)]
        described = {self.describe(base)}
        for case in others:
            if self.describe(case) not in described or {"config", "gradient", "undefined"} & case.settings.keys():
                described.add(self.describe(case))
                yield case

    def simpler(self, case: Case) -> Iterator[Case]:
        for option in ("layout", "values"):
            whose, how = case.settings.get(option) or ("", "")
            names = [*self.call.tensor_names(), *[GRADIENT] * (option == "layout")] if whose == ALL else []
            yield from (case.changed({option: (name, how)}) for name in names)
        yield from super().simpler(case)

    def strangeness(self, case: Case) -> float:
        return self.call.strangeness(case) + bool(case.settings.get("config")) / 4

    def describe(self, case: Case) -> str:
        return self.call.program(case).description

    def script(self, case: Case, symptom: Symptom, folder: str) -> str:
        lines = symptom.lines or (*self._lines(case), "torch.cuda.synchronize()")
        return script_for_call(symptom, self.call.call, self.call.program(case), lines, Path(folder))
