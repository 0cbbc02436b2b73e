"""Format the quantities and times in messages."""

from datetime import datetime


def format_quantity(count: float, noun: str, format_spec: str = ",") -> str:
    """Format `count` with `format_spec`, followed by `noun` in the singular or the plural."""
    return f"{count:{format_spec}} {noun}{'' if count == 1 else 's'}"


def format_utc_time(time: datetime) -> str:
    """Format `time`, which must be in UTC, to the minute."""
    return f"{time:%Y-%m-%d %H:%M} UTC"
