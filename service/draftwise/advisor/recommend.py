"""POST /recommend."""

from collections.abc import Sequence

from draftwise.advisor.alternatives import list_alternatives
from draftwise.advisor.current import price_current
from draftwise.advisor.disaggregation import build_disaggregation
from draftwise.advisor.evaluation import Evaluation, evaluate
from draftwise.advisor.evidence import build_scenario_evidence
from draftwise.advisor.fixed_setting import evaluate_fixed_setting
from draftwise.advisor.launch import render_launch
from draftwise.advisor.next_run import suggest_next_run
from draftwise.advisor.points import (
    build_baseline,
    build_best_choice,
    build_breakdown,
    build_choice,
    build_deployment,
    build_points,
)
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.text.assessment import build_assessment
from draftwise.advisor.text.guidelines import explain_guidelines
from draftwise.advisor.text.recommendation import write_headline, write_summary
from draftwise.advisor.warnings import list_load_warnings, list_warnings
from draftwise.catalog.catalog import Catalog
from draftwise.core.planning.optimizer import Curve
from draftwise.schema.answer import (
    Candidate,
    Choice,
    ModelSummary,
    Point,
    RecommendAnswer,
    Recommendation,
)
from draftwise.schema.observations import Observation
from draftwise.schema.request import RecommendRequest


def recommend(
    request: RecommendRequest, catalog: Catalog, scope: Sequence[Observation] = ()
) -> RecommendAnswer:
    """Answer `request`. `scope` holds the observations of its scope."""
    is_fixed = request.setting is not None
    evaluation = (evaluate_fixed_setting if is_fixed else evaluate)(request, catalog, scope)
    scenario, ranking, current = evaluation
    config = evaluation.config
    replica = config.replica
    launch, launch_warnings = render_launch(
        scenario, config, keeps_current=evaluation.keeps_current
    )
    disaggregation, fleet_warnings = build_disaggregation(scenario, ranking)
    warnings = [
        *list_warnings(scenario, ranking),
        *list_load_warnings(ranking),
        *fleet_warnings,
        *launch_warnings,
    ]
    curves = ranking.curves if "candidates" in request.include else []
    assessment = current and build_assessment(ranking.decision, current, config)
    return RecommendAnswer(
        recommendation=build_recommendation(evaluation),
        baseline=build_baseline(ranking.baseline),
        current=_build_current_choice(evaluation),
        assessment=None if is_fixed else assessment,
        alternatives=[] if is_fixed else list_alternatives(evaluation),
        start_error=scenario.start_error,
        disaggregation=disaggregation,
        warnings=list(dict.fromkeys(warnings)),
        next_run=suggest_next_run(ranking),
        launch=launch,
        guidelines=explain_guidelines(scenario.replica, ranking)
        if "guidelines" in request.include
        else [],
        model=_summarize_model(scenario),
        gpu=replica.gpu.name,
        deployment=build_deployment(replica),
        workload=request.workload,
        objective="latency" if ranking.by_latency else "throughput",
        evidence=build_scenario_evidence(scenario, replica),
        candidates=list(map(_build_candidate, curves, build_points(curves))),
    )


def build_recommendation(evaluation: Evaluation) -> Recommendation:
    ranking = evaluation.ranking
    overheads, close = ranking.replica.engine.overheads, []
    if ranking.speculates:
        close = ranking.leader.list_close_draft_lengths(
            overheads.error_floor + overheads.error_slope
        )
    return Recommendation(
        **dict(build_choice(ranking)),
        headline=write_headline(evaluation),
        summary=write_summary(evaluation),
        close_draft_lengths=close,
        breakdown=build_breakdown(ranking.chosen.step),
        baseline_breakdown=build_breakdown(ranking.baseline.step),
    )


def _build_current_choice(evaluation: Evaluation) -> Choice | None:
    """Return the current setting's prediction. A draft tree is shown as one chain."""
    scenario, ranking, current = evaluation
    if current and current.unknown_reason:
        ranking = price_current(scenario, ranking, current)
    curve = ranking.current.setting.curve if ranking.current else None
    return build_best_choice(curve) if curve else None


def _build_candidate(curve: Curve, points: list[Point]) -> Candidate:
    candidate = curve.candidate
    return Candidate(
        method=candidate.config.method,
        checkpoint=candidate.config.checkpoint,
        available=candidate.available,
        availability=candidate.availability,
        reason=candidate.reason,
        acceptance_source=candidate.acceptance.source,
        weight_bytes=round(candidate.drafter.weight_bytes),
        best_draft_length=curve.best_length,
        curve=points,
    )


def _summarize_model(scenario: Scenario) -> ModelSummary:
    target, workload = scenario.replica.target, scenario.replica.workload
    return ModelSummary(
        name=scenario.model.name,
        total_parameters=target.architecture.total_parameters,
        active_parameters=target.architecture.active_parameters,
        group_size=target.get_group_size(workload.context_tokens),
        kv_bytes_per_token=target.compute_kv_bytes_per_token(workload.full_tokens),
    )
