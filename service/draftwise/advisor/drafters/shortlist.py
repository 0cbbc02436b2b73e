"""Limit the number of users' checkpoints that compete for one model.

Without a limit, every stored checkpoint would slow every request for its model.
"""

from collections.abc import Sequence

from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Method, ResponseWarning, build_warning

MAX_USER_CHECKPOINTS = 8
"""The limit per method on observed checkpoints, and separately on unobserved catalog entries."""
OMITTED_CHECKPOINTS_CODE = "checkpoints_left_out"


def select_diverse_entries(entries: Sequence[DrafterEntry]) -> list[DrafterEntry]:
    """Select a bounded number of `entries`, distinct shapes first.

    Unmeasured heads of one shape have the same prediction.
    """
    by_shape = {entry.shape: entry for entry in reversed(entries)}
    by_name = {entry.name: entry for entry in (*reversed(by_shape.values()), *entries)}
    return list(by_name.values())[:MAX_USER_CHECKPOINTS]


def build_omission_warning(count: int, method: Method) -> ResponseWarning:
    return build_warning(
        OMITTED_CHECKPOINTS_CODE,
        "Of your own {title} checkpoints for this model, {count} went unpriced. The answer covers"
        " the last one run, those with the highest measured acceptance, and up to {limit} that have"
        " not been run. To price another, name it in {drafters.checkpoint}.",
        title=MECHANISMS[method].title,
        count=count,
        limit=MAX_USER_CHECKPOINTS,
    )
