"""A finite job with variable output lengths, whose longest requests finish at a small batch."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from draftwise.core.serving.loads.steady_load import build_steady_load
from draftwise.core.serving.prediction import Prediction, ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step import estimate_step_time
from draftwise.core.serving.step_work import Batch
from draftwise.core.serving.workload import compute_lognormal_sigma
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Array, Numbers

_STAGE_COUNT = 8
_Z_SCORES = np.linspace(-5, 5, 201)
_NORMAL_CDF = np.array([NormalDist().cdf(deviation) for deviation in _Z_SCORES])


class LongTailJob:
    """Models the job's last wave as stages of decreasing batch size."""

    def __init__(
        self, replica: Replica, concurrency: Numbers, drafter: DrafterCostModel, draft: DraftShape
    ) -> None:
        workload = replica.workload
        self._uniform_load = build_steady_load(replica, concurrency, drafter, draft)
        self._output_tokens = workload.output_tokens
        self._running = running = self._uniform_load.predict().requests
        self._last_wave_share = running / (workload.total_requests or 1)

        # The requests that remain after each stage fall geometrically, from all to none.
        exponents = np.linspace(1, 0, _STAGE_COUNT + 1).reshape(-1, *[1] * running.ndim)
        remaining = (running + 1) ** exponents - 1
        batches = np.maximum((remaining[:-1] + remaining[1:]) / 2, 1.0)
        lengths = np.diff(
            _compute_length_quantiles(remaining, running, workload.output_spread), axis=0
        )
        lengths *= running / (batches * lengths).sum(axis=0)

        batch_sizes = batches.round().reshape(-1, *running.shape[1:])
        batch = Batch(batch_sizes, workload.context_tokens, None, drafter, draft)
        steps_s = estimate_step_time(replica, batch).decode_s.reshape(batches.shape)
        self._wave_step_s = (lengths * steps_s).sum(axis=0)
        """The last wave's duration, divided by the step count of a mean-length request."""
        self._mean_step_s = (batches * lengths * steps_s).sum(axis=0) / running

    def compute_metrics(
        self, acceptance_length: Numbers, time_scale: Numbers = 1.0
    ) -> ServingMetrics:
        uniform, step_s = (
            self._uniform_load.compute_metrics(acceptance_length),
            self._uniform_load.step.decode_s,
        )
        steps_per_token = self._last_wave_share / acceptance_length
        token_s = self._running / uniform.tokens_per_s + steps_per_token * (
            self._wave_step_s - step_s
        )
        tokens_per_s = self._running / token_s
        tpot_s = uniform.tpot_s + steps_per_token * (self._mean_step_s - step_s)
        return replace(
            uniform, tpot_s=tpot_s, tokens_per_s=tokens_per_s, peak_tokens_per_s=tokens_per_s
        ).scale_times(time_scale)

    def predict(self, acceptance_length: Numbers = 1.0, time_scale: Numbers = 1.0) -> Prediction:
        """Return the prediction. Its `step` is that of the full batch."""
        uniform = self._uniform_load.predict(acceptance_length, time_scale)
        return replace(uniform, metrics=self.compute_metrics(acceptance_length, time_scale))


def _compute_length_quantiles(remaining: Array, running: Array, spread: float) -> Array:
    """Return the length, relative to the mean, at which `remaining` of `running` outputs remain.

    Output lengths are lognormal with the coefficient of variation `spread`.
    """
    sigma = compute_lognormal_sigma(spread)
    finished_share = (running - remaining - 0.375) / (running + 0.25)  # Blom's position
    z_score = np.interp(finished_share, _NORMAL_CDF, _Z_SCORES)
    lengths: Array = np.exp(sigma * z_score - sigma**2 / 2)
    lengths[0] = 0.0
    return np.maximum.accumulate(lengths, axis=0)
