"""The warnings about the drafter that is chosen."""

from collections.abc import Iterator

from draftwise.core.planning.optimizer import Ranking
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import ResponseWarning

# A drafter that costs this much of the capacity is worth a warning even when the load fits.
MAX_CAPACITY_LOSS = 0.25
MAX_HOST_SHARE = 0.2
HIGH_HIT_RATE = 0.5


def check_choice(ranking: Ranking) -> Iterator[ResponseWarning]:
    replica, chosen = ranking.choice.replica, ranking.chosen
    if chosen.is_eager and not replica.deployment.enforce_eager:
        tokens = chosen.requests * DraftShape.count_verified_tokens(chosen.draft_length)
        yield ResponseWarning(
            code="past_graph_limit",
            message=(
                f"A step of {chosen.requests:,.0f} requests and {tokens:,.0f} tokens is past this"
                " server's CUDA graphs, and is priced without one. They are set by"
                f" {replica.engine.graph_limit_setting}."
            ),
        )
    if not ranking.speculates:
        return
    baseline, leader = ranking.baseline, ranking.leader
    baseline_capacity, drafter_capacity = int(baseline.capacity), int(leader.best.capacity)
    if leader.best.speedup_low < 1:
        yield ResponseWarning(
            code="may_be_slower",
            message=(
                "The speedup's interval includes a slowdown. Measure one pair of runs before you"
                " deploy."
            ),
        )
    if drafter_capacity < (1 - MAX_CAPACITY_LOSS) * baseline_capacity:
        yield ResponseWarning(
            code="capacity_reduced",
            message=(
                f"With {leader.candidate.title} memory holds {drafter_capacity:,} requests,"
                f" against {baseline_capacity:,} without."
            ),
        )
    host_share = leader.best.step.host_s / leader.best.step.decode_s
    if host_share > MAX_HOST_SHARE:
        yield ResponseWarning(
            code="host_bound",
            message=(
                f"The host takes {host_share:.0%} of this step. That part varies most with the"
                " engine's version and the CPU, and some builds have lost the whole gain to it."
                " Measure before you deploy."
            ),
        )
    if (
        replica.workload.cached_tokens >= HIGH_HIT_RATE * replica.workload.input_tokens
        and leader.candidate.drafter.depth
    ):
        yield ResponseWarning(
            code="prefix_cache_assumed",
            message=(
                "The prefix cache's hit rate is taken to stay the same. Some engine versions lose"
                " hits with a drafter, which can cost more than it gains. Check the rate on a"
                " canary."
            ),
        )
