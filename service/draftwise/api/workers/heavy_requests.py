"""Classify requests by their estimated cost, before any work is done.

The thresholds estimate where a request takes tens of milliseconds.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import get_args

from draftwise.catalog.hub import current_hub
from draftwise.core.planning.codesign import Parameter
from draftwise.schema.codesign import CodesignRequest
from draftwise.schema.command import WithCommand
from draftwise.schema.observations import Observation
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest
from draftwise.web.form.form import Form

MAX_LIGHT_BODY_BYTES = 2**16

_MAX_INLINE_BODY_BYTES = 2**12
_MAX_INLINE_OBSERVATIONS = 8
_MAX_COMMAND_CHARACTERS = 4000
_MAX_DRAFTERS = 16
_MAX_DESIGNS = 4
_MAX_POINTS = 640
_MAX_SWEEP_POINTS = 6000
_MAX_WHAT_IF_CHARACTERS = 32
_LIGHT_FORM_DRAFT_LENGTHS = {str(length) for length in range(51)}
_MAX_SWEEP_OBSERVATIONS = 32
_TYPICAL_DRAFTER_COUNT = 10
_TYPICAL_LOAD_COUNT = 12


def can_run_inline(request: RecommendRequest, body: bytes, observation_count: int) -> bool:
    """Return whether a request that is not heavy is cheap enough to run on the event loop.

    `observation_count` is the size of the request's scope.
    """
    is_small = len(body) <= _MAX_INLINE_BODY_BYTES and observation_count <= _MAX_INLINE_OBSERVATIONS
    # A Hub lookup blocks.
    return is_small and not request.command and current_hub.get() is None


def has_long_command(request: WithCommand) -> bool:
    texts = (request.command or "", *(request.command_files or {}).values())
    return sum(map(len, texts)) > _MAX_COMMAND_CHARACTERS


def is_heavy_recommendation(request: RecommendRequest) -> bool:
    """Return whether `request` belongs in the worker pool."""
    return (
        has_long_command(request)
        or len(request.drafters or ()) > _MAX_DRAFTERS
        or _count_points(request) > _MAX_POINTS
    )


def is_heavy_sweep(request: SweepRequest, observation_count: int) -> bool:
    """Return whether the sweep needs the worker pool, given its scope's `observation_count`."""
    varied = dict(request.vary)
    del varied["concurrency"]
    series_count = prod(
        len(varied.pop(name) or [0]) for name in ("input_tokens", "tensor_parallel")
    )
    variant_count = sum(len(values or ()) for values in varied.values())
    load_count = (
        series_count * (len(request.requested_concurrencies) or _TYPICAL_LOAD_COUNT)
        + 4 * variant_count
    )
    point_count = load_count * max(_count_points(request), _TYPICAL_DRAFTER_COUNT * 16)
    return (
        is_heavy_recommendation(request)
        or request.compares_fleets
        or point_count > _MAX_SWEEP_POINTS
        or observation_count > _MAX_SWEEP_OBSERVATIONS
    )


def is_heavy_codesign(request: CodesignRequest, observation_count: int) -> bool:
    """Return whether `request` belongs in the worker pool, given its scope's size."""
    return (
        is_heavy_recommendation(request)
        or request.design_space.design_count > _MAX_DESIGNS
        or observation_count > _MAX_SWEEP_OBSERVATIONS
    )


def is_heavy_form(form: Form, scopes: Mapping[str, Sequence[Observation]]) -> bool:
    """Return whether the page's `form`, judged by its text, is a heavy request."""
    values = form.explicit_inputs
    return (
        len(scopes.get(values.get("scope", "default"), ())) > _MAX_SWEEP_OBSERVATIONS
        or values.get("max_draft_length", "1") not in _LIGHT_FORM_DRAFT_LENGTHS
        or len(values.get("command", "")) > _MAX_COMMAND_CHARACTERS
        or sum(len(values.get(name, "")) for name in get_args(Parameter)) > _MAX_WHAT_IF_CHARACTERS
    )


def _count_points(request: RecommendRequest) -> int:
    """Return the number of (drafter, draft length) pairs that `request` evaluates at one load."""
    max_draft_length = request.max_draft_length
    if not request.drafters:
        return _TYPICAL_DRAFTER_COUNT * max_draft_length
    return sum(len(drafter.draft_lengths or ()) or max_draft_length for drafter in request.drafters)
