"""The warnings for a load that the replica cannot run at once, with the limit that binds."""

from collections.abc import Iterator

from draftwise.advisor.text.load import describe_rate
from draftwise.core.message_templates import Phrase, build_phrase
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.memory import find_binding_limit
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import MAX_UTILIZATION
from draftwise.core.values import ResponseWarning, build_warning


def list_load_warnings(ranking: Ranking) -> list[ResponseWarning]:
    rate = ranking.replica.workload.request_rate_per_s
    return list(_check_rate(ranking, rate) if rate else _check_concurrency(ranking))


def describe_binding_limit(replica: Replica, prediction: Prediction) -> Phrase:
    """Return a clause that names what caps the requests that run at once."""
    limit = find_binding_limit(replica, prediction)
    if limit == "max_requests":
        requests = replica.limits.max_requests
        return build_phrase("{deployment.max_requests} lets {n:,} requests run at once", n=requests)
    if limit == "max_step_tokens":
        return build_phrase(
            "{deployment.max_step_tokens} of {tokens:,.0f} caps the requests in a step",
            tokens=replica.chunk_tokens,
        )
    return build_phrase("memory holds {n:,.0f} requests", n=float(prediction.capacity))


def _check_concurrency(ranking: Ranking) -> Iterator[ResponseWarning]:
    replica, baseline, chosen = ranking.choice.replica, ranking.baseline, ranking.chosen
    if not baseline.fits and find_binding_limit(ranking.replica, baseline) == "memory":
        yield build_warning(
            "baseline_does_not_fit",
            "Memory holds {running:,.0f} of the {batch:,.0f} requests even without speculation. The"
            " rest queue, so throughput is compared.",
            running=float(baseline.requests),
            batch=float(baseline.concurrency),
        )
    elif not chosen.fits:
        binds_memory = find_binding_limit(replica, chosen) == "memory"
        yield build_warning(
            "drafter_queues_requests" if binds_memory else "request_limit_queues",
            "Of {batch:,.0f} requests, {running:,.0f} run and the rest queue, since {limit}. The"
            " speedup counts that wait.",
            batch=float(chosen.concurrency),
            running=float(chosen.requests),
            limit=describe_binding_limit(replica, chosen),
        )


def _check_rate(ranking: Ranking, rate: float) -> Iterator[ResponseWarning]:
    baseline_rate, max_rate = ranking.baseline.max_rate_per_s, ranking.chosen.max_rate_per_s
    if not ranking.chosen.fits:
        yield build_warning(
            "rate_not_sustained",
            "This replica cannot sustain {rate}. The maximum is {max_rate:.3g}, where {limit}, so"
            " its queue would grow without bound. The times leave that queue out.",
            rate=describe_rate(rate),
            max_rate=float(max_rate),
            limit=describe_binding_limit(ranking.choice.replica, ranking.chosen),
        )
    elif not ranking.baseline.fits:
        yield build_warning(
            "baseline_does_not_fit",
            "Without speculation this replica sustains only {baseline_rate:.3g} requests a second,"
            " where {limit}, against {max_rate:.3g} with it. The speedup compares those two rates.",
            baseline_rate=float(baseline_rate),
            max_rate=float(max_rate),
            limit=describe_binding_limit(ranking.replica, ranking.baseline),
        )
    elif rate > MAX_UTILIZATION * max_rate:
        message = (
            f"The rate is {rate / max_rate:.0%} of the {max_rate:.3g} requests a second that the"
            " replica sustains. There, a small error in step time is a large one in latency."
        )
        yield ResponseWarning(code="rate_near_limit", message=message)
