"""A linear mixed model, in which a level is a sum of random effects shrunk toward zero."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from draftwise.core.speculation.acceptance.samples import LevelSample
from draftwise.core.values import Array

# The maximum effective sample count of one (study, drafter, domain) group.
MAX_EFFECTIVE_SAMPLES = 3
# The last digits of a large inverse vary with the number of BLAS threads, and an answer must not.
DECIMALS = 6


class Term(NamedTuple):
    """A random effect with standard deviation `spread`, shared by samples with equal `labels`."""

    labels: tuple[str, ...]
    spread: float
    multiplier: str | None = None
    """The sample attribute that multiplies the effect."""
    generalizes: bool = True
    """False for a nuisance effect, which is estimated but excluded from predictions."""


class _Design(NamedTuple):
    keys: list[Hashable]
    codes: NDArray[np.intp]
    loads: Array


def _build_design(samples: Sequence[LevelSample], term: Term) -> _Design:
    """Return the distinct keys of `term`, and each sample's key index and loading."""
    get_key = attrgetter(*term.labels) if term.labels else lambda _: ()
    index_by_key: dict[Hashable, int] = {}
    codes = np.array(
        [index_by_key.setdefault(get_key(sample), len(index_by_key)) for sample in samples],
        dtype=np.intp,
    )
    loads = (
        np.array([getattr(sample, term.multiplier) for sample in samples])
        if term.multiplier
        else np.ones(len(samples))
    )
    return _Design(list(index_by_key), codes, loads)


def build_covariance(samples: Sequence[LevelSample], terms: Iterable[Term]) -> Array:
    """Return the covariance matrix of `samples` under the sum of `terms`."""
    designs = [(term.spread, _build_design(samples, term)) for term in terms]
    # One column per effect: the level that one standard deviation of it adds to each sample.
    loadings = np.zeros((len(samples), sum(len(design.keys) for _, design in designs)))
    first_column = 0
    for spread, (keys, codes, loads) in designs:
        loadings[np.arange(len(samples)), first_column + codes] = spread * loads
        first_column += len(keys)
    return loadings @ loadings.T


def build_noise_scale_matrix(samples: Sequence[LevelSample]) -> Array:
    """Return a diagonal matrix that scales each sample's noise variance by its group's size.

    A study then gains no weight from repeated measurements.
    """
    codes = _build_design(samples, Term(("study", "drafter", "domain"), 1.0)).codes
    return np.diag(np.maximum(1.0, np.bincount(codes)[codes] / MAX_EFFECTIVE_SAMPLES))


class Regression:
    """The fitted model. `effects[name][key]` is a posterior mean, and unseen keys have none."""

    def __init__(
        self, samples: Sequence[LevelSample], terms: Mapping[str, Term], noise: float
    ) -> None:
        self._levels = np.array([sample.level for sample in samples])
        self._signal = build_covariance(
            samples, (term for term in terms.values() if term.generalizes)
        )
        nuisance = build_covariance(
            samples, (term for term in terms.values() if not term.generalizes)
        )
        self._precision = np.linalg.inv(
            self._signal + nuisance + noise**2 * build_noise_scale_matrix(samples)
        )
        self._weights = self._precision @ self._levels
        self.effects = {name: self._compute_effects(samples, term) for name, term in terms.items()}

    def _compute_effects(self, samples: Sequence[LevelSample], term: Term) -> dict[Hashable, float]:
        keys, codes, loads = _build_design(samples, term)
        effects = term.spread**2 * np.bincount(codes, loads * self._weights)
        return dict(zip(keys, effects.round(DECIMALS).tolist(), strict=True))

    def compute_held_out_residuals(self, rows: Sequence[int]) -> Array:
        """Return measured minus predicted levels of the samples at `rows`, with them held out."""
        precision = self._precision[rows]
        weights = (
            self._weights - np.linalg.solve(precision[:, rows], self._weights[rows]) @ precision
        )
        residuals: Array = self._levels[rows] - self._signal[rows] @ weights
        return residuals
