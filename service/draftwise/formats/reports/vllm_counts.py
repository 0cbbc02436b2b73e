"""vLLM's speculation counters, which its benchmark, its metrics and its log all report."""

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    MetricScope,
    divide_if_positive,
)

FULL_DRAFT_FRACTION = 0.98
"""The share of draft slots that is filled when only the ends of requests shorten a draft."""


def build_acceptance(
    scope: MetricScope,
    *,
    steps: float,
    accepted: float,
    drafted: float | None,
    verified: float | None,
    per_position: tuple[float, ...],
    decoded_tokens: float | None,
    notes: tuple[str, ...] = (),
) -> AcceptanceMetrics:
    """Build an `AcceptanceMetrics` from vLLM's counters, with AL = 1 + `accepted` / `steps`.

    Only newer releases, whose lookups fill every draft slot, count `verified` tokens.
    """
    if drafted is not None and accepted > drafted:
        raise InvalidInputError(
            "It counts more accepted tokens than drafted ones. Send it as the engine wrote it."
        )
    fills_slots = (drafted or 0) >= FULL_DRAFT_FRACTION * steps * len(per_position)
    if verified and drafted and verified < FULL_DRAFT_FRACTION * drafted:
        notes += (
            f"A schedule had only {verified / drafted:.0%} of the drafted tokens verified,"
            " which lowers AL.",
        )
    return AcceptanceMetrics(
        scope,
        length=1 + accepted / steps,
        steps=steps,
        per_position=per_position,
        drafts_per_step=divide_if_positive(drafted, steps),
        may_skip_misses=not (verified and fills_slots),
        decoded_tokens=decoded_tokens,
        notes=notes,
    )
