"""Simulate each trial on the same requests, and score it for the decision."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from draftwise.advisor.simulate.trials import Trial
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.decision import Outcome
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.event_counter import EventCounter
from draftwise.core.serving.simulator.intervals import (
    TPOT_TAIL_ERROR,
    TTFT_TAIL_ERROR,
    build_bound_settings,
    compute_interval,
)
from draftwise.core.serving.simulator.simulation import simulate_replications
from draftwise.core.serving.simulator.step_table import build_step_tables
from draftwise.core.serving.simulator.traffic import Traffic
from draftwise.core.serving.time_error import estimate_step_time_error
from draftwise.schema.simulation import Latencies, SimulatedRun, SimulateRequest

MAX_SETTINGS = 32
MAX_EVENTS = 5_000_000
"""The limit of the `EventCounter` that all settings share. An estimate is checked first."""
RUNS_PER_TRIAL = 3
"""The prediction, and the two ends of its intervals."""
MAX_REJECTED_SHARE = 0.01
# A decode worker serves outputs of one token in no time, and ratios of scores must be finite.
_EPSILON = 1e-9

Progress = Callable[[int, int], None]
"""Takes the number of simulated requests and the total."""


class TrialResult(NamedTuple):
    trial: Trial
    run: SimulatedRun


class TrialRunner:
    def __init__(
        self, request: SimulateRequest, traffic: Traffic, progress: Progress, *, by_latency: bool
    ) -> None:
        self._request, self._traffic, self._progress = request, traffic, progress
        self._by_latency = by_latency
        self._load_field = "trace" if traffic.trace else "workload"
        self._events = EventCounter(MAX_EVENTS, self._load_field)
        # A slower run preempts more, so the two ends get more than twice the events.
        self._bound_events = EventCounter(RUNS_PER_TRIAL * MAX_EVENTS, self._load_field)
        self._finished_requests = self._total_requests = 0

    def expect_trials(self, trial_count: int, replica: Replica) -> None:
        """Add `trial_count` trials to the progress total. Raise if they would exceed a limit."""
        traffic = self._traffic
        if trial_count > MAX_SETTINGS:
            raise InvalidInputError(
                f"There are {trial_count} settings to simulate, and the limit is {MAX_SETTINGS}.",
                "drafters",
                remedy="List fewer drafters or draft lengths.",
            )
        chunks = ceil(traffic.workload.input_tokens / replica.chunk_tokens)
        if (events := trial_count * traffic.measured.stop * (2 + chunks)) > MAX_EVENTS:
            raise InvalidInputError(
                f"This needs about {events:,} arrivals, chunks of prompts and endings over its"
                f" {trial_count} settings, and the limit is {MAX_EVENTS:,}.",
                self._load_field,
                remedy="Simulate fewer requests, or list fewer drafters and draft lengths.",
            )
        self._total_requests = self._finished_requests + RUNS_PER_TRIAL * trial_count * len(
            traffic.measured
        )

    def run_trial(self, trial: Trial) -> Outcome[TrialResult]:
        """Simulate `trial` and score it.

        It uses the traffic's own workload, since the simulator models a trace's prefix cache hits.
        """
        traffic, limits = self._traffic, self._request.limits
        replica = replace(trial.config.replica, workload=traffic.workload)
        if replica.limits.max_context_tokens is None:
            replica = replica.with_limits(
                max_context_tokens=replica.target.architecture.max_context_tokens
            )
        setting, seed = trial.setting, self._request.seed
        tables = build_step_tables(replica, setting)
        result = simulate_replications(
            replica, setting, traffic, seed, self._count_request, self._events, tables
        )
        step_error = float(estimate_step_time_error(replica, setting.time_scale))
        bounds = [
            simulate_replications(
                replica, bound, traffic, seed, self._count_request, self._bound_events, tables
            )
            for bound in build_bound_settings(setting, step_error, trial.speedup_errors)
        ]
        ttft_ms, tpot_ms = _summarize_times(result.ttft_s), _summarize_times(result.tpot_s)
        fast_ttft_ms, slow_ttft_ms = (_summarize_times(bound.ttft_s).p99 for bound in bounds)
        fast_tpot_ms, slow_tpot_ms = (_summarize_times(bound.tpot_s).p99 for bound in bounds)
        ttft_interval = compute_interval(ttft_ms.p99, fast_ttft_ms, slow_ttft_ms, TTFT_TAIL_ERROR)
        tpot_interval = compute_interval(tpot_ms.p99, fast_tpot_ms, slow_tpot_ms, TPOT_TAIL_ERROR)
        limit_ratio = max(
            ttft_interval[1] / (limits.ttft_p99_ms or inf),
            tpot_interval[1] / (limits.tpot_p99_ms or inf),
        )
        run = SimulatedRun(
            ttft_ms=ttft_ms,
            tpot_ms=tpot_ms,
            ttft_p99_interval_ms=ttft_interval,
            tpot_p99_interval_ms=tpot_interval,
            output_tokens_per_s=result.tokens_per_s,
            duration_s=result.duration_s,
            prefix_cache_hit_rate=result.cached_tokens / max(result.input_tokens, 1),
            preempted_requests=result.preempted_requests,
            rejected_requests=result.rejected_requests,
            peak_concurrency=result.peak_requests,
            meets_limits=limit_ratio <= 1
            and result.rejected_requests <= MAX_REJECTED_SHARE * len(traffic.measured),
        )
        return Outcome(
            TrialResult(trial, run),
            1 / max(result.latency_s, _EPSILON)
            if self._by_latency
            else result.tokens_per_s + _EPSILON,
            speculates=trial.config.candidate is not None,
            can_start=trial.can_start,
            rejected_requests=result.rejected_requests,
            limit_ratio=limit_ratio,
        )

    def _count_request(self) -> None:
        self._finished_requests += 1
        self._progress(self._finished_requests, self._total_requests)


def _summarize_times(times_s: Sequence[float]) -> Latencies:
    times_ms = 1e3 * np.array(times_s or [0.0])
    p50, p90, p99 = np.percentile(times_ms, [50, 90, 99])
    return Latencies(mean=times_ms.mean(), p50=p50, p90=p90, p99=p99)
