"""Search for the maximum load that every column of a grid serves within latency limits.

The search is vectorized: every column is probed at its own loads in one call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil, inf

import numpy as np

from draftwise.core.planning.context_limit import can_keep_context_limit
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.speedups import Correction, Corrector
from draftwise.core.serving.loads import Load, build_load
from draftwise.core.serving.loads.open_load import OpenLoad
from draftwise.core.serving.memory import (
    compute_capacity,
    compute_max_concurrency,
    compute_request_limit,
)
from draftwise.core.serving.prediction import ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.time_error import compute_upper_time_scale
from draftwise.core.speculation.draft_shape import NO_DRAFT
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import Array, Mask, Numbers

MAX_REPLICAS = 100_000
# Below this arrival rate a replica is idle, and more replicas would not lower latency.
IDLE_RATE_PER_S = 1e-4
_PROBE_COUNT = 20


@dataclass(frozen=True)
class MeanLimits:
    """Upper limits on mean TPOT and mean TTFT."""

    tpot_s: float = inf
    ttft_s: float = inf

    def is_met(self, metrics: ServingMetrics) -> Mask:
        return (metrics.tpot_s <= self.tpot_s) & (metrics.ttft_s <= self.ttft_s)

    def is_met_at_upper_bound(self, metrics: ServingMetrics) -> Mask:
        """Return whether the rate is sustained within the limits. `metrics` use slow step times."""
        return self.is_met(metrics) & (metrics.tokens_per_s < metrics.peak_tokens_per_s)


@dataclass(frozen=True)
class LimitSearch:
    """Methods return one value per grid column if `speculating`, else one for the baseline."""

    replica: Replica
    grid: Grid
    corrector: Corrector | None
    limits: MeanLimits

    def find_max_throughput_concurrency(
        self, min_tokens_per_s: float, *, speculating: bool
    ) -> tuple[Array, Array]:
        """Return the concurrency of highest throughput within the limits, and that throughput.

        Both are 0 if no load meets the limits. A column is pruned once it cannot beat the other
        columns or `min_tokens_per_s`.
        """
        max_requests = self._compute_max_requests(speculating)
        feasible, infeasible, columns = (
            np.zeros_like(max_requests),
            max_requests + 1,
            np.arange(len(max_requests)),
        )
        best_load, best_tokens_per_s, upper_bound = (
            feasible,
            feasible,
            np.full_like(max_requests, inf),
        )
        while (infeasible - feasible > 1).any():
            loads = np.geomspace(feasible + 1, np.maximum(infeasible - 1, 1), _PROBE_COUNT).round()
            metrics = self._predict_at_concurrency(loads, speculating)
            meets_limits = self.limits.is_met(metrics) & (loads < infeasible)
            # Throughput can fall as the load rises, where a step exceeds the CUDA graph sizes.
            tokens_per_s = meets_limits * metrics.tokens_per_s
            best = tokens_per_s.argmax(axis=0), columns
            best_load = np.where(tokens_per_s[best] > best_tokens_per_s, loads[best], best_load)
            best_tokens_per_s = np.maximum(best_tokens_per_s, tokens_per_s[best])

            feasible = np.maximum(feasible, (meets_limits * loads).max(axis=0))
            infeasible = np.where(loads > feasible, np.minimum(loads, infeasible), infeasible).min(
                axis=0
            )
            # Per-request throughput does not rise with load, which bounds the total.
            per_request = np.where(loads == feasible, metrics.tokens_per_s / loads, inf).min(axis=0)
            upper_bound = np.minimum(upper_bound, per_request * infeasible)
            infeasible = np.where(
                upper_bound > max(min_tokens_per_s, best_tokens_per_s.max()),
                infeasible,
                feasible + 1,
            )
        return best_load, best_tokens_per_s

    def find_min_replicas(self, rate_per_s: float, *, speculating: bool) -> tuple[Array, Array]:
        """Return the minimum replica count for `rate_per_s`, or inf, and the TPOT at that count.

        Step times are at the upper end of their 80% interval.
        """
        predict_at_rate = self._build_rate_predictor(speculating)
        can_run = self._compute_max_requests(speculating) > 0
        feasible = np.full(
            len(can_run), float(min(ceil(rate_per_s / IDLE_RATE_PER_S), MAX_REPLICAS))
        )
        can_run &= self.limits.is_met_at_upper_bound(predict_at_rate(rate_per_s / feasible))[0]
        infeasible = np.where(can_run, 0.0, feasible - 1)
        while (feasible - infeasible > 1).any():
            replicas = np.maximum(np.floor(np.sqrt(feasible * (infeasible + 0.5))), infeasible + 1)
            metrics = predict_at_rate(rate_per_s / replicas)
            meets_limits = self.limits.is_met_at_upper_bound(metrics)[0]
            feasible, infeasible = (
                np.where(meets_limits, replicas, feasible),
                np.where(meets_limits, infeasible, replicas),
            )
        return np.where(can_run, feasible, inf), predict_at_rate(rate_per_s / feasible).tpot_s[0]

    def _compute_max_requests(self, speculating: bool) -> Array:
        """Return the maximum running requests. Higher loads queue, which TPOT does not include."""
        replica, grid, draft = self.replica, self.grid, self.grid.drafters.draft
        max_requests = float(compute_max_concurrency(replica))
        if not speculating:
            return np.array([max_requests])
        memory_capacity = compute_capacity(replica, grid.drafters, draft.drafted_tokens)
        admitted = np.minimum(compute_request_limit(replica, draft.budget_tokens), max_requests)
        usable = np.concatenate(
            [
                candidate.engine_allows
                & candidate.available
                & can_keep_context_limit(replica, candidate)
                for candidate in grid.candidates
            ]
        )
        return np.asarray(usable * np.minimum(memory_capacity, admitted))

    def _predict_at_concurrency(self, loads: Array, speculating: bool) -> ServingMetrics:
        drafters = self.grid.drafters
        return self._predict_metrics(
            lambda: build_load(self.replica, loads),
            lambda: build_load(self.replica, loads, drafters, drafters.draft),
            speculating,
        )

    def _build_rate_predictor(self, speculating: bool) -> Callable[[Array], ServingMetrics]:
        """Return a function from arrival rates to metrics. Step times are computed once."""
        drafters = self.grid.drafters
        get_baseline_load = cache(lambda: OpenLoad(self.replica, NO_DRAFTER, NO_DRAFT))
        get_speculative_load = cache(lambda: OpenLoad(self.replica, drafters, drafters.draft))
        return lambda rates: self._predict_metrics(
            lambda: get_baseline_load().with_rate(rates),
            lambda: get_speculative_load().with_rate(rates),
            speculating,
            lambda time_scale: compute_upper_time_scale(self.replica, time_scale),
        )

    def _predict_metrics(
        self,
        get_baseline_load: Callable[[], Load],
        get_speculative_load: Callable[[], Load],
        speculating: bool,
        adjust_scale: Callable[[Numbers], Numbers] = lambda time_scale: time_scale,
    ) -> ServingMetrics:
        """Return the metrics of one of the two loads. The other is built only for `corrector`."""
        correction, lengths = Correction(), self.grid.acceptance_length
        if self.corrector:
            correction = self.corrector(
                self.grid, get_baseline_load().predict(), get_speculative_load().predict(lengths)
            )
        if speculating:
            return get_speculative_load().compute_metrics(
                lengths, adjust_scale(correction.time_scale)
            )
        return get_baseline_load().compute_metrics(
            1.0, adjust_scale(correction.baseline_time_scale)
        )
