"""Format the `alternatives` of a recommendation, with the flags that select them."""

from collections.abc import Iterator

from draftwise.cli.flag_names import get_flag_name
from draftwise.cli.terminal import format_table
from draftwise.core.serving.deployment import Deployment
from draftwise.schema.answer import RecommendAnswer

_HEADERS = (">Gain", "Drafter", ">D", ">Capacity", "Flags")


def format_alternatives(answer: RecommendAnswer) -> list[str]:
    if not answer.alternatives:
        return []
    rows = (
        (
            f"{alternative.speedup_over_recommendation:.2f}×",
            alternative.method,
            alternative.draft_length,
            f"{alternative.max_concurrency:,}",
            " ".join(_list_flags(answer.deployment, alternative.deployment)),
        )
        for alternative in answer.alternatives
    )
    title = "Alternatives on the same GPUs, with their gain over the recommendation:"
    return [title, *format_table(_HEADERS, rows)]


def _list_flags(evaluated: Deployment, alternative: Deployment) -> Iterator[str]:
    """Yield the flags that turn `evaluated` into `alternative`, and last those to remove.

    `tensor_parallel` is always included, because its default depends on the other fields.
    """
    changed = {
        get_flag_name(f"deployment.{name}", {}): value
        for name, value in alternative
        if name == "tensor_parallel" or value != getattr(evaluated, name)
    }
    yield from (_format_flag(flag, value) for flag, value in changed.items() if value is not None)
    yield from (f"(without {flag})" for flag, value in changed.items() if value is None)


def _format_flag(flag: str, value: object) -> str:
    if isinstance(value, bool):
        return flag if value else flag.replace("--", "--no-", 1)
    return f"{flag} {value}"
