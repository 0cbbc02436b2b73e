"""The training runs of one head: their data, GPU-hours and predicted acceptance level."""

from collections.abc import Sequence
from math import floor, hypot
from typing import NamedTuple

from draftwise.advisor.evaluation import Evaluation
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.training.heads import Head
from draftwise.catalog.training_fit import load_training_fit
from draftwise.core.model.names import get_model_key
from draftwise.core.planning.optimizer import Curve
from draftwise.core.serving.workload import Workload
from draftwise.core.training.cost import (
    GpuHours,
    TargetRates,
    compute_flops_per_token,
    estimate_gpu_hours,
)
from draftwise.core.training.learning_curve import (
    estimate_prior_level,
    estimate_traffic_shift,
    resize_level,
)
from draftwise.core.training.payback import Interval
from draftwise.core.training.plan import Dataset
from draftwise.schema.training import TrainingSpace

# The ranges of the published runs.
SCRATCH_SAMPLES = (10_000, 30_000, 100_000, 300_000, 1_000_000)
ADAPTATION_SAMPLES = (4_000, 16_000, 64_000, 128_000)
SCRATCH_EPOCHS = (1.0, 3.0, 6.0)
ADAPTATION_EPOCHS = (1.0, 3.0)
_MIN_BUDGET_SAMPLES = 1000
_MAX_DEFAULT_SAMPLE_TOKENS = 32_768
_MIN_COST_STEP = 1.8
"""A searched run is kept if it costs this multiple of the previous one."""


class Run(NamedTuple):
    head: Head
    dataset: Dataset
    hours: GpuHours
    level: Interval
    """Its interval has the error of training alone."""
    inherited_level: Interval
    """The level if the initial head is at an end of its interval. A new head has no such error."""

    @property
    def total_level(self) -> Interval:
        """The level with both errors, which are independent."""
        (value, low, high), inherited = self.level, self.inherited_level
        down = hypot(value - low, value - inherited.low)
        return Interval(value, value - down, value + hypot(high - value, inherited.high - value))


def build_sample(workload: Workload, tokens_per_sample: float | None) -> Dataset:
    """Return one sample, which is split into prompt and response as `workload` is."""
    tokens = tokens_per_sample or min(workload.full_tokens, _MAX_DEFAULT_SAMPLE_TOKENS)
    response_tokens = tokens * workload.output_tokens / workload.full_tokens
    response_tokens = max(1.0, min(response_tokens, tokens - 1))
    return Dataset(1, max(1.0, tokens - response_tokens), response_tokens, 1)


def list_runs(
    existing: Evaluation, head: Head, space: TrainingSpace, rates: TargetRates, traffic_shift: float
) -> list[Run]:
    """Return the runs of `head` within the budget that no cheaper run matches, cheapest first."""
    scenario, fit, job = existing.scenario, load_training_fit(), head.job
    flops = compute_flops_per_token(job.shape, scenario.replica.target)
    reference, low_reference = (
        level + traffic_shift for level in _estimate_reference_levels(scenario, head)
    )
    initial_levels = _solve_levels(scenario, head.initial) if head.initial else (None, None, None)

    def build_run(samples: float, epochs: float) -> Run:
        dataset = job.dataset._replace(samples=samples, epochs=epochs)
        inherited = Interval(
            *(
                fit.curve.predict_level(job.method, reference, dataset, initial)
                for initial in initial_levels
            )
        )
        low = fit.curve.predict_level(job.method, low_reference, dataset, initial_levels[0])
        level = Interval(
            inherited.value, low - fit.curve.spread, inherited.value + fit.curve.spread
        )
        hours = estimate_gpu_hours(dataset, flops, rates, fit.cost)
        return Run(head, dataset, hours, level, inherited)

    sample_counts = ADAPTATION_SAMPLES if head.initial else SCRATCH_SAMPLES
    epoch_counts = ADAPTATION_EPOCHS if head.initial else SCRATCH_EPOCHS
    runs, budget = [], space.budget_gpu_hours
    for epochs in (space.epochs,) if space.epochs else epoch_counts:
        counts = [space.samples] if space.samples else list(sample_counts)
        if budget and not space.samples:
            affordable = 100 * floor(budget / build_run(100, epochs).hours.total)
            counts += [affordable] if _MIN_BUDGET_SAMPLES <= affordable < max(counts) else []
        runs += [build_run(count, epochs) for count in counts]
    return _select_pareto_runs([run for run in runs if not budget or run.hours.total <= budget])


def estimate_measured_shift(existing: Evaluation) -> float:
    """Return the mean change in level that the heads measured on this traffic imply."""
    scenario = existing.scenario
    workload, priors = scenario.replica.workload, scenario.catalog.priors
    shifts = [
        estimate_traffic_shift(
            _solve_levels(scenario, curve).value,
            estimate_prior_level(priors, curve.candidate.config.method, workload),
            is_reused=is_reused_head(scenario, curve),
        )
        for curve in existing.ranking.all_curves
        if curve.candidate.drafter.reads_hidden_states
        and curve.candidate.available
        and not curve.candidate.has_published_acceptance
    ]
    return sum(shifts) / len(shifts) if shifts else 0.0


def is_reused_head(scenario: Scenario, curve: Curve) -> bool:
    """Return whether the drafter of `curve` is a head that was trained for another model."""
    model, candidate = scenario.model, curve.candidate
    if not candidate.drafter.reads_hidden_states:
        return False
    if entry := scenario.catalog.match_drafter(candidate.config.checkpoint or ""):
        return get_model_key(model.name or "") not in map(get_model_key, entry.targets)
    return model.base_model is not None


def _estimate_reference_levels(scenario: Scenario, head: Head) -> tuple[float, float]:
    """Return the level of a published head of this shape, and the one for the interval's low end.

    Published heads lose acceptance on long contexts. A head trained on such contexts is assumed
    not to, but no published run shows that, so the low end keeps the loss.
    """
    workload, priors, job = scenario.replica.workload, scenario.catalog.priors, head.job
    short = Workload(domain=workload.domain, temperature=workload.temperature)
    covers_context = job.dataset.sample_tokens >= workload.context_tokens
    level, low = (
        resize_level(
            estimate_prior_level(priors, job.method, traffic),
            priors.curves[job.method],
            job.method,
            job.shape,
            job.target.vocab_size,
        )
        for traffic in (short if covers_context else workload, workload)
    )
    return level, min(level, low)


def _solve_levels(scenario: Scenario, curve: Curve) -> Interval:
    """Return the level of the AL of `curve` at its best D, with its interval."""
    prior = scenario.catalog.priors.curves[curve.candidate.config.method]
    estimate = curve.candidate.acceptance
    return Interval(
        *(
            prior.solve_level(curve.best_length, float(lengths[curve.best_index]))
            for lengths in (estimate.lengths, estimate.low, estimate.high)
        )
    )


def _select_pareto_runs(runs: Sequence[Run]) -> list[Run]:
    """Keep the Pareto-optimal `runs`, from the best down, at steps of `_MIN_COST_STEP`."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: (-run.level.value, run.hours.total)):
        if not kept or _MIN_COST_STEP * run.hours.total <= kept[-1].hours.total:
            kept.append(run)
    return kept[::-1]
