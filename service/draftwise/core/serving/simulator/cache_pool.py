"""A scheduler's KV cache: the requests' allocations, and the prefix cache in the remainder."""

from functools import cache, lru_cache
from math import inf

from draftwise.core.serving.memory import (
    compute_pool_bytes,
    compute_request_bytes,
    compute_shareable_token_bytes,
)
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.admission import AdmissionPolicy
from draftwise.core.serving.simulator.decoding import DecodingBatch, SimulatedRequest
from draftwise.core.serving.simulator.interpolation import TOKEN_GRID, interpolate
from draftwise.core.serving.simulator.prefix_cache import PrefixCache
from draftwise.core.speculation.drafters.base import Drafter


class CachePool:
    def __init__(
        self,
        replica: Replica,
        drafter: Drafter,
        draft_length: int,
        block_tokens: int,
        decoding: DecodingBatch,
    ) -> None:
        self._group_bytes = float(compute_pool_bytes(replica, drafter, draft_length))
        self._size_bytes = self._group_bytes * replica.lockstep_groups
        get_grid_point_bytes = cache(
            lambda tokens: float(compute_request_bytes(replica, tokens, drafter, draft_length))
        )
        # A request's lengths are looked up again at every admission attempt and at its release.
        self._interpolate_request_bytes = lru_cache(maxsize=1024)(
            lambda tokens: interpolate(TOKEN_GRID, tokens, get_grid_point_bytes)
        )
        self._token_bytes = max(
            float(compute_shareable_token_bytes(replica, drafter, draft_length)), 1.0
        )
        self._block_bytes = self._token_bytes * block_tokens
        self._decoding = decoding
        self._prefilling_bytes = self._prefilling_growth_bytes = self._final_bytes = 0.0
        self._admitted_bytes = 0.0
        self.prefixes = PrefixCache()

    @property
    def free_bytes(self) -> float:
        """Idle blocks of the prefix cache count as free."""
        shared_bytes = self.prefixes.blocks_in_use * self._block_bytes
        return (
            self._size_bytes
            - shared_bytes
            - self._prefilling_bytes
            - self._decoding.allocated_bytes
        )

    def can_ever_fit(self, request: SimulatedRequest) -> bool:
        """Return whether `request` fits in an empty pool at its full length."""
        return (
            self._interpolate_request_bytes(request.input_tokens + request.output_tokens)
            <= self._group_bytes
        )

    def can_allocate(
        self, request: SimulatedRequest, policy: AdmissionPolicy, locked_bytes: float
    ) -> bool:
        """Return whether `request` fits beside `locked_bytes` and the reserve of `policy`."""
        current_bytes, final_bytes = self._compute_private_bytes(request)
        new_bytes = (
            current_bytes
            + self.prefixes.count_unreferenced(request.prefix_blocks) * self._block_bytes
        )
        max_growth_bytes = policy.max_reserved_tokens * self._token_bytes
        decoding_growth_bytes = min(
            self._final_bytes
            - (self._prefilling_bytes + self._prefilling_growth_bytes)
            - self._decoding.allocated_bytes,
            max_growth_bytes * max(len(self._decoding), 1),
        )
        prefilling_growth_bytes = self._prefilling_growth_bytes + min(
            final_bytes - current_bytes, max_growth_bytes
        )
        reserved_bytes = max(
            policy.decoding_share * decoding_growth_bytes
            + policy.prefilling_share * prefilling_growth_bytes,
            self._decoding.bytes_per_step,
        )
        return new_bytes + reserved_bytes + locked_bytes <= self.free_bytes

    def allocate(self, request: SimulatedRequest) -> None:
        """Allocate the context and acquire the prefix blocks of `request`."""
        request.allocated_bytes, final_bytes = self._compute_private_bytes(request)
        request.final_bytes = final_bytes
        remaining_tokens = max(request.output_tokens - request.generated_tokens, 1.0)
        request.token_bytes = (final_bytes - request.allocated_bytes) / remaining_tokens
        self._prefilling_bytes += request.allocated_bytes
        self._prefilling_growth_bytes += final_bytes - request.allocated_bytes
        self._admitted_bytes += request.allocated_bytes
        self._final_bytes += final_bytes
        self.prefixes.acquire(request.prefix_blocks)
        self.evict()

    def finish_prefill(self, request: SimulatedRequest) -> None:
        """Transfer the accounting of the bytes of `request` to the decoding batch."""
        self._prefilling_bytes -= request.allocated_bytes
        remaining_tokens = max(request.output_tokens - request.generated_tokens, 1.0)
        self._prefilling_growth_bytes -= request.token_bytes * remaining_tokens

    def release(self, request: SimulatedRequest) -> None:
        self._final_bytes -= request.final_bytes
        self.prefixes.release(request.prefix_blocks)

    def release_preempted(self, request: SimulatedRequest) -> None:
        """Release `request`, which has left the batch. Older free blocks are reused first."""
        older_bytes = max(self.free_bytes - request.allocated_bytes, 0.0)
        request.eviction_start_bytes = self._cumulative_bytes + older_bytes
        self.release(request)

    def count_surviving_tokens(self, request: SimulatedRequest) -> float:
        """Return the leading tokens of the preempted `request` whose blocks were not reused."""
        evicted_bytes = max(self._cumulative_bytes - request.eviction_start_bytes, 0.0)
        return max(request.context_tokens - evicted_bytes / self._token_bytes, 0.0)

    @property
    def _cumulative_bytes(self) -> float:
        return self._admitted_bytes + self._decoding.cumulative_bytes

    def evict(self) -> None:
        """Evict the idle prefix blocks that no longer fit."""
        self.prefixes.evict_idle(self.free_bytes / self._block_bytes)

    def count_steps_until_full(self) -> float:
        growth_bytes = self._decoding.bytes_per_step
        return self.free_bytes // growth_bytes if growth_bytes > 1 else inf

    def _compute_private_bytes(self, request: SimulatedRequest) -> tuple[float, float]:
        """Return the current and final bytes of `request`, excluding shared prefix blocks."""
        shared_bytes = len(request.prefix_blocks) * self._block_bytes
        current_bytes = self._interpolate_request_bytes(request.context_tokens)
        final_bytes = self._interpolate_request_bytes(request.input_tokens + request.output_tokens)
        return current_bytes - shared_bytes, final_bytes - shared_bytes
