"""Check a command's settings that can keep a separate drafter from loading."""

from collections.abc import Iterator
from dataclasses import replace

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.core.model.layers import Attention
from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.speculation.drafters.block import BlockDrafter
from draftwise.core.speculation.drafters.serial import SerialDrafter
from draftwise.core.values import ResponseWarning

_OFFLINE_VARIABLE = "HF_HUB_OFFLINE"
_TRUE_VALUES = ("1", "on", "yes", "true")
_MLA_CACHE_DTYPE = "fp8_ds_mla"


def check_drafter_loading(
    parsed: ParsedLaunchCommand, checkpoint: str
) -> Iterator[ResponseWarning]:
    """Yield the warnings for loading the drafter `checkpoint` with the command `parsed`."""
    server, running = parsed.server, parsed.drafter
    is_new = running is None or get_exact_key(running.checkpoint) != get_exact_key(checkpoint)
    is_offline = (server.environment.get(_OFFLINE_VARIABLE) or "").lower() in _TRUE_VALUES
    if is_new and is_offline and "drafter" not in server.unknown_fields:
        message = (
            f"The server sets {_OFFLINE_VARIABLE}, so it cannot download {checkpoint}. Add that to"
            " its cache before you deploy."
        )
        yield ResponseWarning(code="launch_needs_download", message=message)


def check_cache_layout(
    candidate: DrafterCandidate, parsed: ParsedLaunchCommand
) -> DrafterCandidate:
    """Return `candidate`, marked `not_loadable` if it cannot read the cache that `parsed` sets.

    A separate drafter inherits the target's cache dtype (vLLM issue 48380, pull request 48787).
    """
    settings, drafter = parsed.server.settings, candidate.drafter
    cache_dtype = settings.get("kv_cache_dtype")
    if not (
        cache_dtype
        and cache_dtype.value == _MLA_CACHE_DTYPE
        and not settings.get("speculative_config.kv_cache_dtype")
        and candidate.available
        and candidate.config.checkpoint
        and isinstance(drafter, SerialDrafter | BlockDrafter)
        and any(isinstance(layer, Attention) for layer in drafter.stack.mixers)
    ):
        return candidate
    reason = (
        f"The drafter inherits the cache dtype {_MLA_CACHE_DTYPE}, which needs latent attention."
        " Set kv_cache_dtype to bfloat16 in speculative_config, if your release has that key."
    )
    return replace(candidate, availability="not_loadable", reason=reason)
