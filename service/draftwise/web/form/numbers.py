"""Parse numbers with any common separators. Ambiguous input is an error with suggestions."""

import re
from contextlib import suppress

from draftwise.core.errors import InvalidValueError

_GROUPED = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+(?!\d)")
_UNAMBIGUOUSLY_GROUPED = re.compile(r"(?<![\d.])[1-9]\d{0,2},0\d\d(?!\d)")
_DOTTED = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:\.\d{3})+(?![\d.])")
_ABBREVIATED = re.compile(r"(?<![\d.])(\d{1,9}(?:\.\d{1,3})?) ?([km])\b", re.IGNORECASE)
_POWERS = {"k": 1, "m": 2}


def parse_number(text: str) -> float:
    """Parse a real number, in which a comma can be the decimal point."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise _build_ambiguity_error(text.replace(",", "."), text.replace(",", ""))
    _reject_suffix(text)
    plain = _remove_separators(text, _GROUPED) if _GROUPED.match(text) else text
    return _parse_digits(plain.replace(",", "."))


def parse_count(text: str) -> float:
    """Parse a count, in which a comma, a space or repeated dots separate thousands."""
    _reject_suffix(text)
    if _DOTTED.fullmatch(text) and text.count(".") == 1:
        raise _build_ambiguity_error(text.replace(".", ""), f"{float(text):g}")
    return _parse_digits(_remove_separators(text, _DOTTED if _DOTTED.fullmatch(text) else _GROUPED))


def split_counts(text: str) -> list[str]:
    """Split a list of small numbers: `64,128` is two, and `4,096` is one."""
    return _split_tokens(_remove_separators(text, _UNAMBIGUOUSLY_GROUPED))


def split_sizes(text: str) -> list[str]:
    """Split a list of large numbers: `16,384` is one."""
    return _split_tokens(_remove_separators(_remove_separators(text, _GROUPED), _DOTTED))


def _split_tokens(text: str) -> list[str]:
    """Split `text` at whitespace, commas and semicolons, and drop duplicates."""
    _reject_suffix(text)
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", text)))


def _remove_separators(text: str, grouped: re.Pattern[str]) -> str:
    """Remove the thousands separators from each match of `grouped` in `text`."""
    return grouped.sub(lambda match: re.sub(r"\D", "", match[0]), text)


def _reject_suffix(text: str) -> None:
    """Reject a `k` or `m` suffix, which can mean a power of 1000 or of 1024."""

    def expand_suffixes(base: int) -> str:
        return _ABBREVIATED.sub(
            lambda match: f"{float(match[1]) * base ** _POWERS[match[2].lower()]:.0f}", text
        )

    if _ABBREVIATED.search(text):
        raise _build_ambiguity_error(expand_suffixes(1024), expand_suffixes(1000))


def _build_ambiguity_error(*meanings: str) -> InvalidValueError:
    return InvalidValueError(f"Do you mean {' or '.join(meanings)}?", suggestions=meanings)


def _parse_digits(text: str) -> float:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    raise InvalidValueError("Give a number in digits, such as 8 or 0.5.")
