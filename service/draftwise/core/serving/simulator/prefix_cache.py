"""The prefix cache of one data-parallel group."""

from collections import OrderedDict
from collections.abc import Sequence


class PrefixCache:
    """Reference-counted blocks. An unreferenced block stays cached until it is evicted."""

    def __init__(self) -> None:
        self._ref_counts: dict[int, int] = {}
        self._idle: OrderedDict[int, None] = OrderedDict()
        """Least recently used first."""

    @property
    def blocks_in_use(self) -> int:
        return len(self._ref_counts)

    def match_prefix(self, blocks: Sequence[int]) -> int:
        """Return the length of the longest cached prefix of `blocks`."""
        for index, block in enumerate(blocks):
            if block not in self._ref_counts and block not in self._idle:
                return index
        return len(blocks)

    def count_unreferenced(self, blocks: Sequence[int]) -> int:
        return len(blocks) - sum(map(self._ref_counts.__contains__, blocks))

    def acquire(self, blocks: Sequence[int]) -> None:
        ref_counts, idle = self._ref_counts, self._idle
        for block in blocks:
            if block in ref_counts:
                ref_counts[block] += 1
            else:
                ref_counts[block] = 1
                if block in idle:
                    del idle[block]

    def release(self, blocks: Sequence[int]) -> None:
        """Release `blocks` in reverse, so that the last are evicted first, as in the engines."""
        ref_counts, idle = self._ref_counts, self._idle
        for block in reversed(blocks):
            if ref_count := ref_counts.pop(block) - 1:
                ref_counts[block] = ref_count
            else:
                idle[block] = None

    def evict_idle(self, max_blocks: float) -> None:
        """Evict the least recently used idle blocks until at most `max_blocks` remain."""
        idle = self._idle
        while idle and len(idle) > max_blocks:
            idle.popitem(False)
