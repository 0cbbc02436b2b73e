"""Turn a launch command into an engine process that listens on loopback."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.commands.editor import NotEditableError, SettingEdit, apply_edits
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.reader import CommandText
from draftwise.formats.reports.parsed_report import parse_release
from draftwise.logs import redact_secrets

LOOPBACK = "127.0.0.1"

# The client speaks plain HTTP without a key, and engines write their keys into logs and results.
_REMOVED_SETTINGS = ("api_key", "admin_api_key", "ssl_keyfile", "ssl_certfile", "uds")
_LOOPBACK_ENVIRONMENT = {"VLLM_HOST_IP": LOOPBACK, "SGLANG_HOST_IP": LOOPBACK} | (
    {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
)


class EnginePackage(NamedTuple):
    """The traits of an engine's installed package that `tune` depends on."""

    distribution: str
    image_entrypoint: tuple[str, ...] = ()
    """The program that its container image runs if a command has only arguments."""
    has_acceptance_metrics: bool = False
    """Whether a run's acceptance is read from `/metrics`."""
    has_burstiness: bool = True
    """Whether its benchmark client has arrival processes other than Poisson."""


PACKAGES: dict[Engine, EnginePackage] = {
    "vllm": EnginePackage("vllm", ("vllm", "serve"), has_acceptance_metrics=True),
    "sglang": EnginePackage("sglang", has_burstiness=False),
    "trtllm": EnginePackage("tensorrt_llm"),
}
_SECRET_NAME = re.compile(r"key$|token$|secret|password", re.IGNORECASE)
_MIN_SECRET_LENGTH = 6
# The second alternative is a password with an unescaped slash, as opposed to a port and a path.
_URL_CREDENTIALS = re.compile(r"(?<=://)([^\s/]+|[^\s/:]*:(?!\d+/)[^\s'\"]+)@")
_VERSION_TIMEOUT_S = 60


@dataclass(frozen=True, repr=False)
class LocalServer:
    engine: Engine
    argv: list[str]
    environment: dict[str, str]
    port: int
    files: dict[Path, str]
    """Files to write before the start."""
    model: str
    tokenizer: str | None
    trust_remote_code: bool
    secrets: list[str]

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def program(self) -> str | None:
        """The full path of the engine's executable, if it is installed."""
        return shutil.which(self.argv[0], path=self.environment.get("PATH"))

    @property
    def python(self) -> str:
        """The interpreter of the engine's environment, which can differ from `sys.executable`."""
        if Path(self.argv[0]).name.startswith("python"):
            return self.argv[0]
        sibling = Path(self.program or self.argv[0]).resolve().with_name("python3")
        return str(sibling) if sibling.exists() else "python3"

    def redact_secrets(self, text: str) -> str:
        """Replace the server's keys and the credentials of any URL in `text` by `***`."""
        return redact_secrets(_URL_CREDENTIALS.sub("***@", text), self.secrets)

    def read_installed_version(self) -> str | None:
        code = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))"
        try:
            output = subprocess.run(
                [self.python, "-c", code, PACKAGES[self.engine].distribution],
                env=self.environment,
                capture_output=True,
                text=True,
                timeout=_VERSION_TIMEOUT_S,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return None
        return parse_release(output)


def build_local_server(command: CommandText, port: int, directory: Path) -> LocalServer:
    """Return the server of `command` on `port`. Only its arguments and variables are used."""
    _require_standalone_server(command.server)
    edits = [
        SettingEdit("host", LOOPBACK),
        SettingEdit("port", port),
        *(SettingEdit(key, None) for key in _REMOVED_SETTINGS),
    ]
    try:
        parsed = apply_edits(command, edits).server
    except NotEditableError as error:
        raise InvalidInputError(
            f"--command: There is no safe way to set {error} in its text. Give a script that holds"
            " only the engine's command."
        ) from None
    argv, files = _build_argv(parsed), {}
    if (config := parsed.settings.config_text) and (flag := parsed.settings.get("config")):
        old_path, new_path = flag.text.value if flag.text else "", directory / "config.yaml"
        files[new_path] = config.value
        argv = [
            re.sub(rf"(^|=){re.escape(old_path)}$", lambda m: f"{m[1]}{new_path}", w) for w in argv
        ]
    environment = os.environ | parsed.environment | _LOOPBACK_ENVIRONMENT
    environment.pop("VLLM_API_KEY", None)
    no_proxy = ",".join(filter(None, (LOOPBACK, environment.get("no_proxy"))))
    values = parsed.settings.get_leaf_values() | environment
    tokenizer = values.get("tokenizer") or values.get("tokenizer_path")
    return LocalServer(
        engine=parsed.engine,
        argv=argv,
        environment=environment | {"no_proxy": no_proxy, "NO_PROXY": no_proxy},
        port=port,
        files=files,
        model=parsed.setup.model or "",
        tokenizer=str(tokenizer) if tokenizer else None,
        trust_remote_code=parsed.setup.trust_remote_code,
        secrets=_find_secrets(values),
    )


def _find_secrets(values: Mapping[str, object]) -> list[str]:
    """Return the values whose name suggests a secret, and the passwords of URLs in any value."""
    secrets = [str(value) for name, value in values.items() if _SECRET_NAME.search(name)]
    for value in values.values():
        secrets += [match.rpartition(":")[2] for match in _URL_CREDENTIALS.findall(str(value))]
    return [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]


def _require_standalone_server(parsed: ParsedServer) -> None:
    program = " ".join(word.value for word in parsed.invocation.program)
    if "dynamo." in program or "router" in program or parsed.setup.role in ("prefill", "decode"):
        raise InvalidInputError(
            "--command: It starts a worker or a router, and tune needs a standalone"
            " server. Give the engine's own command, or benchmark the deployment and use"
            " draftwise observe."
        )


def _build_argv(parsed: ParsedServer) -> list[str]:
    arguments = parsed.invocation.arguments
    if unknown := next((word for word in arguments if not word.text.is_known), None):
        raise InvalidInputError(
            f"--command: A value on {unknown.text.format_location()} cannot be known"
            " without running the script. Write it out, or set its variable in the text."
        )
    if parsed.argv:
        return parsed.argv
    entrypoint = PACKAGES[parsed.engine].image_entrypoint
    if entrypoint and arguments and not parsed.invocation.program:
        return [*entrypoint, *(word.value for word in arguments)]
    raise InvalidInputError(
        "--command: It does not name the engine's program. Give a script with a line such as"
        " vllm serve MODEL --config FILE, and that file as --command-file."
    )
