"""POST /observations: resolve a posted run, validate it against predictions, and diagnose it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from draftwise.advisor.alternatives import list_alternatives
from draftwise.advisor.current import CurrentSetting, build_current
from draftwise.advisor.drafters.options import resolve_observed_config
from draftwise.advisor.evaluation import evaluate_scenario
from draftwise.advisor.next_run import describe_next_measurement
from draftwise.advisor.recommend import build_recommendation
from draftwise.advisor.resolve import resolve_model, resolve_replica
from draftwise.advisor.scenario import require_scenario
from draftwise.advisor.startup_log_defaults import apply_log_defaults, update_deployment
from draftwise.advisor.text.diagnosis import write_headline, write_remedy, write_summary
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import get_datasheet
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.observations.diagnosis import compare_run
from draftwise.observations.learning import ObservedRuns
from draftwise.observations.logged_setup import compute_pool_without_drafter_gib
from draftwise.observations.measurements import PostedRuns
from draftwise.observations.plausibility import assess_observation
from draftwise.observations.runs import complete_pair, should_compare_tpot
from draftwise.schema.diagnosis import Diagnosis
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.observation_id import compute_observation_id
from draftwise.schema.observations import Observation, ObservationRequest, ObservedDrafter
from draftwise.schema.request import DrafterRequest, RecommendRequest


def build_observation(
    request: ObservationRequest, catalog: Catalog, scope: Sequence[Observation] = ()
) -> Observation:
    """Build the validated observation of `request`. The stored `scope` does not affect its id."""
    model = resolve_model(request.model, catalog, "model")
    runs = PostedRuns(request)
    setup = RecommendRequest(
        model=model, gpu=request.gpu, deployment=runs.deployment, workload=runs.workload
    )
    setup = update_deployment(
        setup, engine_version=runs.deployment.engine_version or runs.logged_version
    )
    replica = _require_replica(setup, model, catalog)
    now = datetime.now(UTC)
    observation = Observation(
        id="",
        scope=request.scope,
        deployment_name=request.deployment_name,
        created_at=now,
        observed_at=request.observed_at or now,
        model=model,
        gpu=get_datasheet(replica.gpu),
        deployment=replica.deployment,
        workload=replica.workload,
        drafter=_resolve_drafter(request.drafter, model, catalog) if runs.speculative else None,
        draft_length=runs.draft_length,
        baseline=runs.baseline,
        speculative=runs.speculative,
        teaches=(),
    )
    observation_id = compute_observation_id(observation)

    if runs.logged_settings:
        # They are applied after the id is computed, so that stored logs keep theirs.
        setup = update_deployment(setup, **runs.logged_settings)
        replica = _require_replica(setup, model, catalog)
    pool_gib = runs.deployment.kv_cache_gib or compute_pool_without_drafter_gib(
        observation, replica
    )
    # The detected domain is not part of the id, so that the ids of stored reports stay valid.
    domain = "random" if runs.has_random_prompts else setup.workload.domain
    workload = setup.workload.model_copy(update={"domain": domain})
    setup = setup.model_copy(update={"deployment": replica.deployment, "workload": workload})
    setup, _ = apply_log_defaults(
        update_deployment(setup, kv_cache_gib=pool_gib), model.architecture, catalog, scope
    )
    replica = _require_replica(setup, model, catalog)
    observation = observation.model_copy(
        update={
            "id": observation_id,
            "deployment": replica.deployment,
            "workload": replica.workload,
        }
    )
    published_length = ObservedRuns((), model, catalog).estimate_run_acceptance_length(observation)
    return assess_observation(observation, replica, published_length, runs.unknown_load, scope)


def _require_replica(
    setup: RecommendRequest, model: ArchitectureModel, catalog: Catalog
) -> Replica:
    """Return the replica of `setup`, or raise the reason that it cannot run."""
    replica = resolve_replica(setup, model.architecture, catalog)
    if isinstance(replica, CannotRun):
        raise replica.error
    return replica


def diagnose(
    observation: Observation,
    drafter: DrafterRequest | None,
    catalog: Catalog,
    scope: Sequence[Observation],
) -> Diagnosis:
    """Compare `observation` with its prediction, and recommend again. `scope` must include it."""
    if observation.speculative:
        observation = complete_pair(observation, scope)
    setup = RecommendRequest(
        model=observation.model,
        gpu=observation.gpu,
        deployment=observation.deployment,
        workload=observation.workload,
        deployment_name=observation.deployment_name,
        objective="latency" if should_compare_tpot(observation) else "throughput",
    )
    run, draft_length = observation.speculative, observation.draft_length or 1
    run_drafter = drafter if drafter and run else DrafterRequest(method="ngram")

    def predict_run(acceptance_length: float | None) -> Ranking:
        """Rank only the run's drafter and D, at `acceptance_length` or else the published one."""
        explicit = None
        if acceptance_length:
            explicit = ExplicitAcceptance(length_by_draft_length={draft_length: acceptance_length})
        requested = run_drafter.model_copy(
            update={"draft_lengths": [draft_length], "acceptance": explicit}
        )
        scenario = require_scenario(setup.model_copy(update={"drafters": [requested]}), catalog)
        return scenario.rank([observation.workload.concurrency])[0]

    learned_scenario = require_scenario(setup, catalog, scope)
    current = CurrentSetting(ServerConfig(learned_scenario.replica))
    if drafter and run:
        current = build_current(learned_scenario, drafter, draft_length)._replace(start_error=None)
    evaluation = evaluate_scenario(learned_scenario, current)
    comparison = compare_run(
        observation,
        predict_run(None),
        predict_run(run.acceptance_length if run else None),
        lambda: write_remedy(evaluation, list_alternatives(evaluation)),
    )
    return Diagnosis(
        **comparison._asdict(),
        summary=write_summary(comparison, evaluation),
        headline=write_headline(comparison, evaluation),
        recommendation=build_recommendation(evaluation),
        next_measurement=describe_next_measurement(observation, evaluation.ranking),
    )


def _resolve_drafter(
    requested: DrafterRequest | None, model: ArchitectureModel, catalog: Catalog
) -> ObservedDrafter | None:
    if requested is None:
        return None
    if requested.acceptance:
        raise InvalidInputError(
            build_phrase(
                "Give the measured acceptance in {figures}, not here.",
                figures=build_field_part("speculative.acceptance_length", "speculative"),
            ),
            "drafter.acceptance",
        )
    return ObservedDrafter(**dict(resolve_observed_config(requested, model, catalog, "drafter")))
