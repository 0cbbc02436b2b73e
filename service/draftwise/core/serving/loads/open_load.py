"""An open-loop load: requests arrive at a rate, and every setting reaches its own batch size.

A request is batched with those that arrive during its lifetime. Speculation shortens that lifetime,
and so lowers the batch size. The equilibrium is interpolated on a grid of steady loads.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from draftwise.core.arrays import map_fields
from draftwise.core.serving.front_end import estimate_front_end_s
from draftwise.core.serving.loads.attention_dp_balance import estimate_delay_steps
from draftwise.core.serving.loads.steady_load import build_steady_load
from draftwise.core.serving.memory import compute_capacity, compute_request_limit
from draftwise.core.serving.prediction import Prediction, ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.workload import MAX_CONCURRENCY
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Array, Numbers

_BATCH_GRID = np.array([1.0, *(base * 2**power for power in range(16) for base in (2, 3))])


class _RowInterpolator:
    """Interpolates every column of an array of `row_count` rows at its fractional row `index`."""

    def __init__(self, index: Array, row_count: int) -> None:
        below = np.floor(index).astype(np.intp)
        self._rows = np.array([below, np.minimum(below + 1, row_count - 1)])
        self._columns = np.arange(len(index))
        self._fraction = (index - below)[None]

    def __call__(self, values: Array) -> Array:
        columns = self._columns if values.shape[1] > 1 else 0
        ends = np.asarray(values[self._rows, columns], dtype=float)
        low, high = ends[:1], ends[1:]
        return np.asarray(low + self._fraction * (high - low))


class OpenLoad:
    """Result arrays have one row, and one column per element of `draft`."""

    def __init__(self, replica: Replica, drafter: DrafterCostModel, draft: DraftShape) -> None:
        workload = replica.workload
        self._rate_per_s: Numbers = workload.request_rate_per_s or 0.0
        self._output_tokens = workload.output_tokens
        self._front_end_s = estimate_front_end_s(replica, workload.input_tokens)
        self._gap_variance = 1 / workload.burstiness
        self._length_variance = workload.output_spread**2
        self._prefill_variance = (workload.input_tokens_sd / workload.input_tokens) ** 2
        self._groups = replica.parallelism.attention_data_parallel
        self._planned_steps = replica.overlaps_scheduling
        self._balanced_groups = replica.balanced_groups

        memory_capacity = compute_capacity(replica, drafter, draft.drafted_tokens)
        max_requests = np.minimum(
            memory_capacity, compute_request_limit(replica, draft.budget_tokens)
        )
        max_requests = np.clip(np.atleast_1d(max_requests), 1, MAX_CONCURRENCY)
        self._requests = np.minimum(
            _BATCH_GRID[: _BATCH_GRID.searchsorted(max_requests.max()) + 1, None], max_requests
        )
        steady_replica = replace(
            replica, workload=workload.model_copy(update={"total_requests": None})
        )
        self._grid_load = build_steady_load(steady_replica, self._requests, drafter, draft)

    def with_rate(self, rate_per_s: Numbers) -> "OpenLoad":
        """Return a copy with the same step times at `rate_per_s`, which may differ by column."""
        other = copy(self)
        other._rate_per_s = rate_per_s
        return other

    def compute_metrics(
        self, acceptance_length: Numbers, time_scale: Numbers = 1.0
    ) -> ServingMetrics:
        on_grid = self._grid_load.compute_metrics(acceptance_length, time_scale)
        return self._interpolate_metrics(
            on_grid, self._find_equilibrium(on_grid), acceptance_length, time_scale
        )

    def predict(self, acceptance_length: Numbers = 1.0, time_scale: Numbers = 1.0) -> Prediction:
        """Return the prediction. If the rate is not sustained, `fits` is false at a full batch."""
        on_grid = self._grid_load.predict(acceptance_length, time_scale)
        equilibrium = self._find_equilibrium(on_grid.metrics)
        at_equilibrium = map_fields(equilibrium, on_grid)
        metrics = self._interpolate_metrics(
            on_grid.metrics, equilibrium, acceptance_length, time_scale
        )
        sustained = self._compute_utilization(on_grid.metrics) < 1
        lifetime_s = metrics.ttft_s - self._front_end_s + (self._output_tokens - 1) * metrics.tpot_s
        return replace(
            at_equilibrium,
            concurrency=np.where(sustained, self._rate_per_s * lifetime_s, at_equilibrium.requests),
            fits=sustained & (at_equilibrium.capacity > 0),
            is_eager=at_equilibrium.is_eager > 0.5,
            max_rate_per_s=metrics.peak_tokens_per_s / self._output_tokens,
            metrics=metrics,
        )

    def _find_equilibrium(self, on_grid: ServingMetrics) -> _RowInterpolator:
        """Return an interpolator at the batch that is 1 + the arrivals in a lifetime."""
        lifetime_s = self._requests * self._output_tokens / on_grid.tokens_per_s
        arrivals = self._rate_per_s * lifetime_s
        # Bursty arrivals raise the batch size that a request sees, and regular ones lower it.
        others = arrivals + (self._gap_variance - 1) / 2 * -np.expm1(-arrivals)
        excess = 1 + others - self._requests
        last_index, is_above = len(excess) - 1, excess <= 0
        above = np.where(is_above.any(axis=0), is_above.argmax(axis=0), last_index)
        below = np.maximum(above - 1, 0)
        low, high = excess[[below, above], np.arange(len(above))]
        share = np.divide(low, low - high, out=np.ones_like(low), where=(high <= 0) & (low > high))
        return _RowInterpolator(np.minimum(below + share, last_index), len(excess))

    def _compute_utilization(self, on_grid: ServingMetrics) -> Array:
        peak_tokens_per_s = on_grid.tokens_per_s.max(axis=0, keepdims=True)
        return np.asarray(self._rate_per_s * self._output_tokens / peak_tokens_per_s)

    def _interpolate_metrics(
        self,
        on_grid: ServingMetrics,
        equilibrium: _RowInterpolator,
        acceptance_length: Numbers,
        time_scale: Numbers,
    ) -> ServingMetrics:
        """Return the metrics at `equilibrium`, with queueing delays.

        Above the maximum rate the queue is unbounded, and `ttft_s` excludes its wait.
        `queue_per_token_s` then extrapolates the wait at saturation, so that it stays monotonic.
        """
        tpot_s, utilization = equilibrium(on_grid.tpot_s), self._compute_utilization(on_grid)
        prefill_s = on_grid.ttft_s[:1] - self._front_end_s
        lifetime_s = prefill_s + (self._output_tokens - 1) * tpot_s
        busy_share = -np.expm1(-self._rate_per_s * lifetime_s / self._groups)
        step_wait_s = busy_share * self._compute_ttft_interference_s(
            tpot_s * acceptance_length, equilibrium, time_scale
        )
        prefill_load = np.minimum(self._rate_per_s * prefill_s / self._groups, utilization)
        queue_s = prefill_s * self._estimate_queue_wait(prefill_load, 1.0, self._prefill_variance)
        slot_wait_s = lifetime_s * self._estimate_queue_wait(
            utilization, self._requests[-1], self._length_variance
        )
        queue_s += slot_wait_s
        offered_tokens_per_s = self._rate_per_s * self._output_tokens
        return ServingMetrics(
            tpot_s=tpot_s,
            ttft_s=self._front_end_s
            + prefill_s
            + step_wait_s
            + np.where(utilization < 1, queue_s, 0.0),
            tokens_per_s=offered_tokens_per_s / np.maximum(utilization, 1.0),
            peak_tokens_per_s=offered_tokens_per_s / utilization,
            queue_per_token_s=slot_wait_s * np.maximum(utilization, 1.0) / self._output_tokens,
        )

    def _compute_ttft_interference_s(
        self, mean_step_s: Array, equilibrium: _RowInterpolator, time_scale: Numbers
    ) -> Array:
        """Return the time that other requests add to TTFT.

        A prompt waits for the rest of the running step and for any step already scheduled. Its own
        steps also run the decoding requests and the prompts that arrived with it.
        """
        missed_steps: Numbers = 0.5 + self._planned_steps
        if self._balanced_groups > 1:
            requests, prompts = equilibrium(self._requests), self._rate_per_s * mean_step_s
            missed_steps = missed_steps + estimate_delay_steps(
                self._balanced_groups, requests, prompts
            )
        mixing_s = equilibrium(self._grid_load.mixing_s) * time_scale
        stall_s = mean_step_s - equilibrium(self._grid_load.decode_s) * time_scale
        prompts_s = np.maximum(stall_s, 0.0) * self._gap_variance
        return np.asarray(missed_steps * mean_step_s + mixing_s + prompts_s)

    def _estimate_queue_wait(
        self, utilization: Array, servers: Numbers, service_variance: float
    ) -> Array:
        """Return the mean wait of a G/G/m queue in service times, by Sakasegawa's approximation."""
        load = np.minimum(utilization, 0.999)
        markov_wait = load ** (np.sqrt(2 * (servers + 1)) - 1) / (servers * (1 - load))
        return np.asarray(markov_wait * (self._gap_variance + service_variance) / 2)
