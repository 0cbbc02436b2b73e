"""One server of a command text, with its parsed settings."""

import re
from functools import cached_property
from posixpath import basename
from typing import Literal

from draftwise.core.engines.version import Version, parse_version
from draftwise.formats.commands.config_overrides import (
    classify_context_override,
    read_config_overrides,
)
from draftwise.formats.commands.containers.gpu_grants import GpuGrant, find_in_environment
from draftwise.formats.commands.containers.images import find_engine_version
from draftwise.formats.commands.containers.programs import Invocation
from draftwise.formats.commands.dialects import DIALECTS
from draftwise.formats.commands.dialects.base import (
    CONNECTOR_DESCRIPTION,
    SCHEDULE_DESCRIPTION,
    CommandSetup,
)
from draftwise.formats.commands.settings import EngineSettings
from draftwise.formats.commands.values import SettingValues
from draftwise.formats.launch.base import Config, WorkerRole

_BACKEND_VARIABLE_REMOVED = Version(0, 15)

_REVISION = re.compile(r"\w[\w./+-]{0,199}", re.ASCII)
_FLAG = re.compile(r"(?<![\w-])--?[a-z][\w.-]*")


class ParsedServer:
    """One engine invocation in the text, with its parsed settings."""

    def __init__(self, invocation: Invocation, requested_version: str | None = None) -> None:
        self.invocation, self.engine = invocation, invocation.engine
        self.dialect = DIALECTS[self.engine]
        self.engine_version = find_engine_version(invocation.scope.image or "", self.engine)
        version = requested_version or self.engine_version
        self.settings = EngineSettings(
            invocation, self.dialect, parse_version(version) if version else None
        )
        values = SettingValues(self.settings)
        self.setup: CommandSetup = self.dialect.read_setup(values)
        if _REVISION.fullmatch(revision := values.get_string("revision") or ""):
            self.setup.revision = revision
        if self.dialect.has_transfer_connector(values):
            self.assume_role(invocation.scope.role)
        self.setup.unmodelled += [
            description
            for key, description in self.dialect.unmodelled.items()
            if values.may_be_on(key)
        ]
        self.setup.unmodelled += self._list_unpriced_options(values)
        if self.setup.drafter and self.setup.drafter.schedule:
            self.setup.unmodelled = [
                name for name in self.setup.unmodelled if name != SCHEDULE_DESCRIPTION
            ]
        if "SGLANG_SIMULATE_ACC_LEN" in invocation.scope.environment:
            self.setup.unmodelled.append("acceptance that is forced or relaxed")
        if self.is_config_only and not any(map(values.has_key, self.dialect.fields["parallelism"])):
            self.setup.tensor_parallel = None
        self.unknown_fields, self.assumed_fields = values.unknown_fields, values.assumed_fields
        """The variables that are unknown or assumed, with their locations, by field name."""
        if variable := self._find_branch_variable(self.dialect.fields["parallelism"][0]):
            self.unknown_fields["tensor_parallel"] = f"${variable} as a branch sets it"

    def assume_role(self, role: WorkerRole | None) -> None:
        """Take `role` from the surrounding text, unless the settings give one."""
        self.setup.role = self.setup.role or role
        if self.setup.role and CONNECTOR_DESCRIPTION in self.setup.unmodelled:
            self.setup.unmodelled.remove(CONNECTOR_DESCRIPTION)

    def find_read_error(self) -> str | None:
        """Return why the settings cannot be read, with the remedy, or None if they can."""
        path, cause = self.settings.missing_config_path, self.invocation.error
        if variable := self._find_branch_variable(self.dialect.speculation_prefix):
            cause = (
                f"gets its speculation from ${variable}, which a branch of the script sets."
                " Draftwise does not evaluate conditions. Write those flags on the server's own"
                " command line, or send the command that the script runs."
            )
        elif path and basename(path.value) in self.invocation.scope.branch_files:
            cause = (
                "reads a config file that a branch of the script writes. Draftwise does not"
                " evaluate conditions. Write the file outside any branch, or send the server's line"
                " with the finished file."
            )
        return cause and f"The server on {self.location} {cause}"

    def _find_branch_variable(self, key_prefix: str) -> str | None:
        """Return a variable through which a branch may pass a flag under `key_prefix`."""
        if not self.settings.unknown_words:
            return None
        for variable, text in sorted(self.invocation.scope.branch_values):
            keys = (self.dialect.resolve_key(flag)[0] for flag in _FLAG.findall(text))
            if any(key.startswith(key_prefix) for key in keys):
                return variable
        return None

    def _list_unpriced_options(self, values: SettingValues) -> list[str]:
        environment = self.invocation.scope.environment
        return [
            key
            for key, defaults in self.dialect.unpriced_options.items()
            if values.has_key(key)
            and not ((setting := self.settings.get(key)) and setting.value in defaults)
        ] + [
            name
            for name, defaults in self.dialect.unpriced_variables.items()
            if name in environment and environment[name].value.lower() not in defaults
        ]

    def drop_ignored_variables(self, requested_version: str | None) -> None:
        """Clear a backend that the environment selects, unless the release honours the variable.

        `requested_version` overrides the image's release. With neither, the newest is assumed.
        """
        version = requested_version or self.engine_version
        is_honoured = version and parse_version(version) < _BACKEND_VARIABLE_REMOVED
        if self.setup.is_backend_from_variable and not is_honoured:
            self.setup.attention_backend, self.setup.is_backend_from_variable = None, False
            self.setup.unmodelled.append(
                f"{self.dialect.backend_variable}, which the release that is priced ignores"
            )

    @cached_property
    def config_overrides(self) -> Config | None:
        """The overrides of the model's config by key, or None if one cannot be read."""
        return read_config_overrides(self.settings)

    @property
    def context_override_kind(self) -> Literal["limit", "yarn"] | None:
        """Whether `config_overrides` raise the context limit, only add YaRN, or do neither."""
        return classify_context_override(self.config_overrides or {})

    @property
    def allows_longer_context(self) -> bool:
        """Whether the variable that allows a context limit above the config's is known to be on."""
        value = self.environment.get(self.dialect.context_override_variable, "")
        return value.strip().lower() in self.dialect.true_variable_values

    @property
    def extends_context(self) -> bool:
        """Whether the server overrides, or may override, the context limit of the config."""
        dialect, settings = self.dialect, self.settings
        variable = self.invocation.scope.environment.get(dialect.context_override_variable)
        is_allowed = self.allows_longer_context or (variable is not None and not variable.is_known)
        has_override = any(
            key.startswith(dialect.config_override_keys) for key in settings.occurrences
        )
        return is_allowed or has_override or bool(settings.unknown_words)

    def get_count(self, key: str) -> int | None:
        """Return the integer setting under `key`, or None if it is absent or unknown."""
        return SettingValues(self.settings).get_count(key)

    @property
    def name_parts(self) -> tuple[str, ...]:
        """The names of the enclosing resource, its components and the container."""
        scope = self.invocation.scope
        return (*scope.names, scope.container_name)

    @property
    def gpu_count(self) -> int:
        """The GPUs that the command uses, over all its replicas and nodes."""
        return (
            (self.setup.tensor_parallel or 1)
            * self.setup.pipeline_and_context_size
            * self.setup.replicas
        )

    @cached_property
    def gpu_grants(self) -> list[GpuGrant]:
        """The settings that allocate GPUs to the server, such as a pod's limit or a device list."""
        scope = self.invocation.scope
        grants = [*scope.gpu_grants, *find_in_environment(scope.environment)]
        return [grant for grant in grants if self.dialect.uses_mpi or not grant.counts_ranks]

    @property
    def is_config_only(self) -> bool:
        """Whether the text is only the engine's config file."""
        return self.invocation.config is not None and self.invocation.anchor is None

    @property
    def is_in_container(self) -> bool:
        return self.invocation.scope.image is not None

    @property
    def argv(self) -> list[str] | None:
        """The engine's argv, without launchers or `docker run`.

        None if part of it is unknown, or if an image or a chart supplies the program.
        """
        words = self.invocation.program + self.invocation.arguments
        is_whole = self.invocation.program and all(word.text.is_known for word in words)
        return [word.value for word in words] if is_whole else None

    @property
    def environment(self) -> dict[str, str]:
        """The engine's environment variables whose values are known."""
        environment = self.invocation.scope.environment
        return {name: text.value for name, text in environment.items() if text.is_known}

    @property
    def location(self) -> str:
        if words := self.invocation.program + self.invocation.arguments:
            return words[0].text.format_location()
        if config := self.invocation.config:
            return config.document.format_location(config.start)
        assert self.invocation.anchor
        return self.invocation.anchor.format_location()
