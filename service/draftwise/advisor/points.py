"""Convert the core's predictions, in seconds, to response models, in milliseconds."""

from collections.abc import Sequence
from itertools import repeat
from math import isnan
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.planning.speedups import SpeculativePrediction
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step import StepTime
from draftwise.schema.answer import Baseline, Breakdown, Choice, Point

MS = 1e3

_CURVES = TypeAdapter(list[list[Point]])


def build_points(curves: Sequence[Curve]) -> list[list[Point]]:
    """Return the points of each of `curves`. Curves of one grid are converted to lists together."""
    grids = {id(curve.grid_points): curve.grid_points for curve in curves}
    rows = {key: _list_speedup_rows(grid_points) for key, grid_points in grids.items()}
    return _CURVES.validate_python([rows[id(curve.grid_points)][curve.columns] for curve in curves])


def build_best_choice(curve: Curve) -> Choice:
    """Return the candidate of `curve` at its best D, even if it is not worth deploying."""
    fields = {name: value.tolist() for name, value in _get_speedup_fields(curve.best).items()}
    config = curve.candidate.config
    return Choice(**fields, method=config.method, checkpoint=config.checkpoint)


def build_choice(ranking: Ranking) -> Choice:
    """Return the setting to deploy. Method `none` has the best candidate's break-even AL."""
    if ranking.speculates:
        return build_best_choice(ranking.leader)
    break_even = float(ranking.leader.best.break_even_length)
    return Choice(
        **{name: value.tolist() for name, value in _get_point_fields(ranking.chosen).items()},
        decode_speedup=1.0,
        speedup=1.0,
        speedup_interval=(1.0, 1.0),
        break_even_acceptance_length=None if isnan(break_even) else break_even,
        method="none",
        checkpoint=None,
    )


def build_deployment(replica: Replica) -> Deployment:
    """Return the deployment with the engine's version and attention backend filled in."""
    return replica.deployment.model_copy(
        update={
            "engine_version": str(replica.engine.version),
            "attention_backend": replica.attention_backend,
        }
    )


def build_baseline(baseline: Prediction) -> Baseline:
    return Baseline(**_get_performance_fields(baseline), step_ms=MS * baseline.step.decode_s)


def build_breakdown(step: StepTime) -> Breakdown:
    gpu = step.gpu
    return Breakdown(
        linear_ms=MS * (gpu.linear_s + gpu.small_kernels_s),
        attention_ms=MS * (gpu.attention_s + gpu.recurrent_s),
        experts_ms=MS * gpu.experts_s,
        communication_ms=MS * gpu.communication_s,
        head_and_sampling_ms=MS * gpu.head_and_sampling_s,
        drafting_ms=MS * step.draft_s,
        host_ms=MS * np.maximum(step.verify_s - gpu.total_s, 0.0),
    )


def _list_speedup_rows(points: SpeculativePrediction) -> list[dict[str, Any]]:
    columns = _get_speedup_fields(points)
    rows = zip(*[column.tolist() for column in columns.values()], strict=True)
    return list(map(dict, map(zip, repeat(tuple(columns)), rows)))


def _get_performance_fields(prediction: Prediction) -> dict[str, Any]:
    rate = prediction.max_rate_per_s
    rate_fields = {"max_request_rate_per_s": rate} if np.count_nonzero(rate) else {}
    return rate_fields | {
        "tpot_ms": MS * prediction.metrics.tpot_s,
        "ttft_ms": MS * prediction.metrics.ttft_s,
        "output_tokens_per_s": prediction.metrics.tokens_per_s,
        "max_concurrency": prediction.capacity,
        "concurrency": prediction.concurrency,
        "kv_cache_gib": prediction.pool_bytes / GIB,
    }


def _get_point_fields(prediction: Prediction) -> dict[str, Any]:
    return _get_performance_fields(prediction) | {
        "draft_length": prediction.draft_length,
        "acceptance_length": prediction.acceptance_length,
        "verify_ms": MS * prediction.step.verify_s,
        "draft_ms": MS * prediction.step.draft_s,
        "fits": prediction.fits,
    }


def _get_speedup_fields(prediction: SpeculativePrediction) -> dict[str, Any]:
    break_even = prediction.break_even_length
    return _get_point_fields(prediction) | {
        "decode_speedup": prediction.decode_speedup,
        "speedup": prediction.speedup,
        "speedup_interval": np.array([prediction.speedup_low, prediction.speedup_high]).T,
        "break_even_acceptance_length": np.where(np.isnan(break_even), np.array(None), break_even),
    }
