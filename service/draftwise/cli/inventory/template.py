"""Generate the text of a new inventory."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import yaml

from draftwise.catalog.catalog import Catalog
from draftwise.cli.inventory.discovery import LaunchFile
from draftwise.cli.inventory.loader import UNFILLED_MARKER
from draftwise.cli.terminal import escape_control_characters
from draftwise.core.text_formatting import format_quantity
from draftwise.formats.commands.listing import ServerSummary

_HEADER = f"""\
# The deployments that `draftwise check` evaluates. Replace every {UNFILLED_MARKER}.
# Paths are relative to this file. An entry can override any key of `defaults`.
defaults:"""
_DEFAULT_GPU = f"  gpu: {UNFILLED_MARKER}  # Such as h100-sxm. `draftwise catalog gpus` lists them."
_DEFAULT_WORKLOAD = f"""\
  workload:
    concurrency: {UNFILLED_MARKER}  # Requests in flight on one replica
    input_tokens: {UNFILLED_MARKER}  # Mean prompt length
    output_tokens: {UNFILLED_MARKER}  # Mean output length"""


def format_inventory(files: Sequence[LaunchFile], catalog: Catalog) -> str:
    """Return an inventory of `files`, with the GPU names of `catalog`."""
    servers = [(file, server) for file in files for server in file.servers]
    needs_default_gpu = any(server.gpu_product is None for _, server in servers)
    lines = [_HEADER, *([_DEFAULT_GPU] if needs_default_gpu else []), _DEFAULT_WORKLOAD]
    lines.append("deployments:")
    for name, (file, server) in zip(_choose_names(servers), servers, strict=True):
        lines += _format_entry(name, file, server, catalog)
    for file in files:
        if file.error:
            lines.append(_format_comment(f"Skipped {file.path.as_posix()}: {file.error}"))
    return "\n".join(lines) + "\n"


def _choose_names(servers: Sequence[tuple[LaunchFile, ServerSummary]]) -> list[str]:
    """Name each of `servers` by its resource, or by its path if that is absent or ambiguous."""
    counts = Counter(server.name for _, server in servers)
    names = list[str]()
    for file, server in servers:
        if counts[server.name] == 1 and server.name not in (server.model, server.engine):
            names.append(server.name)
        else:
            path = file.path.as_posix()
            names.append(f"{path}:{server.name}" if len(file.servers) > 1 else path)
    return names


def _format_entry(
    name: str, file: LaunchFile, server: ServerSummary, catalog: Catalog
) -> Iterator[str]:
    gpu_count = f", {format_quantity(server.gpu_count, 'GPU')}" if server.gpu_count else ""
    summary = _format_comment(f"{server.engine}, {server.model or 'unknown model'}{gpu_count}")
    yield f"  - {_format_pair('name', name)}  {summary}"
    yield f"    {_format_pair('command_file', file.path.as_posix())}"
    if file.config_paths:
        yield f"    {_format_pair('command_files', [p.as_posix() for p in file.config_paths])}"
    if len(file.servers) > 1:
        yield f"    {_format_pair('server', server.name)}"
    if server.model is None:
        yield f"    model: {UNFILLED_MARKER}  # The file does not determine it."
    if server.gpu_product:
        gpu = catalog.find_gpu(server.gpu_product)
        source = _format_comment(f"The node selector requires {server.gpu_product}.")
        yield f"    gpu: {gpu.name if gpu else UNFILLED_MARKER}  {source}"


def _format_pair(key: str, value: str | list[str]) -> str:
    """Format `key: value` on one line, with `value` quoted where YAML requires it."""
    style = None if "".join(value).isprintable() else '"'
    sequence = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=sys.maxsize
    )
    return f"{key}: {sequence.strip()[1:-1]}"


def _format_comment(text: str) -> str:
    return f"# {escape_control_characters(text)}"
