"""Parse and diagnose a posted run. The caller stores it."""

from collections.abc import Sequence

from draftwise.advisor.command.observed import resolve_observation_command
from draftwise.advisor.observe import build_observation, diagnose
from draftwise.catalog.catalog import Catalog
from draftwise.core.values import ResponseWarning
from draftwise.observations.acceptance import select_drift_warnings
from draftwise.observations.learning import ObservedRuns
from draftwise.observations.measurements import check_overridden_metrics
from draftwise.observations.reported_model import check_reported_model
from draftwise.observations.scope import IndexedScope, select_by_deployment
from draftwise.schema.diagnosis import Diagnosis
from draftwise.schema.observations import Observation, ObservationRequest


def diagnose_posted_run(
    request: ObservationRequest, catalog: Catalog, scope: Sequence[Observation]
) -> tuple[Observation, Diagnosis, list[ResponseWarning]]:
    """Return the observation of `request`, its diagnosis given `scope`, and warnings."""
    request, warnings = resolve_observation_command(request, catalog)
    observation = build_observation(request, catalog, scope)
    warnings += check_reported_model(request, observation.model, catalog)
    warnings += check_overridden_metrics(request)
    # A duplicate keeps its first time, so that posting it again changes nothing.
    is_stored = any(stored.id == observation.id for stored in scope)
    scope = scope if is_stored else IndexedScope([*scope, observation])
    diagnosis = diagnose(observation, request.drafter, catalog, scope)
    runs = select_by_deployment(scope, observation.deployment_name)
    observed = ObservedRuns(runs, observation.model, catalog)
    if estimate := observed.estimate_run_acceptance(observation):
        warnings += select_drift_warnings(estimate)
    return observation, diagnosis, warnings
