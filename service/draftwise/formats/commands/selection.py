"""Name the servers of a text, and select those that a request is about."""

from collections.abc import Sequence

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.formats.commands.parsed_server import ParsedServer


def assign_roles(servers: Sequence[ParsedServer]) -> None:
    """Give `servers` the roles that their names and labels imply, if there is a pair.

    A name alone is not enough: llm-d and Dynamo also call an aggregated server `decode`. A server
    without a role decodes if a prefill worker of its model has no other decode worker.
    """
    roles = [server.setup.role or server.invocation.scope.role for server in servers]
    workers = [server for server, role in zip(servers, roles, strict=True) if role == "prefill"]
    decoders = [server for server, role in zip(servers, roles, strict=True) if role == "decode"]
    for worker in workers:
        others = [server for server, role in zip(servers, roles, strict=True) if role is None]
        peers = _filter_peers(worker, decoders) or _filter_peers(worker, others)
        if not peers and len(workers) + len(decoders) == len(servers):
            peers = decoders
        for peer in peers:
            worker.assume_role("prefill")
            peer.assume_role("decode")


def list_server_names(servers: Sequence[ParsedServer]) -> list[str]:
    """Return the shortest name of each of `servers` that no different server has.

    The nodes of one server share a name.
    """
    candidates = _list_name_candidates(servers)
    return [
        next(
            name
            for name in names
            if _are_equivalent([s for s, c in zip(servers, candidates, strict=True) if name in c])
        )
        for names in candidates
    ]


def select_servers(servers: Sequence[ParsedServer], name: str | None) -> list[int]:
    """Return the indices of the nodes of the server `name`, or of the only one if it is None.

    Prefill workers are selected only if nothing else matches.
    """
    candidates = _list_name_candidates(servers)
    matches = [i for i, names in enumerate(candidates) if name is None or name in names] or [
        i for i, server in enumerate(servers) if name in server.name_parts
    ]
    selected = [i for i in matches if servers[i].setup.role != "prefill"] or matches
    if selected and _are_equivalent([servers[i] for i in selected]):
        return selected
    all_names = list_server_names(servers)
    names = dict.fromkeys(all_names[i] for i in selected or range(len(servers)))
    raise InvalidInputError(
        "The command starts several different servers."
        if selected
        else "The command starts no server of this name.",
        "server",
        remedy=build_phrase("Set {server} to one of: {names}.", names=", ".join(names)),
    )


def select_prefill_workers(servers: Sequence[ParsedServer], selected: Sequence[int]) -> list[int]:
    """Return the indices of the prefill workers that feed the servers at `selected`.

    Where the text has other servers too, those are only the workers of the same model.
    """
    workers = [
        i
        for i, server in enumerate(servers)
        if server.setup.role == "prefill" and i not in selected
    ]
    decoder = servers[selected[0]]
    if decoder.setup.role != "decode":
        return []
    if len(workers) + len(selected) == len(servers):
        return workers
    peers = _filter_peers(decoder, [servers[i] for i in workers])
    return [i for i in workers if servers[i] in peers]


def _filter_peers(server: ParsedServer, candidates: Sequence[ParsedServer]) -> list[ParsedServer]:
    """Return the `candidates` of the same model as `server`, preferring those in its resource."""
    peers = [other for other in candidates if other.setup.model == server.setup.model]
    return [other for other in peers if other.name_parts[:1] == server.name_parts[:1]] or peers


def _list_name_candidates(servers: Sequence[ParsedServer]) -> list[list[str]]:
    """Return each server's names: that of its resource, with its container, and with an ordinal."""
    candidates = list[list[str]]()
    for server in servers:
        scope = server.invocation.scope
        base = "/".join(scope.names) or scope.container_name or server.setup.model or server.engine
        qualified = [f"{base}/{scope.container_name}"] if scope.container_name else []
        ordinal = 1 + sum(names[0] == base for names in candidates)
        candidates.append([base, *qualified, f"{base}#{ordinal}"])
    return candidates


def _are_equivalent(servers: Sequence[ParsedServer]) -> bool:
    """Return whether one prediction holds for all of `servers`."""
    keys = [(s.engine, s.engine_version, s.invocation.scope.gpu_product, s.setup) for s in servers]
    return all(key == keys[0] for key in keys)
