"""Runs with precomputed kernel times, so that evaluating new overheads takes a millisecond."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.catalog.catalog import Catalog
from draftwise.core.arrays import map_fields
from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.kernels.calibration import WIDENING_BY_BASIS
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.server_config import select_step_tokens
from draftwise.core.planning.speedups import compute_speedup
from draftwise.core.serving.loads.steady_load import SteadyLoad
from draftwise.core.serving.loads.steady_work import SteadyWork, estimate_steady_work
from draftwise.core.speculation.draft_shape import NO_DRAFT, DraftShape
from draftwise.core.speculation.drafter_batch import estimate_max_draft_slowdown
from draftwise.core.speculation.drafters.base import NO_DRAFTER, Drafter
from draftwise.core.speedup import (
    compute_speedup_interval,
    estimate_timing_error,
)
from draftwise.core.values import Array, Engine, Mask
from tools.accuracy.runs import Run

Overheads = Mapping[Engine, EngineOverheads]


class Predictions(NamedTuple):
    """One value for each run."""

    speedup: Array
    step_ratio: Array
    baseline_tpot_ms: Array
    baseline_tokens_per_s: Array
    tpot_ms: Array


@dataclass(frozen=True)
class Cases:
    """Precomputed inputs of the predictions. Each field holds one value per run."""

    baseline: SteadyWork
    speculative: SteadyWork
    acceptance_length: Array
    low_acceptance: Array
    high_acceptance: Array
    draft_slowdown: Array
    """The worst-case factor on draft time, if the head's shape is unknown."""
    by_latency: Mask
    widening: Array
    """The interval's widening factor, which depends on the timing basis."""

    def predict(self, overheads: EngineOverheads) -> Predictions:
        baseline_load = SteadyLoad(self.baseline, overheads)
        speculative_load = SteadyLoad(self.speculative, overheads)
        baseline, metrics = (
            baseline_load.compute_metrics(1.0),
            speculative_load.compute_metrics(self.acceptance_length),
        )
        return Predictions(
            speedup=compute_speedup(metrics, baseline, self.by_latency),
            step_ratio=speculative_load.step.decode_s / baseline_load.step.decode_s,
            baseline_tpot_ms=1e3 * baseline.tpot_s,
            baseline_tokens_per_s=baseline.tokens_per_s,
            tpot_ms=1e3 * metrics.tpot_s,
        )

    def compute_intervals(self, overheads: EngineOverheads) -> tuple[Array, Array]:
        """Compute the lower and upper bounds of each speedup."""
        predicted = self.predict(overheads)
        baseline = SteadyLoad(self.baseline, overheads).compute_metrics(1.0)
        speculative_load = SteadyLoad(self.speculative, overheads)
        at_low, at_high = (
            compute_speedup(speculative_load.compute_metrics(length), baseline, self.by_latency)
            for length in (self.low_acceptance, self.high_acceptance)
        )
        step = speculative_load.step
        at_low /= 1 + (self.draft_slowdown - 1) * step.draft_s / step.decode_s
        error = self.widening * estimate_timing_error(
            predicted.step_ratio, overheads.error_floor, overheads.error_slope, "calibrated"
        )
        max_speedup = np.add(1, self.speculative.step.draft.drafted_tokens)
        return compute_speedup_interval(predicted.speedup, at_low, at_high, error, max_speedup)


class CaseBuilder:
    """Builds `Cases` with caching, since runs share baselines and modes share runs."""

    def __init__(self) -> None:
        self._work_cache: dict[object, SteadyWork] = {}
        self._case_cache: dict[object, Cases] = {}

    def build_cases(
        self, runs: Sequence[Run], catalog: Catalog, *, given_acceptance: bool
    ) -> Cases:
        cases = []
        for run in runs:
            result = run.speculation
            uses_priors = result and not (given_acceptance and result.acceptance_length)
            factors = catalog.kernel_factors.get(catalog.get_gpu(run.gpu).architecture or "")
            key = run, factors, catalog.priors if uses_priors else None
            if key not in self._case_cache:
                self._case_cache[key] = self._build_case(run, catalog, given_acceptance)
            cases.append(self._case_cache[key])
        return map_fields(lambda *values: np.array(values), *cases)

    def _build_case(self, run: Run, catalog: Catalog, given_acceptance: bool) -> Cases:
        scenario = build_run_scenario(run, catalog, given_acceptance=given_acceptance)
        replica = scenario.replica
        baseline = speculative = self._compute_work(run, scenario, NO_DRAFTER, NO_DRAFT)
        length = low = high = slowdown = np.ones(1)
        if run.speculation:
            candidate = _select_best_candidate(scenario)
            draft = map_fields(lambda value: np.ravel(value).item(), candidate.draft)
            speculative = self._compute_work(run, scenario, candidate.drafter, draft)
            acceptance = candidate.acceptance
            length, low, high = acceptance.lengths, acceptance.low, acceptance.high
            groups = replica.parallelism.attention_data_parallel
            group_requests = np.atleast_1d(speculative.step.requests) / groups
            slowdown = estimate_max_draft_slowdown(
                candidate.drafter, group_requests, run.workload.context_tokens
            )
        fits = np.greater_equal(baseline.step.requests, baseline.concurrency)
        return Cases(
            baseline=baseline,
            speculative=speculative,
            acceptance_length=length[0],
            low_acceptance=low[0],
            high_acceptance=high[0],
            draft_slowdown=slowdown[0],
            by_latency=fits & (run.objective == "latency"),
            widening=np.asarray(WIDENING_BY_BASIS[replica.timer.basis]),
        )

    def _compute_work(
        self, run: Run, scenario: Scenario, drafter: Drafter, draft: DraftShape
    ) -> SteadyWork:
        factors = scenario.replica.timer.factors
        key = run.model, run.gpu, factors, run.deployment, run.workload, drafter, draft
        if key not in self._work_cache:
            concurrency = run.workload.concurrency
            self._work_cache[key] = estimate_steady_work(
                scenario.replica, drafter, draft, concurrency
            )
        return self._work_cache[key]


def build_run_scenario(run: Run, catalog: Catalog, *, given_acceptance: bool) -> Scenario:
    """Build the scenario of `run`, with the step limit raised to what its model needs to start."""
    scenario = require_scenario(run.build_request(given_acceptance=given_acceptance), catalog)
    step_tokens = select_step_tokens(scenario.replica, None, 0)
    if step_tokens == scenario.replica.chunk_tokens:
        return scenario
    return replace(scenario, replica=scenario.replica.with_limits(max_step_tokens=step_tokens))


def _select_best_candidate(scenario: Scenario) -> DrafterCandidate:
    """Return the top-ranked candidate, as the service does when a run names no checkpoint."""
    if len(scenario.candidates) == 1:
        return scenario.candidates[0]
    return scenario.rank([scenario.request.workload.concurrency])[0].leader.candidate


def stack_overheads(overheads: Sequence[EngineOverheads]) -> EngineOverheads:
    """Stack `overheads` into one instance whose fields are arrays."""
    fields: dict[str, Any] = {
        name: np.array([vars(item)[name] for item in overheads])
        for name in EngineOverheads.model_fields
    }
    return EngineOverheads.model_construct(**fields)
