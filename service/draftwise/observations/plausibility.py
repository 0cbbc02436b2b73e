"""Decide which measurements of an observation are plausible enough to learn from."""

from collections.abc import Sequence
from math import inf

from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.observations.runs import (
    complete_pair,
    compute_measured_speedup,
    compute_mixed_metric_speedup,
    compute_time_ratio,
    is_timed,
    predict_runs,
    should_compare_tpot,
)
from draftwise.observations.timing import PLAUSIBLE_SAVING
from draftwise.schema.measurement import Measurement
from draftwise.schema.observations import MeasurementKind, Observation

# A trained drafter with a lower AL is misconfigured.
MIN_WORKING_ACCEPTANCE_LENGTH = 1.05
# The maximum ratio between two values that describe the same traffic.
MAX_TRAFFIC_RATIO = 1.3
# A speedup cannot exceed AL. This leaves room for noise.
SPEEDUP_NOISE = 1.1
# Beyond these ratios to the kernel time and to the predicted time, a value has the wrong unit or
# comes from another setup.
MIN_KERNEL_TIME_RATIO = 0.45
MAX_TIME_RATIO = 8.0
OUTLIER_RATIO = 1.6
_ITERATIONS = 4


def is_misconfigured(observation: Observation) -> bool:
    drafter, run = observation.drafter, observation.speculative
    if not (drafter and run and run.acceptance_length):
        return False
    return (
        MECHANISMS[drafter.method].training_cost is not None
        and run.acceptance_length < MIN_WORKING_ACCEPTANCE_LENGTH
    )


def assess_observation(
    observation: Observation,
    replica: Replica,
    published_length: float,
    unknown_load: str | None,
    scope: Sequence[Observation],
) -> Observation:
    """Return `observation` with `teaches`, `times_set_aside` and the implied AL filled in."""
    implied = _infer_acceptance_length(observation, replica, published_length)
    exclusion_reason = (
        unknown_load
        or explain_incomparable_runs(observation, replica, scope)
        or _explain_implausible_time(observation, replica, implied or published_length)
    )
    fields = {
        "implied_acceptance_length": None if exclusion_reason else implied,
        "times_set_aside": exclusion_reason,
    }
    observation = observation.model_copy(update=fields)
    return observation.model_copy(update={"teaches": _list_usable_measurements(observation)})


def _list_usable_measurements(observation: Observation) -> tuple[MeasurementKind, ...]:
    if is_misconfigured(observation):
        return ()
    speculative, comparable = observation.speculative, observation.times_set_aside is None
    usable: dict[MeasurementKind, object] = {
        "acceptance": (
            speculative
            and observation.acceptance_length
            and not speculative.forced_acceptance
            # Adaptive verification measures the AL of fewer than D drafts.
            and not observation.deployment.adaptive_verification
        ),
        "baseline_time": comparable and is_timed(observation.baseline),
        "speculative_time": comparable and is_timed(speculative),
    }
    return tuple(kind for kind, is_usable in usable.items() if is_usable)


def _infer_acceptance_length(
    observation: Observation, replica: Replica, published_length: float
) -> float | None:
    """Return the AL that explains a run that is too fast for `published_length`, or None.

    A step cannot be much faster than its kernels, so such a run must have accepted more.
    """
    run, length, by_tpot = (
        observation.speculative,
        published_length,
        should_compare_tpot(observation),
    )
    if run is None or run.acceptance_length or observation.draft_length is None:
        return None
    for _ in range(_ITERATIONS):
        baseline, speculative = predict_runs(observation, replica, length)
        baseline_ratio = compute_time_ratio(observation.baseline, baseline, by_tpot) or 1.0
        gain = baseline_ratio / (compute_time_ratio(run, speculative, by_tpot) or inf)
        length = min(
            max(length * gain, 1.0),
            DraftShape.get_max_acceptance_length(float(observation.draft_length)),
        )
    return length if length > (1 + PLAUSIBLE_SAVING) * published_length else None


def _explain_implausible_time(
    observation: Observation, replica: Replica, acceptance_length: float
) -> str | None:
    """Return why a run's time is physically impossible or far from its prediction, or None."""
    predictions = predict_runs(observation, replica, acceptance_length)
    for (title, run), predicted in zip(_get_named_runs(observation), predictions, strict=True):
        if (
            run is None
            or (ratio := compute_time_ratio(run, predicted, should_compare_tpot(observation)))
            is None
        ):
            continue
        kernels_s = (predicted.step.decode_s - predicted.step.host_s) / predicted.acceptance_length
        if ratio * predicted.metrics.tpot_s < MIN_KERNEL_TIME_RATIO * kernels_s:
            return f"The {title} run is faster than these GPUs can read the model."
        if reason := _explain_load_mismatch(run, ratio, float(predicted.concurrency)):
            return f"The {title} run's {reason}."
        if ratio > MAX_TIME_RATIO:
            return f"The {title} run is {ratio:,.0f} times as slow as predicted."
    return None


def _explain_load_mismatch(run: Measurement, ratio: float, concurrency: float) -> str | None:
    """Return why the throughput of `run` contradicts `concurrency`, or None."""
    if run.tpot_ms and run.output_tokens_per_s:
        in_flight = run.tpot_ms / 1e3 * run.output_tokens_per_s
        if in_flight > OUTLIER_RATIO * concurrency:
            return (
                f"time per token and throughput together need {in_flight:,.0f} requests in flight"
            )
    elif (
        run.output_tokens_per_s and ratio > OUTLIER_RATIO**2 and concurrency / ratio < OUTLIER_RATIO
    ):
        return "throughput is about what one user would see, not the whole replica"
    return None


def _get_named_runs(observation: Observation) -> tuple[tuple[str, Measurement | None], ...]:
    return ("baseline", observation.baseline), ("speculative", observation.speculative)


def explain_incomparable_runs(
    observation: Observation, replica: Replica, scope: Sequence[Observation] = ()
) -> str | None:
    """Return why the runs contradict each other, the deployment or the workload, or None."""
    for title, run in _get_named_runs(observation):
        for name in ("engine", "tensor_parallel"):
            if (reported := getattr(run, name, None)) and reported != (
                requested := getattr(observation.deployment, name)
            ):
                return (
                    f"The {title} run's report has {name} {reported}, and the deployment has"
                    f" {requested}."
                )
        for name in ("concurrency", "input_tokens", "output_tokens"):
            reported, requested = getattr(run, name, None), getattr(observation.workload, name)
            if name == "concurrency" and observation.workload.request_rate_per_s:
                continue
            if reported and not 1 / MAX_TRAFFIC_RATIO < reported / requested < MAX_TRAFFIC_RATIO:
                return (
                    f"The {title} run's report has {name} of {reported:,.0f}, and the workload has"
                    f" {requested:,.0f}."
                )
    return _explain_speedup_above_al(complete_pair(observation, scope), replica)


def _explain_speedup_above_al(pair: Observation, replica: Replica) -> str | None:
    if not (pair.speculative and pair.draft_length):
        return None
    max_speedup = pair.speculative.acceptance_length or DraftShape.get_max_acceptance_length(
        pair.draft_length
    )
    speedup = compute_measured_speedup(pair) or compute_mixed_metric_speedup(
        pair, replica, max_speedup
    )
    if speedup and speedup > SPEEDUP_NOISE * max_speedup:
        return (
            f"The speedup of {speedup:.2f}× is above an AL of {max_speedup:.2f}, so something else"
            " changed."
        )
    return None
