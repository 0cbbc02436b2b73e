"""A schedule of the draft length D by batch size."""

from collections.abc import Sequence

Tiers = Sequence[tuple[int, int]]
"""Pairs of a maximum batch size and its D, in ascending order of batch size."""


def get_scheduled_length(tiers: Tiers, batch_size: float) -> int:
    """Return the D of the tier that contains `batch_size`. The last tier is unbounded."""
    for max_batch, length in tiers:
        if batch_size <= max_batch:
            return length
    return tiers[-1][1]
