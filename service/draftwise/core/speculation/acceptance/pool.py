"""Hierarchical pooling of levels by checkpoint, model and method, with held-out errors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from draftwise.core.grouping import group_by
from draftwise.core.speculation.acceptance.regression import DECIMALS, Regression, Term
from draftwise.core.speculation.acceptance.samples import DrafterKey, LevelSample
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.values import Method

# The spreads of trained drafters maximize the likelihood of the built-in measurements, except those
# of target, model and dataset, which were chosen on held-out studies:
# docs/method/acceptance.md.
TRAINED_TERMS = {
    "all": Term((), 1.46),
    "mechanism": Term(("method",), 0.33),
    "publisher": Term(("method", "publisher"), 0.27),
    "target": Term(("model",), 0.15),
    "model": Term(("method", "model"), 0.15),
    "drafter": Term(("drafter",), 0.21),
    "domain": Term(("domain",), 0.24),
    "mechanism_domain": Term(("method", "domain"), 0.06),
    "drafter_domain": Term(("drafter", "domain"), 0.17),
    "temperature": Term((), 0.15, multiplier="temperature"),
    "mechanism_temperature": Term(("method",), 0.05, multiplier="temperature"),
    "dataset": Term(("dataset", "domain"), 0.05, generalizes=False),
    "study": Term(("study",), 0.05, multiplier="noise_scale", generalizes=False),
    "run": Term(
        ("study", "drafter", "thinking"), 0.05, multiplier="noise_scale", generalizes=False
    ),
}
# Estimates: there are too few n-gram and suffix measurements to fit these.
LOOKUP_TERMS = {
    "all": Term((), 1.5),
    "mechanism": Term(("method",), 0.3),
    "target": Term(("model",), 0.05),
    "domain": Term(("domain",), 0.12),
    "temperature": Term((), 0.1, multiplier="temperature"),
    "repetition": Term((), 1.0, multiplier="repetition"),
    "mechanism_repetition": Term(("method",), 0.1, multiplier="repetition"),
    "dataset": Term(("dataset", "domain"), 0.15, generalizes=False),
    "study": Term(("study",), 0.1, multiplier="noise_scale", generalizes=False),
}
NOISE = 0.17

QUANTILES = (0.1, 0.9)
MIN_GROUPS = 5


class Spread(NamedTuple):
    """The distances from a predicted level down and up to the ends of its 80% interval."""

    down: float
    up: float

    def widen_to(self, other: "Spread", factor: float = 1.0) -> "Spread":
        """Return the elementwise maximum of this spread and `factor` × `other`."""
        return Spread(max(self.down, factor * other.down), max(self.up, factor * other.up))


# Estimates: the spread where too few groups can be held out to measure it, its minimum, and the
# minimum factor by which each less specific basis widens it.
UNKNOWN_SPREAD = Spread(0.5, 0.5)
MIN_SPREAD = Spread(0.1, 0.1)
MIN_WIDENING = 1.1


class Spreads(NamedTuple):
    checkpoint: Spread
    model: Spread
    mechanism: Spread


CrossValidator = Callable[[Regression, Sequence[LevelSample]], Spreads]


class PooledEffects:
    """The fitted effects of trained or of lookup drafters, at temperature 0 and low repetition."""

    def __init__(
        self,
        samples: Sequence[LevelSample],
        terms: Mapping[str, Term],
        cross_validate: CrossValidator,
    ) -> None:
        regression = Regression(samples, terms, NOISE)
        self._effects = {
            name: regression.effects.get(name, {}) for name in TRAINED_TERMS | LOOKUP_TERMS
        }
        self.spreads = cross_validate(regression, samples)

    def _get_effect(self, term: str, key: Hashable) -> float:
        return self._effects[term].get(key, 0.0)

    def get_mechanism_level(self, method: Method, publisher: str, domain: Domain) -> float:
        """Return the mean level of `method` from `publisher` in `domain`, over all models."""
        by_domain = self._get_effect("domain", domain) + self._get_effect(
            "mechanism_domain", (method, domain)
        )
        by_method = self._get_effect("mechanism", method) + self._get_effect(
            "publisher", (method, publisher)
        )
        return self._get_effect("all", ()) + by_method + by_domain

    def get_model_effect(self, method: Method, model: str) -> float:
        """Return the offset in level of the target `model` under `method`."""
        return self._get_effect("target", model) + self._get_effect("model", (method, model))

    def get_drafter_level(self, drafter: DrafterKey, publisher: str, domain: Domain) -> float:
        """Return the level of `drafter` in `domain`: the sum of all its effects."""
        specific = self._get_effect("drafter", drafter) + self._get_effect(
            "drafter_domain", (drafter, domain)
        )
        shared = self.get_mechanism_level(drafter.method, publisher, domain)
        return shared + self.get_model_effect(drafter.method, drafter.model) + specific

    def get_temperature_slope(self, method: Method) -> float:
        """Return the change in level per unit of temperature, at most 0: sampling never helps."""
        return min(
            0.0,
            self._get_effect("temperature", ()) + self._get_effect("mechanism_temperature", method),
        )

    def get_repetition_slope(self, method: Method) -> float:
        """Return the change in level per repetition step, at least 0."""
        return max(
            0.0,
            self._get_effect("repetition", ()) + self._get_effect("mechanism_repetition", method),
        )


def cross_validate_drafters(regression: Regression, samples: Sequence[LevelSample]) -> Spreads:
    """Compute spreads by holding out each study of a drafter, each drafter, then each model."""
    checkpoint = _cross_validate(
        regression,
        samples,
        lambda sample: (sample.drafter, sample.study),
        parent_key=lambda sample: sample.drafter,
    )
    model = _cross_validate(
        regression,
        samples,
        lambda sample: sample.drafter,
        parent_key=lambda sample: (sample.method, sample.model),
    )
    mechanism = _cross_validate(
        regression,
        samples,
        lambda sample: (sample.method, sample.model),
        parent_key=lambda sample: sample.method,
    )
    model = model.widen_to(checkpoint, MIN_WIDENING)
    return Spreads(checkpoint, model, mechanism.widen_to(model, MIN_WIDENING))


def cross_validate_datasets(regression: Regression, samples: Sequence[LevelSample]) -> Spreads:
    """Compute spreads by holding out each dataset, since a lookup depends only on the text."""
    text = _cross_validate(
        regression,
        samples,
        lambda sample: (sample.dataset, sample.domain),
        parent_key=lambda _: None,
    )
    return Spreads(text, text, text.widen_to(text, MIN_WIDENING))


def _cross_validate(
    regression: Regression,
    samples: Sequence[LevelSample],
    group_key: Callable[[LevelSample], Hashable],
    parent_key: Callable[[LevelSample], Hashable],
) -> Spread:
    """Return the quantiles of held-out residuals, weighting each `group_key` group equally.

    A group is used only if other samples with its `parent_key` remain in the fit.
    """
    by_parent = group_by(samples, parent_key)
    groups = group_by(range(len(samples)), lambda row: group_key(samples[row])).values()
    residuals = [
        regression.compute_held_out_residuals(rows)
        for rows in groups
        if len(rows) < len(by_parent[parent_key(samples[rows[0]])])
    ]
    if len(residuals) < MIN_GROUPS:
        return UNKNOWN_SPREAD
    weights = np.concatenate([np.full(len(group), 1 / len(group)) for group in residuals])
    low, high = np.quantile(
        np.concatenate(residuals), QUANTILES, weights=weights, method="inverted_cdf"
    ).round(DECIMALS)
    return Spread(-float(low), float(high)).widen_to(MIN_SPREAD)
