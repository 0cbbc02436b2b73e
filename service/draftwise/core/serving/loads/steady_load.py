"""A closed-loop load, where a finished request is replaced at once."""

import numpy as np

from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.serving.loads.attention_dp_balance import estimate_delay_steps
from draftwise.core.serving.loads.steady_work import SteadyWork, estimate_steady_work
from draftwise.core.serving.prediction import Prediction, ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step import compute_gpu_time, compute_step_time
from draftwise.core.speculation.draft_shape import NO_DRAFT, DraftShape
from draftwise.core.speculation.drafters.base import NO_DRAFTER, DrafterCostModel
from draftwise.core.values import Array, Numbers

# A request's last step drafts past its end, and loses half of its gain on average.
LAST_STEP_LOSS = 0.5


class SteadyLoad:
    """Step times do not depend on acceptance, so they are computed once and reused for any AL."""

    def __init__(self, work: SteadyWork, overheads: EngineOverheads) -> None:
        self._work = work
        self._has_lockstep = np.count_nonzero(work.lockstep_groups - 1)
        self._running = running = np.asarray(work.step.requests)
        self.step = compute_step_time(work.step, overheads)
        self._prefill_s = work.chunks * compute_step_time(work.idle_chunk, overheads).total_s
        full_chunk_s = compute_gpu_time(work.full_chunk, overheads).total_s
        self._extra_chunk_s = work.chunk_share * full_chunk_s
        self._recompute_s = work.recomputed_share * full_chunk_s
        self.decode_s = self.step.decode_s
        self._idle_prefill_s = self._prefill_s + self._recompute_s
        self._decoded_tokens = np.maximum(work.output_tokens - 1, 1.0)
        self._queued_per_running = work.concurrency / running - 1

        # A request is stalled by one prompt per other request. A job's first requests arrive
        # together, so half of those prompts precede their first token.
        self._other_requests = np.maximum(running / work.independent_groups - 1, 0.0)
        early_share = running / (2 * work.total_requests)
        early_prompts = self._other_requests * early_share
        prompt_s = work.chunks * self._extra_chunk_s
        self._start_s = early_prompts * prompt_s
        # The other half is queued too, so lockstep groups prefill it concurrently, one prompt per
        # group. Only the prompts of later waves arrive at random.
        is_lockstep = work.lockstep_groups > 1
        queued_prompts = is_lockstep * np.maximum(running - work.lockstep_groups, 0.0) * early_share
        random_prompts = self._other_requests - (1 + is_lockstep) * early_prompts
        self._stalling_chunks = random_prompts * work.chunks
        self._fixed_stall_s = self._other_requests * self._recompute_s + queued_prompts * prompt_s
        self._busy_share = np.minimum(self._other_requests, 1.0)
        self._before_decode_s = self._idle_prefill_s + self._busy_share * self.decode_s / 2
        mixed_s = work.chunks * self.step.total_s
        self.mixing_s: Array = work.step.mixes_prefill * (mixed_s - self._prefill_s)
        """The time that decoding requests add to a prompt's steps in a mixed batch."""

        self._is_finite_job = work.last_request is not work.step
        if self._is_finite_job:
            self._last_request_step_s = compute_step_time(work.last_request, overheads).decode_s
            max_z_score = _estimate_normal_maximum(self._other_requests + 1)
            self._slowest_lag = np.minimum(overheads.acceptance_spread * max_z_score, 1)

    def compute_metrics(
        self, acceptance_length: Numbers, time_scale: Numbers = 1.0
    ) -> ServingMetrics:
        """Return TPOT, TTFT and throughput at `acceptance_length`, with times scaled by
        `time_scale`.
        """
        work, decoded_tokens = self._work, self._decoded_tokens
        steps = (decoded_tokens - LAST_STEP_LOSS) / acceptance_length + LAST_STEP_LOSS
        steps = np.maximum(steps, 1.0)
        chunks_per_step = self._stalling_chunks / steps
        stall_s = self._compute_prefill_stall_s(chunks_per_step, acceptance_length)
        mean_step_s = self.decode_s + stall_s
        decode_s = steps * mean_step_s + self._fixed_stall_s

        slot_s = request_s = self._before_decode_s + decode_s
        queue_s = self._queued_per_running * request_s
        if self._is_finite_job:
            slot_s = request_s + self._compute_ramp_and_drain_s(steps, acceptance_length)
        tokens_per_s = self._running * work.output_tokens / slot_s
        return ServingMetrics(
            tpot_s=decode_s / decoded_tokens,
            ttft_s=self._idle_prefill_s
            + self._compute_ttft_interference_s(mean_step_s, chunks_per_step)
            + queue_s
            + work.front_end_s / time_scale,
            tokens_per_s=tokens_per_s,
            peak_tokens_per_s=tokens_per_s,
            queue_per_token_s=queue_s / decoded_tokens,
        ).scale_times(time_scale)

    def predict(self, acceptance_length: Numbers = 1.0, time_scale: Numbers = 1.0) -> Prediction:
        """Return the metrics with the step time and capacity, broadcast to one element per case."""
        work, ones = self._work, np.ones_like(self._running)
        return Prediction(
            draft_length=work.step.draft.drafted_tokens * ones,
            budget_tokens=work.step.draft.budget_tokens * ones,
            acceptance_length=acceptance_length * ones,
            concurrency=work.concurrency * ones,
            requests=self._running,
            capacity=work.capacity * ones,
            pool_bytes=work.pool_bytes * ones,
            fits=np.minimum(work.capacity, self._running) >= work.concurrency,
            is_eager=np.asarray(work.step.is_eager),
            max_rate_per_s=0 * ones,
            time_scale=time_scale * ones,
            step=self.step.scale_times(time_scale * ones),
            metrics=self.compute_metrics(acceptance_length, time_scale),
        )

    def _compute_prefill_stall_s(self, chunks_per_step: Array, acceptance_length: Numbers) -> Array:
        """Return a step's mean delay from other requests' prompts, which arrive at random.

        Lockstep groups prefill together more often when there are fewer steps. That is not credited
        to speculation, because a scheduler can balance prompts without it.
        """
        step, stalled_share = self.step, -np.expm1(-chunks_per_step)
        if self._has_lockstep:
            per_token = chunks_per_step / (acceptance_length * self._work.balanced_groups)
            in_lockstep = -np.expm1(-per_token) * acceptance_length
            stalled_share = np.where(self._work.lockstep_groups > 1, in_lockstep, stalled_share)
        extra_chunks = chunks_per_step - stalled_share
        gpu_s = stalled_share * step.prefill_gpu_s + extra_chunks * self._extra_chunk_s
        prefill_s: Array = np.maximum(gpu_s, stalled_share * step.prefill_launch_s)
        return prefill_s + stalled_share * step.admission_s

    def _compute_ttft_interference_s(self, mean_step_s: Array, chunks_per_step: Array) -> Array:
        """Return the time that other requests add to TTFT.

        A prompt misses the step that is already scheduled, and shares its steps with the decoding
        requests and other prompts. A job's first requests also wait for one another.
        """
        work = self._work
        missed_steps = work.planned_steps
        if self._has_lockstep:
            prompts_per_step = chunks_per_step / np.maximum(work.chunks, 1)
            delay_steps = estimate_delay_steps(
                work.balanced_groups, self._running, prompts_per_step
            )
            missed_steps = missed_steps + delay_steps
        prompts_s = chunks_per_step * self._extra_chunk_s * np.maximum(work.chunks / 2, 1.0)
        decode_wait_s = self._busy_share * (missed_steps * mean_step_s + self.mixing_s)
        return np.asarray(decode_wait_s + prompts_s + self._start_s)

    def _compute_ramp_and_drain_s(self, steps: Array, acceptance_length: Numbers) -> Array:
        """Return the per-request cost of a finite job's initial prefill and final drain.

        Staggered requests finish up to half a lifetime apart on average, and the job lasts as long
        as the request with the lowest acceptance.
        """
        waves = self._work.total_requests / self._running
        staggered = np.minimum(waves - 1, 1.0) / 2
        slowest = self._slowest_lag * (1 - 1 / acceptance_length)
        drain_steps = (staggered + slowest) / waves * (steps - 1)
        return np.asarray(self._start_s + drain_steps * self._last_request_step_s)


def build_steady_load(
    replica: Replica,
    concurrency: Numbers,
    drafter: DrafterCostModel = NO_DRAFTER,
    draft: DraftShape = NO_DRAFT,
) -> SteadyLoad:
    return SteadyLoad(
        estimate_steady_work(replica, drafter, draft, concurrency), replica.engine.overheads
    )


def _estimate_normal_maximum(count: Array) -> Array:
    """Return the expected maximum of `count` standard normal values.

    It uses Blom's plotting position and Tukey's approximation of the quantile.
    """
    position = (count - 0.375) / (count + 0.25)
    return 4.91 * (position**0.14 - (1 - position) ** 0.14)
