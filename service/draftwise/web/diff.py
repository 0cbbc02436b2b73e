"""Compute a line diff with word-level highlights."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    style: str
    """`kept`, `removed`, `added`, or `gap` for lines that are left out."""
    tokens: list[tuple[str, bool]]
    """Each word or run of whitespace, and whether it is absent from the other side."""


def compute_diff(before: str, after: str) -> Iterator[DiffLine]:
    """Yield the lines of a unified diff from `before` to `after`."""
    old, new = before.splitlines(), after.splitlines()
    for hunk_index, hunk in enumerate(
        SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)
    ):
        if hunk_index or hunk[0][1]:
            yield DiffLine("gap", [("…", False)])
        for opcode, old_start, old_end, new_start, new_end in hunk:
            removed, added = old[old_start:old_end], new[new_start:new_end]
            if opcode == "equal":
                yield from (DiffLine("kept", [(line, False)]) for line in removed)
            else:
                yield from _highlight_words("removed", removed, added)
                yield from _highlight_words("added", added, removed)


def _highlight_words(
    style: str, lines: Sequence[str], other_lines: Sequence[str]
) -> Iterator[DiffLine]:
    """Yield `lines`, flagging each word that is absent from `other_lines`.

    A command is often one long line, so a line diff alone would not show the change.
    """
    other_words = {word for line in other_lines for word in line.split()}
    for line in lines:
        tokens = re.findall(r"\s+|\S+", line)
        yield DiffLine(
            style, [(token, not token.isspace() and token not in other_words) for token in tokens]
        )
