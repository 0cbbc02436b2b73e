"""A speedup in words."""

from math import floor

from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP


def format_speedup(speedup: float) -> str:
    """Give two decimals, but never round up to a speedup that is worth deploying."""
    if speedup < MIN_DEPLOY_SPEEDUP <= round(speedup, 2):
        return f"{floor(1000 * speedup) / 1000:.3f}×"
    return f"{speedup:.2f}×"
