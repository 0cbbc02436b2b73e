"""Step times interpolated between grid points, since a simulation needs many of them."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import starmap
from operator import itemgetter

import numpy as np

from draftwise.core.engines.drafts import build_draft_shape
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.interpolation import TOKEN_GRID, find_interval, interpolate
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.step import StepTime, estimate_step_time
from draftwise.core.serving.step_work import Batch, PromptChunk, estimate_whole_prompt_times
from draftwise.core.values import Numbers

_CACHED_TOKEN_GRID = [0.0, *(2.0**power for power in range(7, 28))]
_REQUEST_GRID = np.unique([*range(1, 65), *(2 ** np.arange(6, 16.1, 0.25)).round()])

Chunk = tuple[int, int]
"""A prompt's token count in this step, and its token count already in the KV cache."""


class StepTable:
    """One scheduler's step times at one D. Grid points are computed lazily and cached."""

    def __init__(self, replica: Replica, setting: Setting, draft_length: int) -> None:
        self._replica, self._drafter = replica, setting.drafter
        acceptance_length = setting.acceptance_lengths.get(draft_length, 1.0)
        self._draft = build_draft_shape(
            replica.engine, setting.method, setting.drafter, float(draft_length), acceptance_length
        )
        self.verified_tokens = float(self._draft.verified_tokens)
        self.draft_slots = int(self._draft.draft_slots)
        self.budget_tokens = float(self._draft.budget_tokens)
        self._find_request_interval = cache(partial(find_interval, _REQUEST_GRID.tolist()))
        self._get_decode_times = cache(self._compute_decode_times)
        self._get_prefill_times = cache(self._compute_prefill_times)
        self._get_attention_s = cache(self._compute_attention_s)

    def estimate_decode_s(self, requests: int, context_tokens: float) -> float:
        low, fraction = self._find_request_interval(requests)

        def get_time_s(tokens: float) -> float:
            times_s = self._get_decode_times(tokens)
            return times_s[low] + fraction * (times_s[low + 1] - times_s[low])

        return interpolate(TOKEN_GRID, context_tokens, get_time_s)

    def estimate_prefill_s(
        self, requests: int, chunks_by_group: Sequence[Sequence[Chunk]]
    ) -> float:
        """Return the time that the chunks add to a step of `requests`, or the whole step if 0.

        Data-parallel groups prefill concurrently, and wait for the one with the most tokens.
        """
        groups, decoding = len(chunks_by_group), requests > 0
        chunks = max(chunks_by_group, key=_count_tokens) if groups > 1 else chunks_by_group[0]
        row = self._find_request_interval(requests)[0] if decoding else 0
        low, fraction = find_interval(TOKEN_GRID, _count_tokens(chunks))
        gpu_s, launch_s, _ = self._get_prefill_times(TOKEN_GRID[low], groups, decoding)[row]
        if fraction:
            high = self._get_prefill_times(TOKEN_GRID[low + 1], groups, decoding)[row]
            gpu_s += fraction * (high[0] - gpu_s)
            launch_s += fraction * (high[1] - launch_s)
        gpu_s += sum(starmap(self._interpolate_attention_s, chunks))
        return max(gpu_s, launch_s) + self._get_prefill_times(1.0, groups, decoding)[row][2]

    def _interpolate_attention_s(self, tokens: int, cached_tokens: int) -> float:
        def get_at_tokens(grid_tokens: float) -> float:
            get_time_s = partial(self._get_attention_s, grid_tokens)
            return interpolate(_CACHED_TOKEN_GRID, cached_tokens, get_time_s)

        return interpolate(TOKEN_GRID, tokens, get_at_tokens)

    def _estimate_step(
        self, requests: Numbers, context_tokens: float, chunk: PromptChunk | None
    ) -> StepTime:
        replica_requests = requests * self._replica.independent_groups
        batch = Batch(replica_requests, context_tokens, chunk, self._drafter, self._draft)
        return estimate_step_time(self._replica, batch)

    def _compute_decode_times(self, context_tokens: float) -> list[float]:
        times_s: list[float] = self._estimate_step(
            _REQUEST_GRID, context_tokens, None
        ).decode_s.tolist()
        return times_s

    def _compute_prefill_times(
        self, tokens: float, groups: int, decoding: bool
    ) -> list[list[float]]:
        """Return, per batch size: GPU time without attention, launch time, and fixed time."""
        chunk = PromptChunk(tokens, tokens, tokens, groups)
        step = self._estimate_step(_REQUEST_GRID if decoding else 0.0, 1.0, chunk)
        gpu_s = np.atleast_1d(step.prefill_gpu_s - self._get_attention_s(tokens, 0.0))
        fixed_s = step.admission_s + (0.0 if decoding else step.decode_s)
        columns = np.broadcast_arrays(gpu_s, step.prefill_launch_s, fixed_s)
        rows: list[list[float]] = np.column_stack(columns).tolist()
        return rows

    def _compute_attention_s(self, tokens: float, cached_tokens: float) -> float:
        stack = self._replica.target.stack
        times = estimate_whole_prompt_times(stack, self._drafter, tokens, cached_tokens + tokens)
        return float(times.attention_s + times.recurrent_s)


def _count_tokens(chunks: Sequence[Chunk]) -> int:
    return sum(map(itemgetter(0), chunks))


def build_step_tables(replica: Replica, setting: Setting) -> dict[int, StepTable]:
    """Return one table per D of `setting`."""
    return {length: StepTable(replica, setting, length) for _, length in setting.tiers}
