"""Conversion of published measurements to regression samples: a level and its labels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, get_args

from draftwise.core.grouping import group_by
from draftwise.core.model.names import get_model_key
from draftwise.core.speculation.acceptance.curve import StretchedCurve, fit_exponent
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.text import Domain, Repetition
from draftwise.core.values import Method

REPETITION_STEPS: dict[Repetition, float] = {"low": 0.0, "medium": 1.0, "high": 2.0}

# Estimates: the noise of a SPEED-Bench run and of a flagged run, relative to an ordinary run on
# other prompts.
REFERENCE_NOISE_SCALE = 0.2
FLAGGED_NOISE_SCALE = 1.5

MIN_CURVE_POINTS = 3


class DrafterKey(NamedTuple):
    """The normalized identity of a drafter on one target. `checkpoint` is "" if it has none."""

    method: Method
    model: str
    checkpoint: str


class LevelSample(NamedTuple):
    """One measurement's level, with the labels that the regression groups it by."""

    measurement: AcceptanceMeasurement
    level: float
    drafter: DrafterKey
    method: Method
    model: str
    publisher: str
    domain: Domain
    dataset: str
    study: str
    thinking: bool | None
    temperature: float
    repetition: float
    noise_scale: float


@lru_cache(maxsize=4096)
def get_publisher(checkpoint: str | None, model: str) -> str:
    """Return the organization of `checkpoint`, or the family of `model` for a built-in head."""
    if checkpoint:
        return checkpoint.lower().rpartition("/")[0]
    return re.split(r"[^a-z]", model, maxsplit=1)[0]


@lru_cache(maxsize=4096)
def get_checkpoint_key(checkpoint: str | None) -> str:
    """Normalize `checkpoint`, keeping its organization: two can publish heads of one name."""
    return f"{get_publisher(checkpoint, '')}/{get_model_key(checkpoint)}" if checkpoint else ""


def get_drafter_key(measurement: AcceptanceMeasurement) -> DrafterKey:
    return DrafterKey(
        measurement.method,
        get_model_key(measurement.model),
        get_checkpoint_key(measurement.checkpoint),
    )


def select_trained_points(
    measurement: AcceptanceMeasurement, trained_lengths: Mapping[str, int]
) -> dict[int, float]:
    """Return the AL by D of `measurement`, up to the drafter's trained draft length.

    `trained_lengths` maps checkpoint keys to that length.
    """
    trained_length = trained_lengths.get(get_checkpoint_key(measurement.checkpoint))
    return {
        d: length
        for d, length in measurement.length_by_draft_length.items()
        if not trained_length or d <= trained_length
    }


def _extract_curve(
    measurement: AcceptanceMeasurement, trained_lengths: Mapping[str, int]
) -> dict[int, float]:
    """Return AL by D from a sweep over D, or else from cumulative per-position rates."""
    sweep = select_trained_points(measurement, trained_lengths)
    if len(sweep) >= MIN_CURVE_POINTS:
        return sweep
    rates = measurement.per_position[
        : trained_lengths.get(get_checkpoint_key(measurement.checkpoint))
    ]
    return {d: 1 + accepted for d, accepted in enumerate(accumulate(rates), start=1)}


def fit_curves(
    measurements: Sequence[AcceptanceMeasurement], trained_lengths: Mapping[str, int]
) -> dict[Method, StretchedCurve]:
    """Fit one curve exponent per method.

    A study's weight is the square root of its drafter count, whatever its row count.
    """
    swept = group_by(
        (
            measurement
            for measurement in measurements
            if len(_extract_curve(measurement, trained_lengths)) >= MIN_CURVE_POINTS
        ),
        lambda measurement: measurement.method,
    )
    curves = {}
    for method in get_args(Method):
        sweeps = swept.get(method, [])
        rows = Counter(map(get_drafter_key, sweeps))
        drafters = Counter(
            study
            for study, _ in {
                (measurement.study, get_drafter_key(measurement)) for measurement in sweeps
            }
        )
        weights = [
            1 / rows[get_drafter_key(measurement)] / drafters[measurement.study] ** 0.5
            for measurement in sweeps
        ]
        curves[method] = StretchedCurve(
            fit_exponent(
                [_extract_curve(measurement, trained_lengths) for measurement in sweeps], weights
            )
        )
    return curves


def build_samples(
    measurements: Iterable[AcceptanceMeasurement],
    curves: Mapping[Method, StretchedCurve],
    trained_lengths: Mapping[str, int],
) -> list[LevelSample]:
    """Convert each of `measurements` that has a point within its trained length to a sample."""
    points = (
        (measurement, select_trained_points(measurement, trained_lengths))
        for measurement in measurements
    )
    return [
        _build_sample(measurement, curves[measurement.method].compute_mean_level(lengths))
        for measurement, lengths in points
        if lengths
    ]


def _build_sample(measurement: AcceptanceMeasurement, level: float) -> LevelSample:
    drafter = get_drafter_key(measurement)
    noise_scale = REFERENCE_NOISE_SCALE if measurement.on_reference_dataset else 1.0
    return LevelSample(
        measurement=measurement,
        level=level,
        drafter=drafter,
        method=measurement.method,
        model=drafter.model,
        publisher=get_publisher(measurement.checkpoint, drafter.model),
        domain=measurement.domain,
        dataset=measurement.dataset,
        study=measurement.study,
        thinking=measurement.thinking,
        temperature=measurement.temperature or 0.0,
        repetition=REPETITION_STEPS[measurement.repetition],
        noise_scale=noise_scale
        * (
            FLAGGED_NOISE_SCALE if {"small_sample", "second_hand"} & set(measurement.flags) else 1.0
        ),
    )
