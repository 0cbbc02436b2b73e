"""Compare the drafters of a command's prefill and decode workers."""

from typing import TYPE_CHECKING

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.serving.replica import Replica
from draftwise.formats.launch import WRITERS

if TYPE_CHECKING:
    from draftwise.formats.commands.parsed_server import ParsedServer


def needs_prefill_drafter(replica: Replica, candidate: DrafterCandidate | None) -> bool:
    """Return whether the prefill workers of `replica` must run `candidate` too."""
    # A recurrent state's layout depends on D, so even a lookup changes what is transferred.
    return candidate is not None and bool(
        candidate.drafter.depth
        or replica.target.stack.recurrent_layers
        or WRITERS[replica.deployment.engine].prefill_always_speculates
    )


def runs_selected_drafter(parsed: ParsedLaunchCommand, server: "ParsedServer") -> bool:
    """Return whether `server` names the drafter of `parsed.server`, as written or as resolved."""
    drafter = server.setup.drafter
    return drafter is not None and any(
        (drafter.method, get_exact_key(drafter.checkpoint))
        == (selected.method, get_exact_key(selected.checkpoint))
        for selected in (parsed.server.setup.drafter, parsed.drafter)
        if selected
    )


def has_prefill_mismatch(
    parsed: ParsedLaunchCommand, replica: Replica, candidate: DrafterCandidate | None
) -> bool:
    """Return whether a prefill worker of `parsed` lacks `candidate`, or runs another drafter.

    Its D may differ, since it drafts nothing that is verified there.
    """
    workers = (parsed.command.servers[index] for index in parsed.command.prefill_indices)
    return any(
        not runs_selected_drafter(parsed, worker)
        if worker.setup.drafter
        else needs_prefill_drafter(replica, candidate)
        for worker in workers
        if "drafter" not in worker.unknown_fields and not worker.find_read_error()
    )
