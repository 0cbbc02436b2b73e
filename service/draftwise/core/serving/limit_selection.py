"""Selection of the server limits that a request leaves unset, before any prediction."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from math import ceil, inf, sqrt

from draftwise.core.rounding import round_up
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.memory import compute_capacity
from draftwise.core.serving.memory_setting import can_fit_load, can_fit_worst_case_head
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import MAX_DRAFT_LENGTH

# At an arrival rate, the requests in flight are roughly Poisson distributed. The limit allows for
# this many standard deviations, and for a surge to this multiple of the mean. Both are estimates.
PEAK_DEVIATIONS = 8
SURGE_FACTOR = 4
# The bounds of one data-parallel group's limit at an arrival rate.
MIN_RATE_REQUESTS, MAX_RATE_REQUESTS = 64, 2048
# Requests that arrive at random are on average shorter than the full length that capacity counts.
OVERCOMMIT_FACTOR = 2


def estimate_peak_requests(replica: Replica, *, seeks_max_rate: bool = False) -> int:
    """Return how many requests the server must be ready to run at once for its workload."""
    workload, groups = replica.workload, replica.parallelism.attention_data_parallel
    if not workload.request_rate_per_s:
        return workload.batch
    replica = replica.with_limits(
        max_requests=replica.deployment.max_requests, planned_requests=inf
    )
    max_requests = min(
        OVERCOMMIT_FACTOR * float(compute_capacity(replica)), MAX_RATE_REQUESTS * groups
    )
    if seeks_max_rate:
        return ceil(max_requests)
    mean = build_load(replica, 1).predict().concurrency.item()
    peak = mean + PEAK_DEVIATIONS * sqrt(mean / min(workload.burstiness, 1.0))
    return ceil(min(max(peak, SURGE_FACTOR * mean, MIN_RATE_REQUESTS * groups), max_requests))


def select_limits(
    replica: Replica, peak_requests: int, drafts: Iterable[tuple[Drafter, int]] = ()
) -> Replica:
    """Return `replica` with the limits of a new command that serves `peak_requests`.

    A closed loop runs no more requests than memory holds, so that none is preempted. Memory is
    reserved for the engine's default request limit only if that excludes no drafter. `drafts` has
    the candidates, each with its longest D.
    """
    groups, explicit_limit = (
        replica.parallelism.attention_data_parallel,
        replica.deployment.max_requests,
    )
    replica = replica.with_limits(max_requests=explicit_limit, reserves_for_default_requests=False)
    requests = round_up(peak_requests, groups)
    if explicit_limit:
        return replica.with_limits(planned_requests=min(requests, explicit_limit))
    default = replica.engine.get_default_request_limit(replica.gpu, groups)
    at_default = replica.with_limits(reserves_for_default_requests=True)
    if requests <= default and (
        can_fit_worst_case_head(at_default, requests)
        or (peak_requests <= 1 and all(can_fit_load(at_default, 1, *draft) for draft in drafts))
    ):
        replica = at_default
    elif not replica.workload.request_rate_per_s:
        requests = _lower_to_capacity(replica, requests)
    return replica.with_limits(max_requests=requests, planned_requests=requests)


def keep_default_limits(replica: Replica, peak_requests: int) -> Replica:
    """Return `replica` with the limits of an existing command, once it is edited to speculate.

    Where the engine lowers its default request limit for a drafter, the edit raises it again as
    far as `peak_requests`.
    """
    groups, requests = replica.parallelism.attention_data_parallel, replica.deployment.max_requests
    is_default = False
    if not requests:
        get_default = partial(replica.engine.get_default_request_limit, replica.gpu, groups)
        needed = min(round_up(peak_requests, groups), get_default())
        lowest_default = get_default(MAX_DRAFT_LENGTH)
        requests, is_default = max(needed, lowest_default), needed <= lowest_default
    return replica.with_limits(
        max_requests=requests,
        keeps_default_requests=not replica.deployment.max_requests,
        planned_requests=min(peak_requests, requests),
        reserves_for_default_requests=is_default,
    )


def _lower_to_capacity(replica: Replica, requests: int) -> int:
    """Return the highest limit up to `requests` that fits. The limit itself reserves memory."""
    groups = replica.parallelism.attention_data_parallel

    def get_capacity(limit: int) -> int:
        return int(compute_capacity(replica.with_limits(max_requests=limit)))

    if (max_requests := get_capacity(requests)) >= requests:
        return requests
    # Capacity does not rise with the limit, so the capacity at one bound is the other bound.
    low = max(max_requests, groups)
    high = min(requests, get_capacity(low))
    if high > low:
        low = max(low, get_capacity(high))
    limits = range(low, max(high, low) + 1, groups)
    first_too_high = bisect_left(limits, True, lo=1, key=lambda limit: get_capacity(limit) < limit)
    return limits[first_too_high - 1]
