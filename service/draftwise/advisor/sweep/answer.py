"""Run a sweep and build its response."""

from collections.abc import Sequence

from draftwise.advisor.catalog_digest import compute_scenarios_digest
from draftwise.advisor.codesign.designs import FIXED_ACCEPTANCE_WARNING
from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.evidence import build_evidence, list_kernels
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.sweep.at_limit import find_best_fleets
from draftwise.advisor.sweep.frontier import build_frontier, get_frontier_sort_key
from draftwise.advisor.sweep.prices import list_price_warnings, resolve_prices
from draftwise.advisor.sweep.series import SeriesResult, build_series, evaluate_series
from draftwise.advisor.sweep.setups import build_sweep_scenarios
from draftwise.advisor.sweep.variants import evaluate_variants
from draftwise.advisor.text.sweep import write_headline, write_summary
from draftwise.advisor.warnings.load import describe_binding_limit
from draftwise.catalog.catalog import Catalog
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.schema.observations import Observation
from draftwise.schema.sweep import AtLimit, SweepAnswer, SweepRequest


def sweep(
    request: SweepRequest, catalog: Catalog, scope: Sequence[Observation] = ()
) -> SweepAnswer:
    request, command = resolve_command(request, catalog)
    prices = resolve_prices(request.gpu_prices_per_hour, request.vary.gpu or [request.gpu], catalog)
    groups, warnings = build_sweep_scenarios(request, catalog, scope, command)
    any_starts = any(not sized.start_error for sizes in groups for sized in sizes)
    all_results, frontiers, series = list[SeriesResult](), [], []
    for sizes in groups:
        price, at_limit = prices.get(sizes[0].replica.gpu.name), None
        usable = [sized for sized in sizes if not (any_starts and sized.start_error)]
        if usable and request.seeks_limit:
            at_limit, new_warnings = find_best_fleets(request, usable, price)
            warnings += new_warnings
        shown = [_select_size(sizes, at_limit)] if request.chooses_size else sizes
        all_results += (results := [evaluate_series(request, sized) for sized in shown])
        if on_frontier := [
            result for result in results if any(result.scenario is scenario for scenario in usable)
        ]:
            frontiers.append(build_frontier(on_frontier, at_limit, price))
    frontiers.sort(key=get_frontier_sort_key)
    has_fleet_command = any(
        frontier.at_limit and frontier.at_limit.launch for frontier in frontiers
    )
    for series_result in all_results:
        load_series, new_warnings = build_series(request, series_result)
        series.append(load_series)
        if has_fleet_command:
            # The fleet's command is the recommended one, and has its own context limit.
            new_warnings = [item for item in new_warnings if item.code != "launch_context_limit"]
        warnings += [*_check_baseline_capacity(series_result), *new_warnings]
    warnings += list_price_warnings(prices, (frontier.gpu for frontier in frontiers))
    variants = evaluate_variants(request, all_results[0].scenario)
    # The evidence describes the GPU of the summary.
    replicas = [series_result.scenario.replica for series_result in all_results]
    target = [replica.target for replica in replicas if replica.gpu.name == frontiers[0].gpu][-1]
    observations = dict.fromkeys(
        used for series_result in all_results for used in series_result.scenario.observed.used_ids
    )
    digest = compute_scenarios_digest(sized for sizes in groups for sized in sizes)
    start_error = None if any_starts else all_results[0].scenario.start_error
    return SweepAnswer(
        summary=write_summary(request, series[0], frontiers),
        headline=write_headline(series[0], frontiers, start_error),
        warnings=list(
            dict.fromkeys([*warnings, *([FIXED_ACCEPTANCE_WARNING] if variants else [])])
        ),
        series=series,
        frontiers=frontiers,
        start_error=start_error,
        variants=variants,
        evidence=build_evidence(target.placement.timer, list_kernels(target), digest, observations),
    )


def _select_size(sizes: Sequence[Scenario], at_limit: AtLimit | None) -> Scenario:
    """Return the scenario of the best TP size, or else the largest, preferring one that starts."""
    best = at_limit.speculative if at_limit else None
    return max(
        sizes,
        key=lambda scenario: (
            bool(best and best.tensor_parallel == scenario.replica.parallelism.gpus),
            not scenario.start_error,
            scenario.replica.parallelism.gpus,
        ),
    )


def _check_baseline_capacity(result: SeriesResult) -> list[ResponseWarning]:
    """Return a warning if requests queue without speculation at the highest swept load."""
    replica = result.scenario.replica
    if (baseline := result.rankings[-1].baseline).fits:
        return []
    warning = build_warning(
        "baseline_does_not_fit",
        "On {gpus} × {gpu}, {limit}. At higher loads the rest queue, so throughput is compared.",
        gpus=replica.parallelism.gpus,
        gpu=replica.gpu.name,
        limit=describe_binding_limit(replica, baseline),
    )
    return [warning]
