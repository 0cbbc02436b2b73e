"""The regret after measuring the runs that `next_run` selects and taking the recommendation."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean
from typing import NamedTuple
from zlib import crc32

from draftwise.advisor.evaluation import evaluate
from draftwise.advisor.observe import build_observation
from draftwise.catalog.catalog import Catalog
from draftwise.core.planning.next_run import UsefulRun
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.values import Method
from draftwise.schema.observations import Observation
from draftwise.schema.request import DrafterRequest, RecommendRequest
from tools.accuracy.learning import Pair, build_observation_request, get_compared_metric
from tools.accuracy.runs import Run, SpeculativeResult

MIN_SWEEP_RUNS = 4
MAX_TUNING_RUNS = 3

SelectionPolicy = Callable[[Ranking], UsefulRun | None]


class TunedSweep(NamedTuple):
    study: str
    runs: int
    regret: float


def select_recommended_run(ranking: Ranking) -> UsefulRun | None:
    """Select the top-ranked setting unless it was measured. This is the baseline policy."""
    leader = ranking.leader
    is_new = not leader.points.measured[leader.best_index]
    return UsefulRun(leader, leader.best_index) if is_new else None


def tune_sweeps(runs: Sequence[Run], catalog: Catalog, rule: SelectionPolicy) -> list[TunedSweep]:
    """Simulate tuning on each sweep of at least `MIN_SWEEP_RUNS` settings."""
    sweeps: dict[Hashable, list[Pair]] = defaultdict(list)
    for run in runs:
        measured = run.speculation
        if (
            measured
            and run.get_measurement("learn")
            and getattr(run.baseline, get_compared_metric(run))
        ):
            sweeps[run.sweep_key, run.workload.concurrency].append(_prepare_pair(run, measured))
    return [
        _tune_sweep(sweep, catalog, rule)
        for sweep in sweeps.values()
        if len(sweep) >= MIN_SWEEP_RUNS
    ]


def compute_mean_regret(sweeps: Sequence[TunedSweep]) -> float:
    """Compute the mean regret, weighting studies equally."""
    studies = {sweep.study for sweep in sweeps}
    return fmean(
        fmean(sweep.regret for sweep in sweeps if sweep.study == study) for study in studies
    )


def _prepare_pair(run: Run, measured: SpeculativeResult) -> Pair:
    """Clear the engine version, since many sweeps ran prereleases, and name unpublished heads."""
    deployment = run.deployment.model_copy(update={"engine_version": None})
    if measured.method in ("eagle3", "dflash", "dspark") and not measured.checkpoint:
        name = f"unpublished/{crc32(str(measured.unpublished_checkpoint).encode())}"
        measured = measured.model_copy(update={"checkpoint": name})
    return run.model_copy(update={"deployment": deployment}), measured


def _tune_sweep(sweep: Sequence[Pair], catalog: Catalog, rule: SelectionPolicy) -> TunedSweep:
    by_drafter: dict[tuple[Method, str | None], dict[int, Pair]] = defaultdict(dict)
    for run, measured in sweep:
        by_length = by_drafter[measured.method, measured.checkpoint]
        by_length.setdefault(measured.draft_length, (run, measured))
    drafters = [
        DrafterRequest(method=method, checkpoint=checkpoint, draft_lengths=list(by_length))
        for (method, checkpoint), by_length in by_drafter.items()
    ]
    first = sweep[0][0]
    request = RecommendRequest(**first.setup, objective=first.objective, drafters=drafters)

    def get_pair(run: UsefulRun) -> Pair:
        candidate = run.curve.candidate
        by_length = list(by_drafter.values())[candidate.group]
        return by_length[int(candidate.draft_lengths[run.length_index])]

    scope: list[Observation] = []
    ranking = evaluate(request, catalog).ranking
    while len(scope) < MAX_TUNING_RUNS and (next_run := rule(ranking)):
        scope.append(build_observation(build_observation_request(*get_pair(next_run)), catalog))
        ranking = evaluate(request, catalog, scope).ranking
    _, chosen = get_pair(UsefulRun(ranking.leader, ranking.leader.best_index))
    achieved = (ranking.speculates and chosen.speedup) or 1.0
    best = max(1.0, *(measured.speedup or 0.0 for _, measured in sweep))
    return TunedSweep(first.study, len(scope), 1 - achieved / best)
