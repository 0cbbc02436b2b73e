"""Format names and numbers for display."""

import re
from collections.abc import Sequence

from draftwise.core.planning.candidates import Availability
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters import MECHANISMS

AVAILABILITY_LABELS: dict[Availability, str] = {
    "available": "ready to deploy",
    "not_loadable": "this engine cannot load it",
    "not_trained": "nobody has trained one",
}
_SHORT_TITLES = {"external": "Draft model", "ngram": "N-gram", "suffix": "Suffix", "none": "None"}
_TITLES: dict[str, str] = {
    method: definition.title for method, definition in MECHANISMS.items()
} | _SHORT_TITLES


def format_method(method: str) -> str:
    """Return a title for `method` that is short enough to label a chart line."""
    return _TITLES[method]


def format_load(workload: Workload) -> str:
    if rate := workload.request_rate_per_s:
        return f"{rate:{'.3g' if rate < 100 else ',.0f'}} requests a second"
    return f"concurrency {workload.batch:,}"


def format_lengths(workload: Workload) -> str:
    return f"{workload.input_tokens:,.0f} tokens in, {workload.output_tokens:,.0f} out"


def format_number(value: float) -> str:
    """Format `value` with about three significant digits and no exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def format_cost(value: float) -> str:
    return f"{value:,.{2 if value >= 1 else 3}f}"


def format_count(value: int) -> str:
    return f"{value:,}"


def format_parameter_count(total: int) -> str:
    return f"{total / 1e9:,.1f}B" if total >= 1e9 else f"{total / 1e6:,.0f}M"


def format_change(new: float, old: float) -> str:
    """Format `new / old - 1` as a signed percentage, or as "" if it rounds to 0."""
    percent = round(100 * (new / old - 1)) if old else 0
    return f"{percent:+,}%".replace("-", "−") if percent else ""


def join_with_or(values: Sequence[int]) -> str:
    """Format `values` as "1, 2 or 3"."""
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last


def capitalize_first(text: str) -> str:
    """Capitalize `text`, unless it starts with an identifier such as vLLM or org/model."""
    return text[0].upper() + text[1:] if re.match(r"[a-z']+[,.:]?( |$)", text) else text


def remove_headline(summary: str, headline: str) -> str:
    """Return `summary`, which is written to be read alone, without what repeats `headline`.

    That is any sentence equal to it, and a first sentence that starts with the same two words.
    """
    first, *others = re.split(r"(?<=\.) (?=[A-Z])", summary)
    is_repeated = first.split()[:2] == headline.split()[:2]
    sentences = others if is_repeated else [first, *others]
    return " ".join(sentence for sentence in sentences if sentence != headline)
