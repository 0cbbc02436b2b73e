"""Check that a drafter works with prefill-decode disaggregation."""

from dataclasses import replace

from draftwise.advisor.drafters.startup import Startup
from draftwise.core.engines.support.rules import find_incompatibility
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.serving.memory import compute_capacity
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import DrafterConfig


def check_pd_transfer(
    candidate: DrafterCandidate, decode: Replica, prefill: Startup
) -> DrafterCandidate:
    """Return `candidate`, marked `not_loadable` if `prefill` cannot serve it to `decode`."""
    error = candidate.available and _find_transfer_error(candidate.config, decode, prefill)
    return replace(candidate, availability="not_loadable", reason=error) if error else candidate


def _find_transfer_error(config: DrafterConfig, decode: Replica, prefill: Startup) -> str | None:
    """Return why the KV transfer or the prefill worker rules out `config`, or None."""
    worker, support = prefill.replica, decode.engine.support
    error = find_incompatibility(
        support.check_pd_transfer(config.method, worker.parallelism, decode.parallelism)
    )
    if error or decode.deployment.prefill is None:
        return error
    if error := prefill.find_drafter_error(config):
        return f"The prefill worker must load it too. {error}"
    if not compute_capacity(worker, build_drafter(config, worker.target), 1):
        return "The prefill worker must load it too, and has no room. Give that worker more GPUs."
    return None
