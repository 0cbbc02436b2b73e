"""Compare the measured and predicted metrics of an observation's two runs."""

from collections.abc import Sequence

import numpy as np

from draftwise.core.arrays import select_cases
from draftwise.core.engines.drafts import build_draft_shape
from draftwise.core.hardware.gpu import get_gpu_specs
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.observations.logged_setup import LOGGED_FIELDS
from draftwise.schema.measurement import Measurement
from draftwise.schema.observations import Observation


def is_timed(run: Measurement | None) -> bool:
    return bool(run and (run.tpot_ms or run.output_tokens_per_s))


def should_compare_tpot(observation: Observation) -> bool:
    """Return whether to compare the runs by TPOT, and not by throughput.

    TPOT omits queueing, so throughput is preferred if requests waited and both runs have it.
    """
    runs = observation.baseline, observation.speculative
    timed = [run for run in runs if run and is_timed(run)]
    by_tpot = all(run.tpot_ms and not run.waiting_requests for run in timed)
    return by_tpot or not all(run.output_tokens_per_s for run in timed)


def compute_measured_speedup(observation: Observation) -> float | None:
    baseline, speculative = observation.baseline, observation.speculative
    if baseline is None or speculative is None:
        return None
    if should_compare_tpot(observation):
        baseline_ms, speculative_ms = baseline.tpot_ms, speculative.tpot_ms
        return baseline_ms / speculative_ms if baseline_ms and speculative_ms else None
    before, after = baseline.output_tokens_per_s, speculative.output_tokens_per_s
    return after / before if before and after else None


def predict_runs(
    observation: Observation, replica: Replica, acceptance_length: float
) -> tuple[Prediction, Prediction]:
    """Predict the baseline, and the speculative run at `acceptance_length`.

    Without a drafter, both are the baseline.
    """
    concurrency = np.full((1, 1), float(observation.workload.concurrency))
    baseline = select_cases(build_load(replica, concurrency).predict(), (0, 0))
    if not (observation.drafter and observation.draft_length):
        return baseline, baseline
    drafter = replica.build_drafter(observation.drafter)
    method, length = observation.drafter.method, observation.draft_length
    draft = build_draft_shape(replica.engine, method, drafter, length, acceptance_length)
    speculative = build_load(replica, concurrency, drafter, draft).predict(acceptance_length)
    return baseline, select_cases(speculative, (0, 0))


def compute_time_ratio(
    run: Measurement | None, predicted: Prediction, by_tpot: bool
) -> float | None:
    """Return the measured time of `run` divided by the `predicted` time."""
    if run is None or not predicted.capacity:
        return None
    if run.tpot_ms and (by_tpot or not run.output_tokens_per_s):
        return run.tpot_ms / 1e3 / float(predicted.metrics.tpot_s)
    if run.output_tokens_per_s:
        return float(predicted.metrics.tokens_per_s) / run.output_tokens_per_s
    return None


def compute_mixed_metric_speedup(
    observation: Observation, replica: Replica, acceptance_length: float
) -> float | None:
    """Return the TPOT speedup where one run has only TPOT and the other only throughput."""
    baseline, speculative = predict_runs(observation, replica, acceptance_length)
    before = compute_time_ratio(observation.baseline, baseline, by_tpot=True)
    after = compute_time_ratio(observation.speculative, speculative, by_tpot=True)
    if not (before and after):
        return None
    return before / after * float(baseline.metrics.tpot_s / speculative.metrics.tpot_s)


def complete_pair(observation: Observation, scope: Sequence[Observation]) -> Observation:
    """Complete a single run with the latest counterpart of the same setup in `scope`, if any."""
    has_baseline = is_timed(observation.baseline)
    if has_baseline and observation.speculative:
        return observation
    missing = "speculative_time" if has_baseline else "baseline_time"
    setup_key = _get_setup_key(observation)
    for other in reversed(scope):
        if missing in other.teaches and _get_setup_key(other) == setup_key:
            baseline, speculative = (observation, other) if has_baseline else (other, observation)
            return speculative.model_copy(update={"baseline": baseline.baseline})
    return observation


def _get_setup_key(observation: Observation) -> tuple[object, ...]:
    """Return what paired runs must share: not the logged fields, drafter options or domain."""
    deployment = observation.deployment.model_dump(
        exclude={*LOGGED_FIELDS, *DrafterOptions._fields}
    )
    workload = observation.workload.model_dump(exclude={"domain"})
    return observation.model, get_gpu_specs(observation.gpu), deployment, workload
