"""Build the Pareto frontier of per-user speed against per-GPU throughput."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf

from draftwise.advisor.evaluation import rank_per_load
from draftwise.advisor.sweep.operating_points import Operation, build_operating_point
from draftwise.advisor.sweep.series import SeriesResult
from draftwise.core.planning.pareto import select_pareto_items
from draftwise.schema.sweep import AtLimit, Frontier, OperatingPoint


def build_frontier(
    results: Sequence[SeriesResult], at_limit: AtLimit | None, price_per_hour: float | None
) -> Frontier:
    """Build the frontier of `results`, which share a GPU and a prompt length.

    Loads that queue are excluded, because their TPOT omits the wait.
    """
    baseline_points = [
        build_operating_point(Operation(result.scenario, ranking.baseline), price_per_hour)
        for result in results
        for ranking in result.rankings
        if ranking.baseline.fits
    ]
    speculative_points = [
        build_operating_point(operation, price_per_hour)
        for result in results
        for operation in _list_speculative_operations(result)
    ]
    replica = results[0].scenario.replica
    return Frontier(
        gpu=replica.gpu.name,
        input_tokens=replica.workload.input_tokens,
        baseline=_select_pareto_points(baseline_points),
        speculative=_select_pareto_points([*baseline_points, *speculative_points]),
        at_limit=at_limit,
    )


def get_frontier_sort_key(frontier: Frontier) -> tuple[float, ...]:
    """Return a sort key: prompt length, cost, descending throughput per GPU, then TPOT."""
    best = frontier.at_limit.speculative if frontier.at_limit else None
    if best is None:
        return frontier.input_tokens, inf, inf
    cost = best.cost_per_million_output_tokens or inf
    return frontier.input_tokens, cost, -round(best.tokens_per_s_per_gpu, 6), best.tpot_ms


def _list_speculative_operations(result: SeriesResult) -> Iterator[Operation]:
    """Yield the choice at each swept load, and each chosen drafter at its maximum concurrency."""
    chosen = [ranking.leader for ranking in result.rankings if ranking.speculates]
    for candidate, curve in {leader.candidate: leader for leader in chosen}.items():
        if (load := int(curve.best.capacity)) < result.concurrencies[-1]:
            (ranking,) = rank_per_load(result.scenario, [load], [candidate])
            chosen.append(ranking.all_curves[0].select_length(curve.best_length))
    running = (curve for curve in chosen if curve.best.fits)
    return (Operation(result.scenario, curve.best, curve.candidate) for curve in running)


def _select_pareto_points(points: Iterable[OperatingPoint]) -> list[OperatingPoint]:
    return select_pareto_items(points, lambda point: (-point.tpot_ms, point.tokens_per_s_per_gpu))
