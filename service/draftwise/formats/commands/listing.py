"""List the servers that a file starts."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.reader import CommandText
from draftwise.formats.commands.selection import list_server_names
from draftwise.formats.launch.base import WorkerRole

_LAUNCH_HINT = re.compile(
    r"(vllm|sglang)\W{1,4}(serve|launch_server|entrypoints|openai)\b|lmsysorg/sglang|trtllm-serve"
    r"|dynamo\.(vllm|sglang|trtllm)|InferenceService|VLLMRuntime|ray\.serve\.llm"
)


class ServerSummary(NamedTuple):
    name: str
    """The value of a request's `server` that selects it."""
    engine: Engine
    model: str | None
    """None if the text does not determine it."""
    role: WorkerRole
    """A `prefill` worker gets no recommendation. It is edited with its decode worker."""
    gpu_count: int | None
    """None if the text does not determine it."""
    gpu_product: str | None
    """The label value that a node selector or affinity requires, such as `NVIDIA-H200`."""


def list_servers(text: str, files: Mapping[str, str] | None = None) -> list[ServerSummary]:
    """Return the servers that `text` starts, with `files` as the files that it reads.

    Embedding servers are left out.
    Raise `InvalidInputError` if `text` seems to start a server and cannot be parsed.
    """
    try:
        servers = CommandText(text, files or {}).servers
    except InvalidInputError:
        if _LAUNCH_HINT.search(text):
            raise
        return []
    servers_by_name = dict(zip(list_server_names(servers), servers, strict=True))
    return [
        ServerSummary(
            name,
            server.engine,
            server.setup.model,
            server.setup.role or "both",
            None if "tensor_parallel" in server.unknown_fields else server.gpu_count,
            server.invocation.scope.gpu_product,
        )
        for name, server in servers_by_name.items()
        if not server.setup.is_pooling
        and (not server.is_config_only or _is_complete_config(server))
    ]


def _is_complete_config(server: ParsedServer) -> bool:
    """Return whether a config file names a model and a limit or parallelism of `server`'s engine.

    Many other YAML files have a `model` key, and a config without one belongs to a command.
    """
    fields = server.dialect.fields
    keys = (*fields["parallelism"], *fields["max_context_tokens"], *fields["memory_fraction"])
    return bool(server.setup.model) and any(map(server.settings.get, keys))
