"""The five co-design guidelines, each evaluated in isolation for one ranking."""

from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.planning.regime import (
    compute_bound_length,
    compute_launch_bound_speedup,
    compute_saturation_length,
)
from draftwise.core.serving.memory import compute_capacity
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step import estimate_step_time
from draftwise.core.serving.step_work import Batch
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import MAX_DRAFT_LENGTH

# Guideline 4 assumes that verification is free. It applies while verification adds less than this.
MAX_VERIFICATION_OVERHEAD = 0.25
MIN_LISTED_TILES = 3


@dataclass(frozen=True)
class GuidelineResult:
    applies: bool
    """Whether the deployment is in the regime that the guideline is meant for."""
    draft_length: int
    """The D that this guideline alone selects, even where it does not apply."""


@dataclass(frozen=True)
class LinearLayersResult(GuidelineResult):
    compute_bound_draft_length: int
    """`draft_length` before it is lowered to what memory holds."""
    compute_bound_concurrency: float
    """The concurrency at which the GEMMs become compute-bound without speculation."""
    compute_bound_concurrency_at_best: float
    """The same at the best drafter's best D."""


@dataclass(frozen=True)
class TilesResult(GuidelineResult):
    rows: int
    """G(1 + D) at the best drafter's best D."""
    full_tile_draft_lengths: list[int]


@dataclass(frozen=True)
class LatencyResult:
    layer_ratio: float
    """ρ: the drafter's layers divided by the target's."""
    verification_overhead: float
    """The fraction that verification adds to the target's GPU time."""
    applies: bool = False
    draft_length: int | None = None
    """None if the drafter runs no layers on the GPU."""
    ideal_speedup: float | None = None


def evaluate_linear_layers(replica: Replica, ranking: Ranking) -> LinearLayersResult:
    """Guideline 1: find the D at which the GEMMs become compute-bound, within KV capacity."""
    regime, baseline, leader = ranking.regime, ranking.baseline, ranking.leader
    length = unconstrained_length = compute_bound_length(regime.compute_bound_rows, regime.rows)
    if baseline.fits:
        lengths = np.arange(1.0, min(unconstrained_length, MAX_DRAFT_LENGTH) + 1)
        fits = compute_capacity(replica, leader.candidate.drafter, lengths) >= baseline.concurrency
        if not fits.all():
            length = int(fits.sum())
    concurrency = float(baseline.requests) * regime.compute_bound_rows / regime.rows
    verified_tokens = DraftShape.count_verified_tokens(leader.best_length)
    return LinearLayersResult(
        applies=not regime.attention_dominates,
        draft_length=length,
        compute_bound_draft_length=unconstrained_length,
        compute_bound_concurrency=concurrency,
        compute_bound_concurrency_at_best=concurrency / verified_tokens,
    )


def evaluate_attention(replica: Replica, ranking: Ranking) -> GuidelineResult | None:
    """Guideline 2: find the D that saturates the attention kernel. None without a KV cache."""
    regime = ranking.regime
    if regime.group_size is None:
        return None
    return GuidelineResult(
        applies=regime.attention_dominates and has_shared_kv_reads(replica),
        draft_length=compute_saturation_length(regime.group_size, regime.saturation_rows),
    )


def evaluate_tiles(replica: Replica, ranking: Ranking) -> TilesResult | None:
    """Guideline 3: find the full-tile D nearest to the optimum. None without a KV cache."""
    regime, best_length = ranking.regime, ranking.leader.best_length
    if regime.group_size is None:
        return None
    saturation_length = compute_saturation_length(regime.group_size, regime.saturation_rows)
    full_tile_lengths = filter(regime.is_tile_full, count(saturation_length + 1))
    lengths = list(islice(full_tile_lengths, MIN_LISTED_TILES))
    while lengths[-1] < best_length:
        lengths.append(next(full_tile_lengths))
    is_saturated = regime.attention_dominates and regime.is_past_saturation(best_length)
    return TilesResult(
        applies=is_saturated and has_shared_kv_reads(replica),
        draft_length=min(lengths, key=lambda length: abs(length - best_length)),
        rows=regime.group_size * DraftShape.count_verified_tokens(best_length),
        full_tile_draft_lengths=lengths,
    )


def evaluate_lowest_latency(replica: Replica, ranking: Ranking) -> LatencyResult:
    """Guideline 4: find the D that maximizes `AL / (1 + ρ · passes)` for the best drafter."""
    candidate = ranking.leader.candidate
    layer_ratio = candidate.drafter.depth / replica.target.architecture.depth
    overhead = _compute_verification_overhead(replica, ranking.leader.best, ranking.baseline)
    if not layer_ratio:
        return LatencyResult(layer_ratio, overhead)
    passes = candidate.drafter.count_passes(candidate.draft_lengths)
    speedups = compute_launch_bound_speedup(candidate.acceptance.lengths, layer_ratio, passes)
    return LatencyResult(
        layer_ratio,
        overhead,
        applies=overhead < MAX_VERIFICATION_OVERHEAD,
        draft_length=int(candidate.draft_lengths[speedups.argmax()]),
        ideal_speedup=float(speedups.max()),
    )


def find_highest_acceptance(ranking: Ranking) -> Curve:
    """Guideline 5: return the deployable drafter with the highest AL at its best D."""
    curves = [curve for curve in ranking.curves if curve.deployable] or [ranking.leader]
    return max(curves, key=lambda curve: curve.grid_points.acceptance_length[curve.best_column])


def find_faster_unavailable(ranking: Ranking) -> Curve | None:
    """Guideline 5: return the best unavailable drafter, if it would beat the leader."""
    curve = next((curve for curve in ranking.curves if not curve.candidate.available), None)
    return curve if curve and curve.best_speedup > ranking.leader.best_speedup else None


def find_prediction(ranking: Ranking, draft_length: int) -> Prediction | None:
    """Return the leader's prediction at `draft_length`: the baseline at 0, None if it has none."""
    if draft_length == 0:
        return ranking.baseline
    leader, lengths = ranking.leader, ranking.leader.candidate.draft_lengths.tolist()
    if not leader.candidate.available or draft_length not in lengths:
        return None
    return leader.select_length(draft_length).best


def has_shared_kv_reads(replica: Replica) -> bool:
    """Return whether the verified tokens of a request share one read of its KV cache."""
    context_tokens = replica.workload.context_tokens
    layer = replica.target.find_dominant_attention(context_tokens)
    backend = replica.target.get_attention_backend(context_tokens)
    return layer is not None and layer.shares_kv_reads and backend.shares_kv_reads


def _compute_verification_overhead(
    replica: Replica, point: Prediction, baseline: Prediction
) -> float:
    """Return the fraction that verification adds to the target's GPU time, at equal batch size.

    The batch of `point` differs from the baseline's if memory limits it, or at an arrival rate.
    """
    baseline_gpu_s = _get_unscaled_gpu_s(baseline)
    if point.requests != baseline.requests:
        batch = Batch(np.maximum(point.requests, 1.0), replica.workload.context_tokens)
        baseline_gpu_s = float(estimate_step_time(replica, batch).gpu.total_s)
    return max(0.0, _get_unscaled_gpu_s(point) / baseline_gpu_s - 1)


def _get_unscaled_gpu_s(prediction: Prediction) -> float:
    """Return the GPU time of `prediction` before a `time_scale` below 1 was applied."""
    return float(prediction.step.gpu.total_s / min(float(prediction.time_scale), 1.0))
