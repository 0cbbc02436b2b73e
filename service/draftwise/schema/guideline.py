"""One co-design guideline in the answer of POST /recommend."""

from draftwise.core.values import Value

Quantities = dict[str, int | float | str | list[int] | None]


class Guideline(Value):
    """What one guideline says of this request."""

    number: int
    """1 to 5."""
    name: str
    """What it is about."""
    applies: bool
    """Whether the deployment is in the regime that the guideline is meant for."""
    draft_length: int | None
    """The D that this rule alone gives, even where it does not apply. Null if it has none."""
    speedup: float | None
    """The best available drafter's speedup at that D. Null where its curve has no such point."""
    figures: Quantities
    """The quantities that the rule is made of, by name."""
    explanation: str
    """The rule in this request's numbers, and why the optimum differs from it."""
