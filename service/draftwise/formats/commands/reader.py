"""Parse a command text into the servers that it starts and their settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.commands.containers.documents import find_invocations
from draftwise.formats.commands.containers.programs import Invocation
from draftwise.formats.commands.containers.scope import ParseBudget, Scope
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.selection import (
    assign_roles,
    select_prefill_workers,
    select_servers,
)
from draftwise.formats.commands.text.traced import TracedText

MAX_SERVERS = 64


@dataclass(frozen=True, repr=False)
class CommandText:
    """A command's text and the files that it reads."""

    text: str
    files: Mapping[str, str]
    engine: Engine | None = None
    """Selects the engine for a config file whose keys match several engines."""
    parse_budgets: list[ParseBudget] = field(default_factory=list, compare=False)
    """The parse budgets of this text and of every edited copy."""
    server_name: str | None = None
    """Selects one of several servers."""
    pinned_indices: tuple[int, ...] = ()
    """Overrides the selection, so that it does not change during an edit."""
    engine_version: str | None = None
    """The release that reads the settings. It overrides the tag of an image."""

    @classmethod
    def from_argv(cls, argv: Sequence[str], files: Mapping[str, str]) -> "CommandText":
        return cls(json.dumps(argv, ensure_ascii=False), files)

    @cached_property
    def servers(self) -> list[ParsedServer]:
        try:
            invocations = self._find_invocations()
            if len(invocations) > MAX_SERVERS:
                message = f"The command starts more than {MAX_SERVERS} servers. Split the file."
                raise InvalidInputError(message, "command")
            servers = [ParsedServer(invocation, self.engine_version) for invocation in invocations]
            assign_roles(servers)
            return servers
        except RecursionError:
            message = "The command nests too deeply. Send only the lines that start the server."
            raise InvalidInputError(message, "command") from None

    @cached_property
    def selected_indices(self) -> list[int]:
        """The indices of the servers to evaluate: one server's nodes, or its decode workers."""
        if not self.servers:
            raise InvalidInputError(
                "The command starts no server that Draftwise knows. Send the text that holds"
                " vllm serve, sglang.launch_server, trtllm-serve or a Dynamo worker, that engine's"
                " YAML config, or a resource of KServe, Ray Serve LLM or vLLM's production stack."
                " For your own chart, send the manifest that helm template renders.",
                "command",
            )
        return list(self.pinned_indices) or select_servers(self.servers, self.server_name)

    @property
    def prefill_indices(self) -> list[int]:
        """The indices of the prefill workers that feed the selected servers."""
        return select_prefill_workers(self.servers, self.selected_indices)

    @property
    def server(self) -> ParsedServer:
        return self.servers[self.selected_indices[0]]

    def _find_invocations(self) -> list[Invocation]:
        text, scope = TracedText.from_file("", self.text), Scope({})
        self.parse_budgets.append(scope.budget)
        scope.budget.consume(len(self.text) + sum(map(len, self.files.values())))
        for name, content in self.files.items():
            scope.write_file(name, TracedText.from_file(name, content))
        return find_invocations(text, scope, self.engine)
