"""Compare the training runs with the best drafter that exists, and decide whether to train."""

from collections.abc import Sequence

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.current import resolve_current
from draftwise.advisor.evaluation import Evaluation, evaluate_scenario
from draftwise.advisor.evidence import build_scenario_evidence
from draftwise.advisor.points import build_choice
from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.advisor.sweep.prices import resolve_prices
from draftwise.advisor.text.training import write_headline, write_summary
from draftwise.advisor.training.generation import resolve_generation_replica
from draftwise.advisor.training.heads import list_heads
from draftwise.advisor.training.options import EvaluatedRun, Prices, build_option, evaluate_run
from draftwise.advisor.training.runs import build_sample, estimate_measured_shift, list_runs
from draftwise.advisor.training.selection import OptionSelector
from draftwise.advisor.warnings import list_load_warnings, list_warnings
from draftwise.advisor.warnings.training import list_training_warnings
from draftwise.catalog.catalog import Catalog
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.training.cost import TargetRates, estimate_target_rates
from draftwise.core.training.payback import Fleet
from draftwise.core.training.plan import Dataset
from draftwise.schema.observations import Observation
from draftwise.schema.training import (
    ExcludedMethod,
    TrainingAnswer,
    TrainingRequest,
    TrainingSpace,
)

_MIN_GAIN_STEP = 1.01
"""A searched run is listed if it has this multiple of the gain of every cheaper one."""


def plan_training(
    request: TrainingRequest, catalog: Catalog, scope: Sequence[Observation] = ()
) -> TrainingAnswer:
    """Answer `request`. `scope` holds the observations of its scope."""
    request, command = resolve_command(request, catalog)
    scenario, space = require_scenario(request, catalog, scope, command), request.training
    existing = evaluate_scenario(scenario, resolve_current(scenario))
    replica, sample = scenario.replica, build_sample(request.workload, space.tokens_per_sample)
    generation = resolve_generation_replica(scenario, space.gpu, sample)
    gpus = [request.gpu, space.gpu or request.gpu]
    gpu_prices = resolve_prices(request.gpu_prices_per_hour, gpus, catalog)
    prices = _compare_prices(gpu_prices, generation.gpu, replica.gpu)
    fleet = Fleet(request.replicas, replica.parallelism.gpus)
    runs, excluded = _search_runs(
        scenario, existing, space, sample, estimate_target_rates(generation)
    )
    selector = OptionSelector(fleet.gpus_per_replica, prices, space.horizon_days)
    runs.sort(key=lambda evaluated: evaluated.run.hours.total)
    options = [
        option.model_copy(update={"break_even_replicas": selector.find_break_even_replicas(option)})
        for option in (build_option(run, existing, fleet, prices) for run in runs)
    ]
    ready = [option for option in options if option.trainer]
    warnings = [
        *list_warnings(existing.scenario, existing.ranking),
        *list_load_warnings(existing.ranking),
        *list_training_warnings(existing, options, generation.gpu, gpu_prices),
    ]
    answer = TrainingAnswer(
        headline="",
        summary="",
        recommendation=selector.select_option(ready, fleet.replicas),
        best_option=selector.select_best_option(options, fleet.replicas),
        without_training=build_choice(existing.ranking),
        options=options,
        excluded=excluded,
        training_gpu=generation.gpu.name,
        fleet_gpus=fleet.replicas * fleet.gpus_per_replica,
        start_error=scenario.start_error,
        warnings=list(dict.fromkeys(warnings)),
        evidence=build_scenario_evidence(scenario, replica),
    )
    text = {"headline": write_headline(answer), "summary": write_summary(answer, request)}
    return answer.model_copy(update=text)


def _search_runs(
    scenario: Scenario,
    existing: Evaluation,
    space: TrainingSpace,
    sample: Dataset,
    rates: TargetRates,
) -> tuple[list[EvaluatedRun], list[ExcludedMethod]]:
    """Return the runs to list, and the methods of `space` that have none."""
    traffic_shift = estimate_measured_shift(existing)
    listed, excluded = list[EvaluatedRun](), []
    for method in dict.fromkeys(space.methods):
        heads, reason = list_heads(existing, method, space, sample)
        if scenario.start_error:
            heads, reason = [], scenario.start_error
        runs = [
            run for head in heads for run in list_runs(existing, head, space, rates, traffic_shift)
        ]
        evaluated = [evaluate_run(run, scenario, existing.ranking) for run in runs]
        deployable = [run for run in evaluated if run.curve.deployable]
        listed += deployable if space.samples and space.epochs else _drop_dominated(deployable)
        if evaluated:
            candidate = evaluated[0].curve.candidate
            reason = "It does not fit this load." if candidate.available else candidate.reason
        elif heads:
            reason = f"No run fits in {space.budget_gpu_hours:g} GPU-hours."
        if not deployable:
            excluded.append(ExcludedMethod(method=method, reason=reason))
    return listed, excluded


def _drop_dominated(runs: Sequence[EvaluatedRun]) -> list[EvaluatedRun]:
    """Keep the `runs` that gain more than every cheaper run from the same initial checkpoint."""
    kept, best_gains = [], dict[str | None, float]()
    for evaluated in sorted(runs, key=lambda evaluated: evaluated.run.hours.total):
        initial = evaluated.run.head.job.initial_checkpoint
        if evaluated.gain >= _MIN_GAIN_STEP * best_gains.get(initial, 0.0):
            best_gains[initial] = evaluated.gain
            kept.append(evaluated)
    return kept


def _compare_prices(prices: dict[str, float], training: Gpu, serving: Gpu) -> Prices:
    """Relate the two GPUs by `prices` or, if one has no price, by their peak bf16 FLOPS."""
    if training.name in prices and serving.name in prices:
        return Prices(prices[training.name], prices[training.name] / prices[serving.name])
    return Prices(prices.get(training.name), training.tflops.bf16 / serving.tflops.bf16)
