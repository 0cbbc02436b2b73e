"""Resize the GPU grants around an engine when an edit changes its GPU count."""

from collections.abc import Iterator
from typing import NamedTuple

from draftwise.formats.commands.containers.gpu_grants import GpuGrant
from draftwise.formats.commands.editor import NotEditableError, apply_verified_splices
from draftwise.formats.commands.reader import CommandText


class GrantChange(NamedTuple):
    name: str
    old_size: int
    new_size: int
    command: CommandText
    """The text after this change and all earlier ones."""


def resize_gpu_grants(
    original: CommandText, result: CommandText, gpus_per_node: int
) -> Iterator[GrantChange]:
    """Yield the grant changes that `result` needs if its GPU count differs from that of `original`.

    A grant with spare GPUs is kept if it is still large enough. Raise `NotEditableError` if a grant
    must change and cannot.
    """
    for start_index in original.selected_indices:
        start = original.servers[start_index]
        old_size, new_size = start.gpu_count, result.servers[start_index].gpu_count
        for grant_index, grant in enumerate(start.gpu_grants if new_size != old_size else ()):
            sharers = _list_sharing_starts(original, grant)
            is_shared = len(sharers) > 1 and (
                grant.size != old_size or not set(sharers) <= set(original.selected_indices)
            )
            if not is_shared and grant.size and grant.size > old_size and grant.size >= new_size:
                continue
            if cause := _find_resize_error(grant, old_size, new_size, gpus_per_node, is_shared):
                raise NotEditableError(
                    grant.name,
                    f"Its GPU count changes from {old_size} to {new_size}, and "
                    f"{grant.name} on {grant.location.format_location()} {cause}. Edit both "
                    "manually.",
                )
            result = _resize_grant(result, start_index, grant_index, new_size)
            yield GrantChange(grant.name, grant.size or old_size, new_size, result)


def _find_resize_error(
    grant: GpuGrant, old_size: int, new_size: int, gpus_per_node: int, is_shared: bool
) -> str | None:
    """Return the phrase that says why `grant` cannot be set to `new_size`, if it cannot."""
    if grant.size is None:
        return "grants a number of GPUs that cannot be read from the text"
    if grant.size < old_size:
        return f"grants only {grant.size}, as if the server spanned nodes"
    if is_shared:
        return "also applies to another server"
    if max(old_size, new_size) > gpus_per_node:
        return f"depends on the number of nodes, each of which has {gpus_per_node} GPUs"
    if grant.count_text is None and (grant.device_ids is None or new_size > grant.size):
        return "lists devices by id, and the ids to use are not known"
    return None


def _resize_grant(
    command: CommandText, start_index: int, grant_index: int, size: int
) -> CommandText:
    grant = command.servers[start_index].gpu_grants[grant_index]
    if grant.size == size:
        return command
    return apply_verified_splices(
        command,
        start_index,
        grant.name,
        iter([grant.resize(size)]),
        lambda start: [g.size for g in start.gpu_grants[grant_index : grant_index + 1]] == [size],
    )


def _list_sharing_starts(command: CommandText, grant: GpuGrant) -> list[int]:
    """Return the indices of the server starts that read `grant` from the same line."""
    identity = grant.name, grant.location.format_location()
    return [
        index
        for index, start in enumerate(command.servers)
        if any(
            (other.name, other.location.format_location()) == identity for other in start.gpu_grants
        )
    ]
