"""Build each deployment's history of observed AL, with the AL at which it breaks even."""

from collections.abc import Sequence
from math import isnan

from draftwise.advisor.scenario import require_scenario
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import DraftwiseError
from draftwise.core.grouping import group_by
from draftwise.observations.scope import get_drafter_key
from draftwise.schema.history import History, HistoryPoint
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.listings import Page
from draftwise.schema.observations import Observation
from draftwise.schema.request import DrafterRequest, RecommendRequest

# These bound the response time, since every setting of every history is one prediction.
MAX_HISTORIES = 8
MAX_PRICED_SETTINGS = 4


def build_histories(
    scope: Sequence[Observation],
    catalog: Catalog,
    deployment_name: str | None = None,
    offset: int = 0,
    limit: int = MAX_HISTORIES,
) -> Page[History]:
    """Return the histories of `scope`, which is sorted by time, or that of `deployment_name`."""
    matches = (
        run
        for run in scope
        if deployment_name in (None, run.deployment_name)
        and (run.deployment_name or run.workload.domain != "random")
    )
    groups = group_by(
        matches,
        lambda run: (
            (0, run.deployment_name, "")
            if run.deployment_name
            else (1, run.model.name or "", run.gpu.name)
        ),
    )
    keys = sorted(groups)[offset : offset + limit]
    return Page(
        items=[_build_history(groups[key], scope, catalog) for key in keys], total=len(groups)
    )


def _build_history(
    runs: Sequence[Observation], scope: Sequence[Observation], catalog: Catalog
) -> History:
    by_setting = group_by(
        (run for run in reversed(runs) if run.drafter),
        lambda run: (run.drafter and get_drafter_key(run.drafter), run.draft_length),
    )
    break_even = dict[str, float]()
    for newest_first in list(by_setting.values())[:MAX_PRICED_SETTINGS]:
        break_even |= _compute_break_even_lengths(newest_first, scope, catalog)
    points = [
        HistoryPoint(
            observed_at=run.observed_at,
            method=run.drafter.method if run.drafter else "none",
            draft_length=run.draft_length or 0,
            concurrency=run.workload.concurrency,
            acceptance_length=run.speculative.acceptance_length if run.speculative else None,
            break_even_acceptance_length=break_even.get(run.id),
        )
        for run in runs
    ]
    latest = runs[-1]
    return History(
        deployment_name=latest.deployment_name,
        model=latest.model.name,
        gpu=latest.gpu.name,
        points=points,
    )


def _compute_break_even_lengths(
    newest_first: Sequence[Observation], scope: Sequence[Observation], catalog: Catalog
) -> dict[str, float]:
    """Return the break-even AL by observation id, for runs of one drafter and D.

    A run at an arrival rate has none, since its concurrency depends on its AL.
    """
    runs = [run for run in newest_first if not run.workload.request_rate_per_s]
    if not (runs and (drafter := runs[0].drafter) and runs[0].draft_length):
        return {}
    latest, loads = runs[0], sorted({run.workload.concurrency for run in runs})
    draft_model = drafter.architecture and ArchitectureModel(architecture=drafter.architecture)
    requested = DrafterRequest(
        method=drafter.method,
        checkpoint=drafter.checkpoint,
        model=draft_model,
        draft_lengths=[runs[0].draft_length],
    )
    request = RecommendRequest(
        model=latest.model,
        gpu=latest.gpu,
        deployment=latest.deployment,
        workload=latest.workload.with_concurrency(loads[-1]),
        deployment_name=latest.deployment_name,
        drafters=[requested],
    )
    try:
        rankings = require_scenario(request, catalog, scope).rank(loads)
    except DraftwiseError:
        return {}
    lengths = {
        load: length
        for load, ranking in zip(loads, rankings, strict=True)
        if not isnan(length := float(ranking.leader.best.break_even_length))
    }
    return {run.id: lengths[load] for run in runs if (load := run.workload.concurrency) in lengths}
