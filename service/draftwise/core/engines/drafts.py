"""The token counts of a speculative step under one release of an engine."""

import numpy as np

from draftwise.core.engines.profile import EngineProfile
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.speculation.drafters.off_gpu import LookupDrafter
from draftwise.core.values import Method, Numbers


def build_draft_shape(
    engine: EngineProfile,
    method: Method | None,
    drafter: Drafter,
    draft_length: Numbers,
    acceptance_length: Numbers,
) -> DraftShape:
    """Build the `DraftShape` of `drafter` at `draft_length`, as `engine` runs `method`."""
    fields: dict[str, Numbers] = {}
    if method:
        fields["draft_slots"] = engine.count_draft_slots(method, draft_length)
        fields["has_python_lookup"] = engine.is_python_lookup(method)
    if drafter.options.adaptive_verification:
        fields["adaptive_length"] = acceptance_length
        fields["useful_drafts"] = np.minimum(draft_length, drafter.trained_length or draft_length)
    if method and isinstance(drafter, LookupDrafter) and engine.is_host_lookup(method):
        fields["verified_tokens"] = fields["host_lookups"] = DraftShape.count_verified_tokens(
            drafter.estimate_matched_tokens(draft_length, acceptance_length)
        )
    if not engine.has_host_overlap(method):
        fields["stalls_host"] = True
    return DraftShape(**vars(drafter.get_draft_shape(draft_length)) | fields)
