"""Format warnings by severity."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from draftwise.cli.flag_names import get_flag_name

if TYPE_CHECKING:
    from draftwise.cli.error_formatting import FieldFormatter
    from draftwise.core.values import ResponseWarning


def _format_flag(path: str) -> str:
    return get_flag_name(path, {})


def format_warnings(
    warnings: "Sequence[ResponseWarning]",
    *,
    show_info: bool,
    format_field: "FieldFormatter" = _format_flag,
) -> list[str]:
    """Return one labelled line per warning. Without `show_info`, only count the `info` ones."""
    shown = [warning for warning in warnings if show_info or warning.severity != "info"]
    lines = [
        f"{warning.severity.capitalize()}: {format_warning_message(warning, format_field)}"
        for warning in shown
    ]
    if count := len(warnings) - len(shown):
        lines.append(
            f"Info: {count} hidden. Add --show-info to print {'them' if count > 1 else 'it'}."
        )
    return lines


def format_warning_message(
    warning: "ResponseWarning", format_field: "FieldFormatter" = _format_flag
) -> str:
    """Return the message of `warning`, with each API field replaced by `format_field(path)`."""
    from draftwise.cli.error_formatting import format_message

    return format_message(warning.parts, format_field) or warning.message
