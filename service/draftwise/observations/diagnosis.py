"""Compare an observation with its prediction."""

from collections.abc import Callable
from typing import NamedTuple

from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.speedups import compute_speedup
from draftwise.core.values import Array
from draftwise.observations.causes import Findings, find_causes
from draftwise.observations.runs import (
    compute_measured_speedup,
    compute_time_ratio,
    should_compare_tpot,
)
from draftwise.schema.diagnosis import Cause, Comparison
from draftwise.schema.measurement import Measurement
from draftwise.schema.observations import Observation


class RunComparison(NamedTuple):
    """The fields of a `Diagnosis` that depend only on the run."""

    causes: list[Cause]
    speedup: Comparison
    acceptance_length: Comparison
    baseline_tpot_ms: Comparison
    speculative_tpot_ms: Comparison
    baseline_output_tokens_per_s: Comparison
    speculative_output_tokens_per_s: Comparison
    acceptance_factor: float | None
    step_cost_factor: float | None


def compare_run(
    observation: Observation,
    predicted: Ranking,
    at_measured_length: Ranking,
    write_remedy: Callable[[], str],
) -> RunComparison:
    """Split the gap between measured and predicted speedup into AL and step cost factors.

    Both rankings have only the observed drafter and D, and use no observations. `write_remedy` is
    as in `Findings`.
    """
    replica = predicted.replica
    run, by_tpot = observation.speculative, should_compare_tpot(observation)
    speedup, measured = _compute_speedup(predicted, by_tpot), compute_measured_speedup(observation)
    baseline_factor = compute_time_ratio(observation.baseline, predicted.baseline, by_tpot)
    run_factor = compute_time_ratio(run, at_measured_length.leader.best, by_tpot)
    acceptance_factor = None
    if run and run.acceptance_length and speedup:
        acceptance_factor = _compute_speedup(at_measured_length, by_tpot) / speedup
    step_cost_factor = (baseline_factor or 1.0) / run_factor if run_factor else None
    causes = find_causes(
        Findings(
            observation,
            replica,
            predicted,
            acceptance_factor,
            step_cost_factor,
            baseline_factor,
            write_remedy,
        )
    )

    baseline, point = observation.baseline or Measurement(), predicted.leader.best
    baseline_metrics, speculative_metrics = predicted.baseline.metrics, point.metrics
    return RunComparison(
        speedup=Comparison(predicted=speedup if run else None, measured=measured),
        acceptance_length=_build_comparison(point.acceptance_length, run, "acceptance_length"),
        baseline_tpot_ms=_build_comparison(1e3 * baseline_metrics.tpot_s, baseline, "tpot_ms"),
        speculative_tpot_ms=_build_comparison(1e3 * speculative_metrics.tpot_s, run, "tpot_ms"),
        baseline_output_tokens_per_s=_build_comparison(
            baseline_metrics.tokens_per_s, baseline, "output_tokens_per_s"
        ),
        speculative_output_tokens_per_s=_build_comparison(
            speculative_metrics.tokens_per_s, run, "output_tokens_per_s"
        ),
        acceptance_factor=acceptance_factor,
        step_cost_factor=step_cost_factor,
        causes=causes,
    )


def _compute_speedup(ranking: Ranking, by_tpot: bool) -> float:
    """Return the speedup in TPOT or in throughput, even if requests queue."""
    metrics, baseline = ranking.leader.best.metrics, ranking.baseline.metrics
    if by_tpot:
        return float(baseline.tpot_s / metrics.tpot_s)
    return float(compute_speedup(metrics, baseline, by_latency=False))


def _build_comparison(predicted: Array, run: Measurement | None, metric: str) -> Comparison:
    return Comparison(predicted=predicted if run else None, measured=getattr(run, metric, None))
