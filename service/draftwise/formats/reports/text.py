"""Undo what terminals, editors and log collectors do to a report's text.

Every pattern runs in linear time.
"""

import re
from collections.abc import Iterator, Sequence

from draftwise.core.errors import InvalidInputError
from draftwise.formats.json_stream import JsonStreamError, iter_json_objects
from draftwise.formats.reports.parsed_report import Document, make_truncated_error

_INVISIBLE = re.compile(r"\x1b\[[0-9;?]{0,40}+[A-Za-z]|\x1b\(B|[\ufeff\u200b]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_PREFIXES = (
    rf"(?:\d{{4}}[-/])?\d\d[-/]\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?",
    rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}",
    _CLOCK,
    r"[\w.-]{1,64}+ [\w.@-]{1,64}+\[\d{1,10}\]:",  # syslog's host and unit
    r"\([\w :=.,-]{1,100}+\)",  # vLLM's and Ray's process
    r"\[[\w :=.,/+-]{1,200}+\]:?",  # kubectl's pod, a logger's source line, torchrun's rank
    r"[\w.-]{1,100}+ {0,60}+\|",  # Docker Compose's service
    r"std(?:out|err) F",  # a container runtime's stream
    r"(?:DEBUG|INFO|WARNING|ERROR):?",
    r"[\w.-]{1,64}+:",  # Slurm's task, or pdsh's host
    r">",
)
_PREFIX = re.compile(rf"^(?: {{0,8}}+(?:{'|'.join(_PREFIXES)})(?:[ \t]|$)){{1,8}}+", re.MULTILINE)
# mpirun and torchrun leave no space after theirs.
_RANK = re.compile(
    r"^\[(?:\d{1,9},\d{1,9}\]<std(?:out|err)>|[a-z_]{1,20}+\d{1,5}\]):", re.MULTILINE
)
_TIMESTAMP = re.compile(r"(?:\d\d-\d\d[T ])?\d\d:\d\d:\d\d")
_MAX_JSON_ERRORS = 20


def normalize_text(text: str) -> str:
    """Normalize line endings, and remove ANSI codes, byte-order marks and rank prefixes."""
    text = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _RANK.sub("", text).replace("\xa0", " ")


def strip_log_prefixes(text: str) -> str:
    """Remove log prefixes such as timestamps, for formats that match at the start of a line."""
    return _PREFIX.sub("", text)


def iter_lines_containing(marker: str, text: str) -> Iterator[str]:
    lines = text.split("\n") if marker in text else []
    return (line for line in lines if marker in line)


def iter_periodic_lines(markers: Sequence[str], text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that contains one of `markers`, without duplicates.

    Two lines are duplicates if they are equal from their last timestamp on. Lines without a
    timestamp are all kept, because they may be different intervals.
    """
    seen = set()
    for line_number, line in enumerate(text.split("\n"), start=1):
        if any(marker in line for marker in markers):
            timestamp_offsets = [timestamp.start() for timestamp in _TIMESTAMP.finditer(line)]
            if (
                message := line[timestamp_offsets[-1] :].rstrip()
                if timestamp_offsets
                else line_number
            ) not in seen:
                seen.add(message)
                yield line_number, line


def extract_json_documents(text: str) -> tuple[list[Document], JsonStreamError | None]:
    """Return the JSON objects in `text`, and the error of the first one that does not parse.

    Reading resumes after an error, because a server log can have lines that only resemble JSON.
    """
    text = strip_log_prefixes(text) if '"' in text else ""
    documents: list[Document] = []
    errors: list[JsonStreamError] = []
    while len(errors) < _MAX_JSON_ERRORS:
        try:
            for _, document in iter_json_objects(text, skip_free_text=True, parse_int=float):
                documents.append(document)
        except JsonStreamError as error:
            errors.append(error)
            text = text[error.offset :]
        else:
            return documents, errors[0] if errors else None
    raise make_json_error(errors[0])


def make_json_error(error: JsonStreamError) -> InvalidInputError:
    return make_truncated_error(
        f"the JSON that starts on line {error.line} does not parse ({error.cause})"
    )


def unwrap_docker_log(documents: list[Document]) -> str | None:
    """Return the log text if `documents` are records of Docker's json-file driver."""
    lines = [line for document in documents if isinstance(line := document.get("log"), str)]
    return normalize_text("".join(lines)) if lines and len(lines) == len(documents) else None


def find_launch_argument(text: str, name: str) -> str | None:
    """Return the launch argument `name` from `text`, printed as `name=value` or as a dict item."""
    match = re.search(rf"""\b{name}(?:=|['"]: )['"]?([\w.]{{1,40}})""", text)
    return match[1] if match and match[1] != "None" else None
