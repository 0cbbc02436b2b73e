"""Evaluate a trained head as `/recommend` does, and price its return."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from draftwise.advisor.evaluation import Evaluation, evaluate_scenario
from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.advisor.training.runs import Run, is_reused_head
from draftwise.catalog.training_fit import load_training_fit
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.planning.speedups import compute_speedup
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.training.payback import Fleet, Interval, divide_intervals, remove_shared_error
from draftwise.schema.request import DrafterRequest
from draftwise.schema.training import TrainingOption


class EvaluatedRun(NamedTuple):
    run: Run
    drafter: DrafterRequest
    evaluation: Evaluation
    gain: float
    """The speedup over the best setting without training."""

    @property
    def curve(self) -> Curve:
        return self.evaluation.ranking.leader


class Prices(NamedTuple):
    training_gpu_per_hour: float | None
    serving_hours_per_training_hour: float
    """The hours of a serving GPU that cost as much as one hour of a training GPU."""


def evaluate_run(run: Run, scenario: Scenario, existing: Ranking) -> EvaluatedRun:
    """Evaluate the head of `run` as the only drafter of `scenario`'s request."""
    job, request = run.head.job, scenario.request
    max_length = min(
        request.max_draft_length, job.shape.max_draft_length or request.max_draft_length
    )
    curve = scenario.catalog.priors.curves[job.method]
    (lengths,) = curve.compute_lengths(np.array([run.level.value]), max_length).round(4).tolist()
    acceptance = ExplicitAcceptance(length_by_draft_length=dict(enumerate(lengths, start=1)))
    drafter = run.head.drafter.model_copy(update={"acceptance": acceptance})
    request = request.model_copy(update={"drafters": [drafter]})
    evaluation = evaluate_scenario(
        require_scenario(request, scenario.catalog, scenario.scope, scenario.command)
    )
    metrics = evaluation.ranking.leader.best.metrics
    gain = compute_speedup(metrics, existing.chosen.metrics, existing.by_latency)
    return EvaluatedRun(run, drafter, evaluation, float(gain))


def build_option(
    evaluated: EvaluatedRun, baseline: Evaluation, fleet: Fleet, prices: Prices
) -> TrainingOption:
    run, existing = evaluated.run, baseline.ranking
    curve, trained, inherited = _apply_level_intervals(
        evaluated, [run.total_level, run.level, run.inherited_level]
    )
    job, acceptance = run.head.job._replace(dataset=run.dataset), _get_acceptance(curve)
    speedup, hours = _get_speedup(curve), run.hours
    existing_speedup = (
        _get_speedup(existing.choice.curve) if existing.choice.curve else Interval(1, 1, 1)
    )
    if (initial := run.head.initial) and _shares_acceptance_error(baseline, initial):
        remaining = remove_shared_error(
            existing_speedup, _get_acceptance(initial), _get_acceptance(inherited)
        )
        ratio = divide_intervals(_get_speedup(trained), remaining)
    else:
        ratio = divide_intervals(speedup, existing_speedup)
    throughput_gain = float(compute_speedup(curve.best.metrics, existing.chosen.metrics, False))
    serving_hours = hours.total * prices.serving_hours_per_training_hour
    cost_factor, price = load_training_fit().cost.interval_factor, prices.training_gpu_per_hour
    return TrainingOption(
        method=job.method,
        initial_checkpoint=job.initial_checkpoint,
        layers=job.shape.layers or 1,
        draft_vocab_size=job.shape.vocab_size or job.target.vocab_size,
        samples=round(run.dataset.samples),
        tokens_per_sample=run.dataset.sample_tokens,
        epochs=run.dataset.epochs,
        data_generation_gpu_hours=hours.generation,
        training_gpu_hours=hours.training,
        hidden_states_gpu_hours=hours.hidden_states,
        gpu_hours=hours.total,
        gpu_hours_interval=(hours.total / cost_factor, hours.total * cost_factor),
        cost=price and price * hours.total,
        draft_length=curve.best_length,
        acceptance_length=acceptance.value,
        acceptance_length_interval=acceptance[1:],
        speedup=speedup.value,
        speedup_interval=speedup[1:],
        gain=evaluated.gain,
        gain_interval=ratio.rescale(evaluated.gain)[1:],
        throughput_gain=throughput_gain,
        gpus_saved=fleet.count_saved_gpus(throughput_gain),
        payback_days=fleet.compute_payback_days(serving_hours, throughput_gain),
        payback_days_interval=fleet.compute_payback_interval(
            serving_hours, cost_factor, ratio.rescale(throughput_gain)
        ),
        break_even_replicas=None,
        drafter=evaluated.drafter,
        trainer=run.head.trainer and run.head.trainer.write_config(job),
    )


def _apply_level_intervals(evaluated: EvaluatedRun, levels: Sequence[Interval]) -> list[Curve]:
    """Return the curve at the same D for each of `levels`, with that interval for its exact AL."""
    scenario, candidate = evaluated.evaluation.scenario, evaluated.curve.candidate
    lengths = candidate.draft_lengths.astype(np.intp)
    prior, candidates = scenario.catalog.priors.curves[candidate.config.method], []
    for level in levels:
        low, high = prior.compute_lengths(np.array(level[1:]), int(lengths.max()))[:, lengths - 1]
        acceptance = replace(candidate.acceptance, low=low, high=high)
        candidates.append(replace(candidate, acceptance=acceptance))
    (ranking,) = scenario.rank([scenario.replica.workload.concurrency], candidates)
    return [curve.select_length(evaluated.curve.best_length) for curve in ranking.all_curves]


def _shares_acceptance_error(existing: Evaluation, initial: Curve) -> bool:
    """Return whether `existing` chooses `initial`, or both are unmeasured base-model heads."""
    chosen = existing.ranking.choice.curve
    return chosen is not None and (
        chosen.candidate.config == initial.candidate.config
        or all(
            curve.candidate.has_published_acceptance and is_reused_head(existing.scenario, curve)
            for curve in (chosen, initial)
        )
    )


def _get_acceptance(curve: Curve) -> Interval:
    estimate, index = curve.candidate.acceptance, curve.best_index
    return Interval(estimate.lengths[index], estimate.low[index], estimate.high[index])


def _get_speedup(curve: Curve) -> Interval:
    best = curve.best
    return Interval(float(best.speedup), float(best.speedup_low), float(best.speedup_high))
