"""Evaluate the `setting` that a request names, in place of a decision."""

from collections.abc import Sequence
from dataclasses import replace

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.current import CurrentSetting, price_current, resolve_current
from draftwise.advisor.evaluation import Evaluation, converge_step_limit
from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.optimizer import Ranking
from draftwise.schema.observations import Observation
from draftwise.schema.request import DrafterSetting, RecommendRequest


def evaluate_fixed_setting(
    request: RecommendRequest, catalog: Catalog, scope: Sequence[Observation]
) -> Evaluation:
    """Return an evaluation whose choice is `request.setting`. No attention backend is searched."""
    request, command = resolve_command(request, catalog)
    scenario = require_scenario(request, catalog, scope, command)
    setting, current = request.setting, resolve_current(scenario)
    (ranking,) = scenario.rank([scenario.replica.workload.concurrency])
    if setting == "current":
        return _select_current(scenario, ranking, current)
    candidate, draft_length = None, 0
    if isinstance(setting, DrafterSetting):
        candidate, draft_length = _find_candidate(ranking, setting), setting.draft_length
    scenario, ranking, _ = converge_step_limit(
        scenario, [ranking], lambda ranking: ranking.select_setting(candidate, draft_length)
    )
    if current and not current.unknown_reason:
        ranking = price_current(scenario, ranking, current)
    return Evaluation(scenario, ranking, current)


def _select_current(
    scenario: Scenario, ranking: Ranking, current: CurrentSetting | None
) -> Evaluation:
    if current is None:
        raise InvalidInputError("`current` needs a command.", "setting", remedy="Send one.")
    # A command that only lacks a sampling key is priced, because its edit adds the key.
    lacks_key = current.rejects_workload and current.config is not None
    reason = current.start_error or (None if lacks_key else current.unknown_reason)
    if reason or not (outcome := price_current(scenario, ranking, current).current):
        raise InvalidInputError(
            "The command cannot be priced as it stands:"
            f" {reason or 'its schedule drafts nothing at this load.'}",
            "setting",
            remedy="Name a drafter, or `none`.",
        )
    ranking = replace(ranking, current=outcome, selected=outcome.setting)
    return Evaluation(scenario, ranking, current)


def _find_candidate(ranking: Ranking, setting: DrafterSetting) -> DrafterCandidate:
    """Return the candidate that `setting` names. Raise unless it starts at that draft length."""
    key = setting.method, get_exact_key(setting.checkpoint)
    for curve in ranking.all_curves:
        candidate = curve.candidate
        at_length = candidate.draft_lengths == setting.draft_length
        config = candidate.config
        if (config.method, get_exact_key(config.checkpoint)) != key or not at_length.any():
            continue
        if not candidate.available:
            raise InvalidInputError(candidate.reason, "setting")
        if not (at_length & candidate.engine_allows & (curve.points.capacity > 0)).any():
            raise InvalidInputError(
                f"The engine or memory does not allow D = {setting.draft_length} for"
                f" {candidate.title}.",
                "setting",
            )
        return candidate
    raise InvalidInputError(
        "No candidate has this method, checkpoint and draft length.",
        "setting",
        remedy="Name one as the answer's candidates do, or add it to the drafters.",
    )
