"""Find the servers that the launch files of a repository start."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from draftwise.cli.inputs.files import read_text
from draftwise.core.errors import DraftwiseError
from draftwise.formats.commands.listing import ServerSummary, list_servers
from draftwise.schema.command import MAX_COMMAND_CHARACTERS

_LAUNCH_FILE_NAME = re.compile(
    r".*\.(ya?ml|json|sh|bash|sbatch|slurm|service|py)|.*(docker|container)file.*|[^.]+",
    re.IGNORECASE | re.DOTALL,
)
_CONFIG_ARGUMENT = re.compile(r"--(?:config|extra[\w-]+options)[\s\"',=\\-]+([\w./-]+\.ya?ml)")
_HELM_ACTION = re.compile(r"\{\{[^{}\n]{0,100}\.(Values|Release)\.")
_SKIPPED_DIRECTORIES = ("node_modules", "site-packages", "__pycache__")
_ENGINE_NAME = re.compile("vllm|sglang|trtllm", re.IGNORECASE)


class LaunchFile(NamedTuple):
    path: Path
    """Relative to the searched directory, as are `config_paths`."""
    servers: Sequence[ServerSummary] = ()
    """Without prefill workers, which are edited with their decode worker."""
    config_paths: Sequence[Path] = ()
    error: str | None = None
    """Why a file that seems to start a server cannot be parsed."""


def find_launch_files(directory: Path) -> list[LaunchFile]:
    """Return the files under `directory` that start a server, or seem to, sorted by path."""
    paths = sorted(
        path
        for path in _list_git_files(directory) or _walk_files(directory)
        if _LAUNCH_FILE_NAME.fullmatch(path.name)
        and (directory / path).is_file()
        and not (directory / path).is_symlink()
    )
    files = [file for path in paths if (file := _parse_file(directory, path, paths))]
    config_paths = {path for file in files for path in file.config_paths}
    return [file for file in files if file.path not in config_paths]


def _list_git_files(directory: Path) -> list[Path]:
    """Return the files that Git does not ignore, or none outside a work tree."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with suppress(OSError, subprocess.CalledProcessError):
        output = subprocess.run(command, cwd=directory, capture_output=True, check=True).stdout
        return [Path(os.fsdecode(name)) for name in set(output.split(b"\0")) if name]
    return []


def _walk_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(".") and name not in _SKIPPED_DIRECTORIES
        ]
        yield from (Path(parent, name).relative_to(directory) for name in names)


def _parse_file(directory: Path, path: Path, all_paths: Sequence[Path]) -> LaunchFile | None:
    text = ""
    try:
        text = read_text(directory / path)
        if not (path.suffix or path.name.lower().endswith("file") or text.startswith("#!")):
            return None
        if path.suffix.lower() == ".json" and '"apiVersion"' not in text:
            return None  # Configs and benchmark results name models and engines too.
        if len(text) > MAX_COMMAND_CHARACTERS:
            error = f"It has over {MAX_COMMAND_CHARACTERS:,} characters. Split it."
            return LaunchFile(path, error=error) if _ENGINE_NAME.search(text) else None
        config_paths = _find_config_paths(text, path, all_paths)
        configs = {config.as_posix(): read_text(directory / config) for config in config_paths}
        servers = list_servers(text, configs)
    except DraftwiseError as error:
        if _HELM_ACTION.search(text):
            remedy = "List the manifest that helm template renders."
            return LaunchFile(path, error=f"This Helm template cannot be parsed. {remedy}")
        is_unreadable = isinstance(error.__cause__, OSError)
        return LaunchFile(path, error=str(error)) if path.suffix or not is_unreadable else None
    if not servers:
        return None
    if decoders := [server for server in servers if server.role != "prefill"]:
        return LaunchFile(path, decoders, config_paths)
    return LaunchFile(path, error="It starts only prefill workers, which do not speculate.")


def _find_config_paths(text: str, path: Path, all_paths: Sequence[Path]) -> list[Path]:
    """Return the engine configs that `text` names: beside `path`, or else unique by file name."""
    found = list[Path]()
    for name in dict.fromkeys(Path(match).name for match in _CONFIG_ARGUMENT.findall(text)):
        matches = [other for other in all_paths if other.name == name and other != path]
        matches = [other for other in matches if other.is_relative_to(path.parent)] or matches
        matches = [other for other in matches if other.parent == path.parent] or matches
        if len(matches) == 1:
            found += matches
    return found
