"""The cost model of several drafters, each at several draft lengths, for one vectorized call."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from draftwise.core.arrays import map_fields
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Array, Numbers


class DrafterBatch:
    """A `DrafterCostModel` whose arrays have one column per drafter and draft length.

    `drafts[i]` holds the draft lengths of `drafters[i]`, whose columns are `column_slices[i]`.
    """

    def __init__(self, drafters: Sequence[Drafter], drafts: Sequence[DraftShape]) -> None:
        self._drafters, self._drafts = drafters, drafts
        self._draft_lengths = [
            tuple(np.asarray(draft.drafted_tokens).ravel().tolist()) for draft in drafts
        ]
        column_counts = [len(lengths) for lengths in self._draft_lengths]
        self._drafter_indices = np.arange(len(drafters)).repeat(column_counts)
        offsets = accumulate(column_counts, initial=0)
        self.column_slices = [slice(start, stop) for start, stop in pairwise(offsets)]

        repeat = self.repeat_per_column
        self.method = repeat(drafter.method for drafter in drafters)
        self.weight_bytes = repeat(drafter.weight_bytes for drafter in drafters)
        self.shared_weight_bytes = repeat(drafter.shared_weight_bytes for drafter in drafters)
        self.depth = repeat(drafter.depth for drafter in drafters)
        self.reads_hidden_states = repeat(drafter.reads_hidden_states for drafter in drafters)
        self.off_gpu_token_s = repeat(drafter.off_gpu_token_s for drafter in drafters)

    @cached_property
    def draft(self) -> DraftShape:
        """The draft shape of every column."""
        return map_fields(self._concatenate_columns, *self._drafts)

    @cached_property
    def memory_upper_bound(self) -> "DrafterBatch":
        """The same batch, with every head of unknown shape at its maximum size."""
        upper_bounds = [drafter.memory_upper_bound for drafter in self._drafters]
        return DrafterBatch(upper_bounds, self._drafts)

    def repeat_per_column(self, drafter_values: Iterable[float | str]) -> Array:
        """Expand one value per drafter to one value per column."""
        return np.array(list(drafter_values))[self._drafter_indices]

    def compute_request_bytes(self, context_tokens: float) -> Array:
        sizes = {
            drafter: drafter.compute_request_bytes(context_tokens)
            for drafter in set(self._drafters)
        }
        return self.repeat_per_column(map(sizes.__getitem__, self._drafters))

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        """Return the draft kernel times for `requests`, an array of loads by columns.

        `draft` must be `self.draft`. Checkpoints of one shape share a `Drafter`, which is evaluated
        once per set of draft lengths.
        """
        requests = np.asarray(requests)
        keys = list(zip(self._drafters, self._draft_lengths, strict=True))
        times: dict[tuple[Drafter, tuple[float, ...]], KernelTimes] = {}
        for key, shape, columns in zip(keys, self._drafts, self.column_slices, strict=True):
            if key not in times:
                times[key] = key[0].estimate_step_times(requests[:, columns], context_tokens, shape)
        concatenate = partial(self._concatenate_columns, row_shape=requests.shape[:1])
        return map_fields(concatenate, *(times[key] for key in keys))

    def estimate_prefill_times(self, new_tokens: float, prompt_tokens: float) -> KernelTimes:
        times = {
            drafter: drafter.estimate_prefill_times(new_tokens, prompt_tokens)
            for drafter in set(self._drafters)
        }
        ordered_times = (times[drafter] for drafter in self._drafters)
        return map_fields(lambda *times_s: self.repeat_per_column(times_s), *ordered_times)

    def _concatenate_columns(self, *parts: Numbers, row_shape: tuple[int, ...] = ()) -> Array:
        """Broadcast one of `parts` per drafter into that drafter's columns."""
        result = np.empty((*row_shape, len(self._drafter_indices)))
        for part, columns in zip(parts, self.column_slices, strict=True):
            result[..., columns] = part
        return result


def estimate_max_draft_slowdown(
    drafter: Drafter | DrafterBatch, requests: Numbers, context_tokens: float
) -> Array:
    """Return the ratio of worst-case to predicted draft time, for a head of unknown shape.

    A draft pass is memory-bound, so this is the ratio of the weight and KV bytes that it reads.
    """
    typical_bytes, max_bytes = (
        model.weight_bytes + requests * model.compute_request_bytes(context_tokens)
        for model in (drafter, drafter.memory_upper_bound)
    )
    return np.asarray(np.maximum(max_bytes / np.maximum(typical_bytes, 1.0), 1.0))
