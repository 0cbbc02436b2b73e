"""Parse the text of one field. Each error message gives a remedy."""

import json
import re
from collections.abc import Callable

from draftwise.core.errors import InvalidValueError
from draftwise.core.validation_messages import describe_json_error
from draftwise.schema.sweep import MAX_VALUES
from draftwise.web.form import numbers
from draftwise.web.form.field import Field, Kind

MAX_PASTED_CHARACTERS = 4_000_000
MAX_LINE_CHARACTERS = 2000
MAX_NESTING = 60

_PRICE_LINE = re.compile(r"(.*?[^\s=:,])[\s=:,]+[$€£¥]?(\d[\d.,]*) ?[$€£¥]?")
_NESTING_ERROR = f"This is nested over {MAX_NESTING} deep. Remove what is nested so deeply."


def get_max_characters(field: Field) -> int:
    return MAX_PASTED_CHARACTERS if field.is_pasted else MAX_LINE_CHARACTERS


def parse_field(text: str, field: Field) -> object:
    """Parse `text` by `field.kind`. Raise `InvalidValueError` if it is invalid or too long."""
    if len(text) > get_max_characters(field):
        remedy = "Send it to the API instead" if field.is_pasted else "Shorten it"
        raise InvalidValueError(
            f"This has over {get_max_characters(field):,} characters. {remedy}."
        )
    if text in ("true", "false") and text in field.options:
        return text == "true"
    value = _PARSERS.get(field.kind, str)(text)
    if isinstance(value, list) and len(value) > MAX_VALUES:
        raise InvalidValueError(f"Give at most {MAX_VALUES} values.")
    return value


def _parse_prices(text: str) -> dict[str, float]:
    """Parse `GPU PRICE` entries, separated by newlines or semicolons."""
    prices: dict[str, float] = {}
    for line in filter(None, map(str.strip, re.split(r"[\n;]", text))):
        if not (match := _PRICE_LINE.fullmatch(line)):
            raise InvalidValueError(
                f"Write “{line}” as a GPU and its price, such as h100-sxm 2.50."
            )
        price = numbers.parse_number(match[2])
        if prices.setdefault(match[1], price) != price:
            raise InvalidValueError(f"{match[1]} has two prices. Remove one.")
    if not 0 < len(prices) <= MAX_VALUES:
        raise InvalidValueError(f"Give from 1 to {MAX_VALUES} GPUs.")
    return prices


def _parse_json_object(text: str) -> object:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidValueError(f"This is not JSON: {describe_json_error(error)}.") from None
    except RecursionError:
        raise InvalidValueError(_NESTING_ERROR) from None
    except ValueError:
        raise InvalidValueError("This holds a number of thousands of digits. Remove it.") from None
    if not isinstance(value, dict):
        raise InvalidValueError("Paste the whole file, from its first { to its last }.")
    _validate_depth(value)
    return value


def _validate_depth(value: object) -> None:
    """Reject a `value` that is nested deeper than `MAX_NESTING`."""
    level = [value]
    for _ in range(MAX_NESTING):
        containers = (
            node.values() if isinstance(node, dict) else node
            for node in level
            if isinstance(node, dict | list)
        )
        level = [child for children in containers for child in children]
    if level:
        raise InvalidValueError(_NESTING_ERROR)


_PARSERS: dict[Kind, Callable[[str], object]] = {
    "number": numbers.parse_number,
    "count": numbers.parse_count,
    "counts": numbers.split_counts,
    "sizes": numbers.split_sizes,
    "prices": _parse_prices,
    "json": _parse_json_object,
}
