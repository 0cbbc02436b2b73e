"""Parse a script with tree-sitter's Bash grammar."""

import re
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from draftwise.formats.commands.containers.scope import ParseBudget
from draftwise.formats.commands.text.traced import (
    UNKNOWN,
    Segment,
    TextSpan,
    TracedText,
    build_literal_segment,
    build_parse_error,
)

# The grammar keeps the delimiters of open here-documents in a buffer of 1,024 bytes.
_DELIMITER_BYTES = 512
_DELIMITER = re.compile(r"""<<-?\s*(?:"(?:\\.|[^"\n])*|'(?:\\.|[^'\n])*|(?:\\.|\S)*)""", re.DOTALL)
_PLACEHOLDER = re.compile(r"(?<![<\w])<[A-Za-z0-9][\w./|-]{0,80}>")
# Artifacts of a pasted command: a code fence, a prompt, or a comment in backquotes.
_NOT_SHELL = re.compile(r"^[ \t]*(?:```\w*[ \t]*$|\$ )|`[ \t]*#[^`\n]*`", re.MULTILINE)
_UNIT_LINE = re.compile(r"^(?:ExecStart=[-@+!:]*|(Environment=))?((?:\\\n|.)*)", re.MULTILINE)


@cache
def _load_language() -> Language:
    return Language(tree_sitter_bash.language())


def parse_script(script: TracedText, budget: ParseBudget) -> tuple[TracedText, Node]:
    """Return `script` with each `<placeholder>` marked unknown, and its syntax tree."""
    budget.consume(len(script.value))
    script = _mask_placeholders(script)
    source = script.value
    if re.search(r"^\[Service\]", source, re.MULTILINE):
        source = _UNIT_LINE.sub(_convert_unit_line, source)
    source = _NOT_SHELL.sub(lambda match: " " * len(match[0]), source)
    source = re.sub(r"[^\t\n -~]", "_", source)
    if sum(len(found) + 8 for found in _DELIMITER.findall(source)) > _DELIMITER_BYTES:
        message = "the script has too many here-documents. Send only those that the server reads."
        raise build_parse_error(script, source.index("<<"), message)
    root = node = Parser(_load_language()).parse(source.encode() + b"\n").root_node
    if not root.has_error:
        return script, root
    while not node.is_error and (inner := [child for child in node.children if child.has_error]):
        node = inner[0]
    raise build_parse_error(
        script,
        min(node.start_byte, len(source) - 1),
        "the shell's syntax cannot be followed. Look for a quote or bracket that is not closed,"
        " or send only the lines that start the server.",
    )


def _mask_placeholders(script: TracedText) -> TracedText:
    segments, start = [], 0
    for match in _PLACEHOLDER.finditer(script.value):
        segments.append(build_literal_segment(TextSpan(script, start, match.start())))
        segments.append(
            Segment(UNKNOWN, TextSpan(script, *match.span()), uncertain_source="a placeholder")
        )
        start = match.end()
    return TracedText(
        [*segments, build_literal_segment(TextSpan(script, start, len(script.value)))]
    )


def _convert_unit_line(line: re.Match[str]) -> str:
    """Convert a systemd unit's `line` to shell text of the same length.

    Only the command and the environment are kept.
    """
    prefix = line.start(2) - line.start()
    if not prefix:
        return re.sub(".", " ", line[0])
    return ("export" if line[1] else "").ljust(prefix) + line[2]
