"""Fitting a kernel model to samples by bounded, robust least squares on log latency."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from draftwise.calibration.held_out_errors import compute_held_out_errors, split_by_shape
from draftwise.calibration.sample_table import KERNEL_TRAITS, SampleTable
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import Fit
from draftwise.core.values import Array

F = TypeVar("F", bound=Fit)

SAMPLES_PER_REGION = 1500
# (loss, outlier threshold), applied in order. `soft_l1` converges from a distant start. `cauchy`
# then ignores shapes that ran on a different, much slower kernel.
LOSSES = (("soft_l1", 0.05), ("cauchy", 0.1))
START_REGULARIZATION = 0.3  # Keeps an unidentifiable coefficient at its initial value.
# Against a measured prior, doubling a coefficient costs as much as this log error on one sample. So
# a few samples change only what they determine, and many samples outweigh the prior.
PRIOR_REGULARIZATION = 0.1
MIN_SCALE_FRACTION = 0.02  # Fraction of its range that scales a coefficient near zero.
MAX_EVALUATIONS = 15
DECIMAL_PLACES = 4


def fit_samples(
    samples: SampleTable, rates: PeakRates, source: str, fixed: Mapping[str, float] | None = None
) -> Fit:
    """Fit three quarters of the shapes, and record the errors on the rest.

    Coefficients in `fixed` keep the given values.
    """
    training, held_out = split_by_shape(samples)
    start = KERNEL_TRAITS[samples.kernel].model.model_validate(fixed or {})
    fit = refine_fit(start, training, rates, frozen=frozenset(fixed or ()))
    errors = compute_held_out_errors(held_out, held_out.predict_s(fit, rates))
    return fit.model_copy(update={"source": source, "errors": errors})


def refine_fit(
    start: F,
    samples: SampleTable,
    rates: PeakRates,
    frozen: frozenset[str] = frozenset(),
    prior: F | None = None,
    losses: Sequence[tuple[str, float]] = LOSSES,
) -> F:
    """Fit a subsample of `samples` with `fit_log_times`."""
    samples = _subsample(samples)
    return fit_log_times(
        start, lambda fit: samples.predict_s(fit, rates), samples.latency_s, frozen, prior, losses
    )


def fit_log_times(
    start: F,
    predicted_s: Callable[[F], Array],
    latency_s: Array,
    frozen: frozenset[str] = frozenset(),
    prior: F | None = None,
    losses: Sequence[tuple[str, float]] = LOSSES,
) -> F:
    """Minimize the log error of `predicted_s` against `latency_s`, starting from `start`.

    Coefficients stay within their fields' bounds, and are regularized toward `prior`, or else
    `start`. Those in `frozen` do not change.
    """
    from scipy.optimize import least_squares

    names = [name for name in list_coefficient_names(start) if name not in frozen]
    low, high = _get_bounds(start, names)
    origin = _flatten_coefficients(prior or start, names)
    regularization, coefficient_scale = (
        (PRIOR_REGULARIZATION, origin + MIN_SCALE_FRACTION * (high - low))
        if prior
        else (START_REGULARIZATION, high - low)
    )
    log_latency = np.log(latency_s)

    def compute_residuals(values: Array) -> Array:
        fit = start.model_copy(update=_unflatten_coefficients(start, names, values.tolist()))
        log_errors = np.log(predicted_s(fit)) - log_latency
        return np.concatenate([log_errors, regularization * (values - origin) / coefficient_scale])

    values = _flatten_coefficients(start, names)
    for loss, scale in losses:
        options: dict[str, Any] = {
            "loss": loss,
            "f_scale": scale,
            "ftol": 1e-4,
            "max_nfev": MAX_EVALUATIONS,
        }
        values = least_squares(
            compute_residuals, values, bounds=(low, high), x_scale=high - low, **options
        ).x
    rounded = [round(float(value), DECIMAL_PLACES) for value in values]
    return type(start).model_validate(dict(start) | _unflatten_coefficients(start, names, rounded))


def list_coefficient_names(fit: Fit) -> list[str]:
    return [name for name in type(fit).model_fields if name not in Fit.model_fields]


def scale_coefficients(fit: F, factors: Mapping[str, float]) -> F:
    """Multiply the named coefficients of `fit` by `factors`, clipped to their bounds."""
    names = [name for name in list_coefficient_names(fit) if factors.get(name, 1) != 1]
    if not names:
        return fit
    values = np.hstack([np.multiply(getattr(fit, name), factors[name]) for name in names])
    bounded = np.clip(values, *_get_bounds(fit, names)).round(DECIMAL_PLACES)
    return fit.model_copy(update=_unflatten_coefficients(fit, names, bounded.tolist()))


def _flatten_coefficients(fit: Fit, names: list[str]) -> Array:
    return np.hstack([getattr(fit, name) for name in names])


def _subsample(samples: SampleTable) -> SampleTable:
    """Draw up to `SAMPLES_PER_REGION` samples of serving sizes, and as many of other sizes."""
    serving = KERNEL_TRAITS[samples.kernel].select_serving_sizes(samples)
    shuffle = np.random.default_rng(0).permutation
    regions = [
        shuffle(np.flatnonzero(region))[:SAMPLES_PER_REGION] for region in (serving, ~serving)
    ]
    return samples.select(np.concatenate(regions))


@cache
def _get_field_schemas(model: type[Fit]) -> Any:
    return model.model_json_schema()["properties"]


def _get_bounds(fit: Fit, names: list[str]) -> tuple[Array, Array]:
    fields = _get_field_schemas(type(fit))
    limits = [
        fields[name].get("items", fields[name])
        for name in names
        for _ in np.atleast_1d(getattr(fit, name))
    ]
    low, high = np.array([(limit["minimum"], limit["maximum"]) for limit in limits], dtype=float).T
    return low, high


def _unflatten_coefficients(template: Fit, names: list[str], values: list[float]) -> dict[str, Any]:
    """Split `values` among the fields `names`, with the shapes that they have in `template`."""
    remaining = iter(values)
    current = {name: getattr(template, name) for name in names}
    return {
        name: tuple(next(remaining) for _ in value) if isinstance(value, tuple) else next(remaining)
        for name, value in current.items()
    }
