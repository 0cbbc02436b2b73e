"""Acceptance that the caller measured and gives in the request."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import MAX_DRAFT_LENGTH, DraftLength, NotBoolean, Value

Number = Annotated[float, NotBoolean]
LengthByDraftLength = dict[DraftLength, Number]

# The bounds appear in the JSON schema, and are enforced below so that errors can give a remedy.
Probability = Annotated[Number, Field(json_schema_extra={"minimum": 0, "maximum": 1})]


def check_lengths(lengths: Mapping[int, float]) -> None:
    """Raise if `lengths` is empty, or an AL lies outside 1 to 1 + D."""
    if not lengths:
        raise ValueError(
            'length_by_draft_length is empty. Give an AL for at least one D, as in {"3": 2.6}'
        )
    for draft_length, length in lengths.items():
        if length < 1:
            raise InvalidValueError(
                f"an acceptance length of {length:g} at D = {draft_length} is below 1, and every"
                " step emits the target's own token.",
                remedy=build_phrase(
                    "Add 1 to a count of accepted drafts, or {give_rate}.",
                    give_rate=Part("give a chance as rate", "give_rate"),
                ),
            )
        max_length = DraftShape.get_max_acceptance_length(draft_length)
        if length > max_length:
            raise ValueError(
                f"an acceptance length of {length:g} at D = {draft_length} is above 1 + D ="
                f" {max_length}, the most that a step can emit. Key each length by its"
                " drafted tokens"
            )


def _check_probability(probability: float) -> None:
    if 1 < probability <= 100:
        raise InvalidValueError(
            f"{probability:g} is above 1.",
            remedy=build_phrase(
                "If it is a percentage, give the fraction {fraction:g}; if it is an acceptance"
                " length, use {drafters.acceptance.length_by_draft_length}.",
                fraction=probability / 100,
            ),
        )
    if not 0 <= probability <= 1:
        raise ValueError(f"{probability:g} is not a probability. Give a fraction from 0 to 1")


def _check_unconditional(rates: Sequence[float]) -> None:
    """Raise if the per-position `rates` increase, which unconditional rates cannot."""
    for position, (earlier, later) in enumerate(pairwise(rates), start=2):
        if later > earlier:
            raise ValueError(
                f"the rate rises from {earlier:g} to {later:g} at position {position}, but a draft"
                " passes only if all before it do. If these rates are conditional, give their"
                " running products"
            )


class ExplicitAcceptance(Value):
    """Acceptance measured on the caller's own traffic, in exactly one of three forms."""

    length_by_draft_length: LengthByDraftLength | None = Field(default=None, examples=[{"3": 2.6}])
    """AL, from 1 to 1 + D, keyed by D.

    Used exactly at those D; others follow the mechanism's curve.
    """
    per_position: Annotated[tuple[Probability, ...], Field(max_length=MAX_DRAFT_LENGTH)] | None = (
        None
    )
    """The share of steps in which the first, second, … draft passed: unconditional, as vLLM reports
    it.
    """
    rate: Probability | None = None
    """The probability that a draft token is accepted, given that those before it were."""

    @field_validator("length_by_draft_length")
    @classmethod
    def _check_lengths(cls, lengths: dict[int, float] | None) -> dict[int, float] | None:
        if lengths is not None:
            check_lengths(lengths)
        return lengths

    @field_validator("per_position")
    @classmethod
    def _check_positions(cls, rates: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if rates == ():
            raise ValueError(
                "per_position is empty. Give a rate for each drafted token, as in [0.8, 0.6]"
            )
        for rate in rates or ():
            _check_probability(rate)
        _check_unconditional(rates or ())
        return rates

    @field_validator("rate")
    @classmethod
    def _check_rate(cls, rate: float | None) -> float | None:
        if rate is not None:
            _check_probability(rate)
        return rate

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        given = [name for name, value in self if value is not None]
        if len(given) != 1:
            raise ValueError(
                f"acceptance has {' and '.join(given) or 'no value'}. "
                "Give exactly one of length_by_draft_length, per_position and rate"
            )
        return self

    def compute_lengths(self, max_draft_length: int) -> dict[int, float]:
        """Return AL by increasing D. A `rate` gives every D up to `max_draft_length`."""
        if self.length_by_draft_length is not None:
            return dict(sorted(self.length_by_draft_length.items()))
        survival = self.per_position or [
            (self.rate or 0.0) ** k for k in range(1, max_draft_length + 1)
        ]
        return {k: 1 + accepted for k, accepted in enumerate(accumulate(survival), start=1)}
