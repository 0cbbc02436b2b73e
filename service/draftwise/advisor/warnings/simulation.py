"""Warnings about saturation, rejections and preemptions in a simulated run."""

from collections.abc import Iterator
from math import inf

from draftwise.advisor.warnings.load import describe_binding_limit
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.simulator.traffic import Traffic
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.schema.simulation import SimulatedRun

# Under this many requests, a 99th percentile is one or two of them.
MIN_REQUESTS = 200
# A run of this many lifetimes has a growing queue if the median wait is this share of it.
LONG_RUN_LIFETIMES, BACKLOG_SHARE = 5, 0.05


def check_run(run: SimulatedRun, ranking: Ranking, traffic: Traffic) -> Iterator[ResponseWarning]:
    requests, rate = len(traffic.measured), traffic.workload.request_rate_per_s
    if rate and (max_rate := _find_saturation_rate(run, ranking, traffic)):
        yield build_warning(
            "rate_not_sustained",
            "Requests arrive at {rate:.3g} a second, and this replica sustains about"
            " {max_rate:.3g}, where {limit}. Its queue grows for as long as they keep coming, and"
            " so does the time to the first token.",
            rate=rate,
            max_rate=max_rate,
            limit=describe_binding_limit(ranking.choice.replica, ranking.chosen),
        )
    if run.rejected_requests:
        yield ResponseWarning(
            code="requests_rejected",
            message=f"{run.rejected_requests:,} of the {requests:,} requests are too long for the"
            " context limit or for memory. The engine would refuse them, so the times leave"
            " them out.",
        )
    if run.preempted_requests:
        yield ResponseWarning(
            code="requests_preempted",
            message=f"Memory ran out, and {run.preempted_requests:,} requests had to be computed"
            " again. The times include that.",
        )
    if (served := requests - run.rejected_requests) < MIN_REQUESTS:
        yield ResponseWarning(
            code="few_requests",
            message=f"A 99th percentile of {served} requests is imprecise. Use a longer trace.",
        )


def _find_saturation_rate(run: SimulatedRun, ranking: Ranking, traffic: Traffic) -> float | None:
    """Return the rate that the replica sustains, if requests arrive faster.

    A long run's throughput is preferred, since the analytic model assumes that a trace's prefix
    cache never evicts.
    """
    workload = traffic.workload
    rate = workload.request_rate_per_s or inf
    span_ms = 1e3 * len(traffic.measured) / rate
    served = run.output_tokens_per_s / workload.output_tokens
    is_long = span_ms > LONG_RUN_LIFETIMES * run.tpot_ms.mean * workload.output_tokens
    if is_long and served < rate and run.ttft_ms.p50 > BACKLOG_SHARE * span_ms:
        return served
    return None if ranking.chosen.fits else float(ranking.chosen.max_rate_per_s)
