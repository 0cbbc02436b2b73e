"""The warnings of an answer, which are the same on every route."""

from draftwise.advisor.scenario import Scenario
from draftwise.advisor.warnings.load import list_load_warnings
from draftwise.advisor.warnings.memory import check_memory
from draftwise.advisor.warnings.ranking import check_choice
from draftwise.advisor.warnings.setup import check_engine_version, list_setup_warnings
from draftwise.advisor.warnings.tested_regimes import check_regimes
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.values import ResponseWarning

__all__ = ["check_engine_version", "list_load_warnings", "list_warnings"]


def list_warnings(scenario: Scenario, ranking: Ranking) -> list[ResponseWarning]:
    """Return the warnings about the set-up, and about the choice of `ranking`."""
    replica = ranking.choice.replica
    warnings = [
        *list_setup_warnings(scenario),
        *check_choice(ranking),
        *check_regimes(replica, ranking),
        *check_memory(replica, ranking),
    ]
    for curve in ranking.curves if scenario.request.drafters else ranking.curves[:1]:
        warnings += curve.candidate.warnings
    return warnings
