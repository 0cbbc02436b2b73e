"""Simulate the baseline and each trial, decide, and build the response."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.current import CurrentSetting, price_current, resolve_current
from draftwise.advisor.evaluation import select_backend
from draftwise.advisor.evidence import build_scenario_evidence
from draftwise.advisor.launch import render_launch
from draftwise.advisor.points import build_deployment
from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.advisor.simulate.runs import Progress, TrialResult, TrialRunner
from draftwise.advisor.simulate.traces import build_demand
from draftwise.advisor.simulate.trials import Trial, build_trial, list_trials
from draftwise.advisor.text.assessment import build_assessment
from draftwise.advisor.text.simulation import write_headline, write_summary
from draftwise.advisor.warnings import list_load_warnings, list_warnings
from draftwise.advisor.warnings.simulation import check_run
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.candidates import Availability
from draftwise.core.planning.context_limit import select_context_limit
from draftwise.core.planning.decision import Decision, Outcome, decide
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.server_config import build_server_config
from draftwise.core.serving.limit_selection import SURGE_FACTOR, estimate_peak_requests
from draftwise.core.serving.simulator.traffic import Traffic, build_traffic
from draftwise.schema.observations import Observation
from draftwise.schema.simulation import (
    SimulateAnswer,
    SimulatedCandidate,
    SimulatedChoice,
    SimulatedRecommendation,
    SimulateRequest,
)
from draftwise.schema.sweep import Tier
from draftwise.schema.trace import MAX_TRACE_REQUESTS


def simulate_request(
    request: SimulateRequest,
    catalog: Catalog,
    scope: Sequence[Observation] = (),
    progress: Progress = lambda done, total: None,
) -> SimulateAnswer:
    request, command = resolve_command(request, catalog)
    workload, traced, trace_warnings = build_demand(request.trace, request.workload)
    request = request.model_copy(update={"workload": workload, "trace": None})
    scenario, loads = require_scenario(request, catalog, scope, command), [workload.concurrency]
    current = resolve_current(scenario)
    scenario, (ranking,) = select_backend(scenario, loads, scenario.rank(loads))
    traffic = traced or build_traffic(workload, float(ranking.baseline.concurrency))
    runner = TrialRunner(request, traffic, progress, by_latency=ranking.by_latency)
    scenario = _admit_longest_request(scenario, traffic, request.seed)
    scenario, ranking, baseline = _simulate_baseline(scenario, runner, has_current=bool(current))
    if baseline.rejected_requests == len(traffic.measured):
        raise InvalidInputError(
            "Every request is too long for the context limit or for memory.",
            "trace" if traffic.trace else "workload",
            remedy="Use shorter requests, more GPUs or a model with a longer context.",
        )
    outcomes = [runner.run_trial(trial) for trial in list_trials(scenario, ranking)]
    ranking = price_current(scenario, ranking, current) if current else ranking
    decision = decide(baseline, outcomes, _simulate_current(current, ranking, runner))
    (config, *_), run = decision.chosen.setting
    launch, launch_warnings = render_launch(scenario, config, keeps_current=decision.keeps_current)
    if decision.keeps_current and ranking.current:
        ranking = replace(ranking, selected=ranking.current.setting)
    else:
        ranking = ranking.select_setting(
            None if decision.keeps_current else config.candidate, config.draft_length
        )
    warnings = [
        *trace_warnings,
        *list_warnings(scenario, ranking),
        *(() if workload.request_rate_per_s else list_load_warnings(ranking)),
        *check_run(run, ranking, traffic),
        *launch_warnings,
    ]
    replica = config.replica
    return SimulateAnswer(
        recommendation=SimulatedRecommendation(
            **dict(_build_choice(decision.chosen, baseline)),
            summary=write_summary(decision, request.limits, by_latency=ranking.by_latency),
            headline=write_headline(decision, scenario.start_error),
        ),
        warnings=list(dict.fromkeys(warnings)),
        launch=launch,
        baseline=baseline.setting.run,
        current=decision.current and _build_choice(decision.current, baseline),
        assessment=current and build_assessment(decision, current, config),
        candidates=_list_candidates(outcomes, decision) if "candidates" in request.include else [],
        start_error=scenario.start_error,
        requests=len(traffic.measured),
        deployment=build_deployment(replica),
        workload=workload,
        evidence=build_scenario_evidence(scenario, replica),
    )


def _admit_longest_request(scenario: Scenario, traffic: Traffic, seed: int) -> Scenario:
    """Set `min_context_tokens` to the longest request of `traffic` that the baseline accepts."""
    arrivals = islice(
        traffic.generate_arrivals(seed), min(traffic.measured.stop, MAX_TRACE_REQUESTS)
    )
    lengths = {arrival.input_tokens + arrival.output_tokens for arrival in arrivals}
    replica = scenario.replica.with_limits(min_context_tokens=max(lengths))
    limit = select_context_limit(replica, None, 0)
    longest = max((length for length in lengths if length <= limit), default=0)
    return replace(scenario, replica=replica.with_limits(min_context_tokens=longest))


def _simulate_baseline(
    scenario: Scenario, runner: TrialRunner, *, has_current: bool
) -> tuple[Scenario, Ranking, Outcome[TrialResult]]:
    """Simulate without speculation, raising the request limit while peak concurrency reaches it."""
    max_peak = estimate_peak_requests(scenario.replica, seeks_max_rate=True)
    while True:
        replica = scenario.replica
        (ranking,) = scenario.rank([replica.workload.concurrency])
        runner.expect_trials(1 + has_current + len(list_trials(scenario, ranking)), replica)
        trial = build_trial(build_server_config(replica), ranking.baseline)
        baseline, planned = runner.run_trial(trial), int(replica.limits.planned_requests)
        larger = scenario.plan_for_load(peak_requests=min(SURGE_FACTOR * planned, max_peak))
        can_grow = larger.replica.limits.planned_requests > planned
        if baseline.setting.run.peak_concurrency < planned or not can_grow:
            return scenario, ranking, baseline
        scenario = larger


def _simulate_current(
    current: CurrentSetting | None, ranking: Ranking, runner: TrialRunner
) -> Outcome[TrialResult] | None:
    if current is None or current.config is None or current.start_error or current.unknown_reason:
        return None
    prediction = ranking.current.setting.prediction if ranking.current else ranking.baseline
    return runner.run_trial(build_trial(current.config, prediction))


def _list_candidates(
    outcomes: Sequence[Outcome[TrialResult]], decision: Decision[TrialResult]
) -> list[SimulatedCandidate]:
    """Return the choice first, and the rest in the order of the decision's filters and score."""
    ordered = sorted(
        outcomes,
        key=lambda outcome: (
            outcome is not decision.chosen,
            not outcome.can_start,
            outcome.rejected_requests,
            max(outcome.limit_ratio, 1.0),
            -outcome.score,
        ),
    )
    return [
        SimulatedCandidate(
            **dict(_build_choice(outcome, decision.baseline)),
            available=outcome.can_start,
            availability=_get_availability(outcome.setting.trial),
        )
        for outcome in ordered
    ]


def _get_availability(trial: Trial) -> Availability:
    candidate = trial.config.candidate
    if candidate and not candidate.available:
        return candidate.availability
    return "available" if trial.can_start else "not_loadable"


def _build_choice(outcome: Outcome[TrialResult], baseline: Outcome[TrialResult]) -> SimulatedChoice:
    config = outcome.setting.trial.config
    drafter = config.candidate.config if config.candidate else None
    groups = config.replica.parallelism.attention_data_parallel
    return SimulatedChoice(
        **dict(outcome.setting.run),
        method=drafter.method if drafter else "none",
        checkpoint=drafter.checkpoint if drafter else None,
        draft_length=config.draft_length,
        schedule=[
            Tier(max_concurrency=batch * groups, draft_length=length)
            for batch, length in config.schedule
        ],
        speedup=outcome.score / baseline.score,
    )
