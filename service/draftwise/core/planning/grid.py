"""The array layout of loads, candidates and draft lengths, so that one call predicts them all.

A row is a load. A column is one candidate at one D, and a candidate's columns are contiguous.
The baseline is not in the grid: it has a single column, which broadcasts against the grid.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.speculation.drafter_batch import DrafterBatch
from draftwise.core.values import Array


class Grid:
    """Maps rows to `concurrencies`, and columns to `candidates` at their draft lengths."""

    def __init__(
        self, candidates: Sequence[DrafterCandidate], concurrencies: Sequence[int]
    ) -> None:
        self.candidates = candidates
        self.concurrency = np.array(concurrencies, dtype=float)[:, None]
        self.drafters = DrafterBatch(
            [candidate.drafter for candidate in candidates],
            [candidate.draft for candidate in candidates],
        )
        estimates = [candidate.acceptance for candidate in candidates]
        self.acceptance_length = np.concatenate([estimate.lengths for estimate in estimates])
        self.low_acceptance = np.concatenate([estimate.low for estimate in estimates])
        self.high_acceptance = np.concatenate([estimate.high for estimate in estimates])

    def repeat_per_column(self, candidate_values: Iterable[float | str]) -> Array:
        """Expand one value per candidate to one value per column."""
        return self.drafters.repeat_per_column(candidate_values)

    def get_column(self, column: int) -> tuple[DrafterCandidate, int]:
        """Return the candidate and the draft length of `column`."""
        index = int(self.repeat_per_column(range(len(self.candidates)))[column])
        return self.candidates[index], int(np.asarray(self.drafters.draft.drafted_tokens)[column])
