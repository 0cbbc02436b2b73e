"""Read a report that may be gzipped, and downsample a server log that is too long to upload."""

import io
import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from draftwise.cli.inputs.files import open_binary
from draftwise.cli.terminal import print_error
from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.servers import sglang_log, vllm_log

MAX_LOG_CHARACTERS = 4 * 2**20
MAX_LINE_CHARACTERS = 2**16
LINES_PER_CHUNK = 64
"""Consecutive lines are sampled together, because an interval is read with the one before it."""
WHOLE_FILE_CHARACTERS = 12 * 2**20

_START_MARKERS = (*vllm_log.START_MARKERS, *sglang_log.START_MARKERS)
_INTERVAL_MARKERS = (*vllm_log.INTERVAL_MARKERS, *sglang_log.INTERVAL_MARKERS)


def read_report(path: Path) -> str:
    with open_binary(path) as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        text = io.TextIOWrapper(file, encoding, errors="replace")
        head = text.read(MAX_LOG_CHARACTERS)
        is_log = any(marker in head for marker in _START_MARKERS + _INTERVAL_MARKERS)
        head += text.readline(MAX_LINE_CHARACTERS) if is_log else text.read(WHOLE_FILE_CHARACTERS)
        if not (rest := text.readline(MAX_LINE_CHARACTERS)):
            return head
        lines = iter(partial(text.readline, MAX_LINE_CHARACTERS), "")
        return _downsample_log(path, io.StringIO(head + rest), lines)


def _downsample_log(path: Path, *parts: Iterable[str]) -> str:
    """Return the startup lines and evenly spaced chunks of periodic lines, within the limit."""
    startup_lines: dict[str, None] = {}
    chunks: dict[int, str] = {}
    lines_seen, size, stride = 0, 0, 1
    for line in (line for part in parts for line in part):
        if any(marker in line for marker in _INTERVAL_MARKERS):
            chunk_index, lines_seen = lines_seen // LINES_PER_CHUNK, lines_seen + 1
            if chunk_index % stride == 0:
                chunks[chunk_index] = chunks.get(chunk_index, "") + line
                size += len(line)
            if size > MAX_LOG_CHARACTERS:
                stride *= 2
                chunks = {index: chunk for index, chunk in chunks.items() if index % stride == 0}
                size = sum(map(len, chunks.values()))
        elif len(startup_lines) < LINES_PER_CHUNK and any(
            marker in line for marker in _START_MARKERS
        ):
            startup_lines[line] = None
    if not (startup_lines or chunks):
        raise InvalidInputError(
            f"{path} is over {(MAX_LOG_CHARACTERS + WHOLE_FILE_CHARACTERS) // 2**20}"
            " MiB, and is not"
            " a log of vLLM or SGLang. Give one run's report."
        )
    if stride > 1:
        print_error(
            f"{path} is long, so 1 in {stride} of its {lines_seen:,} periodic lines is sent."
        )
    return "".join([*startup_lines, *chunks.values()])
