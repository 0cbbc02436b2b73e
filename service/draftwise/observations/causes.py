"""Identify the likely causes of a run that is slower than predicted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.observations.plausibility import (
    OUTLIER_RATIO,
    explain_incomparable_runs,
    is_misconfigured,
)
from draftwise.schema.diagnosis import Cause
from draftwise.schema.measurement import Measurement
from draftwise.schema.observations import Observation

# A measured-to-predicted factor below this is outside the usual error.
MIN_EXPECTED_FACTOR = 0.88
# The KV cache usage that counts as full: long requests exhaust it before the mean request would.
FULL_KV_CACHE_USAGE = 0.9
# Host overhead can dominate only a step that is shorter than this.
SHORT_STEP_S = 0.025
_CONTEXT_WARNING_CODES = {"acceptance_falls_with_context", "context_beyond_evidence"}


class Findings(NamedTuple):
    observation: Observation
    replica: Replica
    prediction: Ranking
    """The observed drafter and D, with published acceptance and built-in costs."""
    acceptance_factor: float | None
    step_cost_factor: float | None
    baseline_factor: float | None
    """The baseline's measured time over its predicted time."""
    write_remedy: Callable[[], str]
    """Evaluates other settings and deployments, and describes those that help."""


def find_causes(findings: Findings) -> list[Cause]:
    """Return the causes: setup errors first, then the larger of the AL and step cost gaps."""
    acceptance, step_cost = findings.acceptance_factor or 1.0, findings.step_cost_factor or 1.0
    groups = [_find_acceptance_causes(findings), _find_step_cost_causes(findings)]
    in_order = groups if acceptance < step_cost else groups[::-1]
    causes = [*_find_setup_causes(findings), *(cause for group in in_order for cause in group)]
    # A cause that the server logged outranks inferred ones.
    logged = (run := findings.observation.speculative) and _describe_kv_cache_pressure(run)
    return sorted(causes, key=lambda cause: cause.message != logged)


def _find_setup_causes(findings: Findings) -> Iterator[Cause]:
    if is_misconfigured(findings.observation):
        yield Cause(
            code="acceptance_near_1",
            message=(
                "AL is about 1, so almost no draft is accepted. That is most often a wrong"
                " algorithm name or checkpoint. It is learned only if it repeats after good runs."
            ),
            remedy=(
                "Start the engine with the answer's launch command: an EAGLE-3 head needs eagle3,"
                " not eagle, and a head works only with the model that it was trained for."
            ),
        )
    remedy = (
        "State the set-up that was run, and run both with the same prompts, load and cache"
        " settings."
    )
    if reason := explain_incomparable_runs(findings.observation, findings.replica):
        yield Cause(
            code="baseline_not_comparable",
            message=f"{reason} Its times were not learned from.",
            remedy=remedy,
        )
    elif reason := findings.observation.times_set_aside:
        yield Cause(
            code="times_not_usable",
            message=f"{reason} Its times were not learned from.",
            remedy=(
                "Check the workload, model, GPU and deployment, that tpot_ms is in milliseconds,"
                " and that output_tokens_per_s is the whole replica's."
            ),
        )
    elif (findings.baseline_factor or 1.0) > OUTLIER_RATIO:
        yield Cause(
            code="slow_baseline",
            message=(
                f"The baseline is {findings.baseline_factor:.1f} times as slow as predicted, and"
                " that was learned."
            ),
            remedy=(
                "Check the set-up that you stated, that CUDA graphs are on, and that the GPU is not"
                " shared or throttled. If the run was faulty, its observation must not be kept."
            ),
        )
    elif (findings.baseline_factor or 1.0) < 1 / OUTLIER_RATIO and (
        findings.step_cost_factor or 1
    ) < MIN_EXPECTED_FACTOR:
        message = (
            "The baseline is far faster than predicted, as it would be if only it had hit the"
            " prefix cache."
        )
        yield Cause(code="baseline_not_comparable", message=message, remedy=remedy)


def _find_acceptance_causes(findings: Findings) -> Iterator[Cause]:
    warning_codes = {warning.code for warning in findings.prediction.leader.candidate.warnings}
    if findings.acceptance_factor is None or (
        is_misconfigured(findings.observation) and not warning_codes & _CONTEXT_WARNING_CODES
    ):
        return
    is_low = findings.acceptance_factor < MIN_EXPECTED_FACTOR
    is_worth_deploying = (
        findings.prediction.leader.best_speedup * findings.acceptance_factor >= MIN_DEPLOY_SPEEDUP
    )
    was_predicted = "acceptance_falls_with_context" in warning_codes and (
        findings.acceptance_factor <= 1 or not is_worth_deploying
    )
    if was_predicted or (is_low and "context_beyond_evidence" in warning_codes):
        yield Cause(
            code="context_past_training",
            message=(
                f"AL is low at {findings.observation.workload.context_tokens:,.0f} tokens of"
                " context, past what this drafter is known to hold up at."
            ),
            remedy=findings.write_remedy(),
        )
    elif is_low:
        yield Cause(
            code="low_acceptance",
            message="The drafter accepts less on this traffic than on the published benchmarks.",
            remedy=(
                "Check that prompts use the chat template and are not random tokens."
                if MECHANISMS[findings.prediction.leader.candidate.config.method].training_cost
                else "Check that the output repeats earlier text: a lookup pays only there."
            ),
        )


def _describe_kv_cache_pressure(run: Measurement) -> str | None:
    """Describe a full KV cache with waiting requests, if the log of `run` shows one."""
    if not (run.waiting_requests and (run.kv_cache_usage or 0) >= FULL_KV_CACHE_USAGE):
        return None
    size = f" of {run.kv_cache_tokens:,} tokens" if run.kv_cache_tokens else ""
    return (
        f"The log shows the KV cache{size} {run.kv_cache_usage:.0%} full, with"
        f" {run.waiting_requests:,.0f} requests waiting."
    )


def _find_step_cost_causes(findings: Findings) -> Iterator[Cause]:
    baseline, point = findings.prediction.baseline, findings.prediction.leader.best
    replica = findings.replica
    is_slow = (
        findings.step_cost_factor or 1.0
    ) < MIN_EXPECTED_FACTOR and not findings.observation.times_set_aside
    if findings.observation.speculative is None:
        return
    logged = _describe_kv_cache_pressure(findings.observation.speculative)
    is_memory_limited = (
        logged
        or point.capacity < point.concurrency
        or (is_slow and point.concurrency > FULL_KV_CACHE_USAGE * point.capacity)
    )
    if is_memory_limited:
        yield Cause(
            code="too_little_kv_capacity",
            message=logged
            or (
                f"With this drafter memory holds about {point.capacity:,.0f} requests, against "
                f"{baseline.capacity:,.0f} without, and {point.concurrency:,.0f} are in flight."
            ),
            remedy=findings.write_remedy(),
        )
    # A run does not show whether its CUDA graph limit was raised, so the default is assumed.
    group_requests = point.requests / replica.parallelism.attention_data_parallel
    tokens = group_requests * DraftShape.count_verified_tokens(point.draft_length)
    exceeds_graph_limit = is_slow and 0 < replica.graph_tokens < tokens
    if exceeds_graph_limit:
        step_tokens = point.requests * DraftShape.count_verified_tokens(point.draft_length)
        yield Cause(
            code="past_graph_limit",
            message=(
                f"A step has {step_tokens:,.0f} tokens, past "
                f"{replica.engine.title}'s default CUDA graphs."
            ),
            remedy=f"Raise {replica.engine.graph_limit_setting}, as the launch command does.",
        )
    if not is_slow or is_memory_limited or exceeds_graph_limit:
        return
    if findings.acceptance_factor is None:
        yield Cause(
            code="acceptance_not_given",
            message=(
                "The run is slower than predicted, and without its AL low acceptance looks like a"
                " costly step."
            ),
            remedy="Give the run's AL too, or add the engine's metrics to its reports.",
        )
    elif findings.baseline_factor is None:
        yield Cause(
            code="baseline_not_given",
            message=(
                "The run is slower than predicted, and without a baseline a slow machine looks like"
                " costly drafts."
            ),
            remedy="Add a run of the same workload without speculation.",
        )
    elif point.step.decode_s < SHORT_STEP_S:
        kernels_ms = 1e3 * (point.step.decode_s - point.step.host_s)
        yield Cause(
            code="host_bound",
            message=(
                f"The step's kernels should take {kernels_ms:.1f} ms, so the rest is most likely"
                " the GPU waiting for the host."
            ),
            remedy="Check that CUDA graphs and overlapped scheduling stay on with speculation.",
        )
    else:
        yield Cause(
            code="costly_verification",
            message=(
                "The step is too long for the host to explain, so its kernels are slower than"
                " calibrated."
            ),
            remedy="Check which attention and MoE backends the engine picks.",
        )
