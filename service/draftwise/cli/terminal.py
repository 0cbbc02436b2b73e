"""Print to the terminal. Control characters are escaped, because names come from user input."""

import sys
from collections.abc import Iterable, Sequence
from shutil import get_terminal_size
from textwrap import wrap

_MAX_PARAGRAPH_WIDTH = 110


def escape_control_characters(line: str) -> str:
    """Replace each non-printable character of `line` by its escape sequence."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in line
    )


def print_lines(lines: Iterable[str]) -> None:
    print_verbatim("\n".join(map(escape_control_characters, lines)))


def print_verbatim(text: str) -> None:
    """Print `text` to stdout, escaping only the characters that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def print_error(message: str) -> None:
    """Print `message` to stderr as a single line."""
    print(escape_control_characters(" ".join(message.split())), file=sys.stderr)


def print_quoted_lines(lines: Iterable[str]) -> None:
    """Print another program's output `lines` to stderr, with a prefix."""
    for line in lines:
        print(f"  | {escape_control_characters(line.expandtabs())}", file=sys.stderr)


def wrap_paragraph(text: str) -> list[str]:
    """Wrap `text` to the terminal's width, or keep it on one line if stdout is not a TTY."""
    if not sys.stdout.isatty():
        return [text]
    width = min(get_terminal_size().columns, _MAX_PARAGRAPH_WIDTH)
    return wrap(text, width, break_long_words=False, break_on_hyphens=False)


def wrap_paragraphs(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in wrap_paragraph(text)]


def format_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Format `rows` in aligned columns. A title that starts with `>` right-aligns its column."""
    cells = [
        [title.removeprefix(">") for title in titles],
        *([escape_control_characters(str(cell)) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [
        f"{'>' if title.startswith('>') else '<'}{width}"
        for title, width in zip(titles, widths, strict=True)
    ]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]


def join_sections(*parts: Sequence[str]) -> list[str]:
    """Join the non-empty `parts`, with a blank line between them."""
    return [line for part in parts if part for line in ("", *part)][1:]


def format_number(value: float | None, format_spec: str) -> str:
    """Format `value` with `format_spec`, or return `-` for None."""
    return "-" if value is None else format(value, format_spec)
