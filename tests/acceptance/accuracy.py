"""The held-out accuracy of the acceptance priors.

    python -m tests.acceptance.accuracy [--spreads]

An error is the mean over studies of each one's median absolute error in AL, and coverage the mean
over studies of the share inside the 80% interval, so that no large study decides either.
"""

import argparse
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.core.grouping import group_by
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.context import is_short_context
from draftwise.core.speculation.acceptance.context_prior import ContextPrior
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.pool import NOISE, TRAINED_TERMS
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.acceptance.regression import (
    build_covariance,
    build_noise_scale_matrix,
)
from draftwise.core.speculation.acceptance.samples import get_drafter_key
from draftwise.core.values import LOOKUP_METHODS, Array
from tools.accuracy.runs import extract_publication_id, load_published_runs

Measurements = Sequence[AcceptanceMeasurement]


class Outcome(NamedTuple):
    study: str
    method: str
    basis: str
    ratio: float
    covered: bool
    width: float


def predict_outcomes(
    priors: AcceptancePriors,
    measurement: AcceptanceMeasurement,
    explicit: ExplicitAcceptance | None = None,
) -> list[Outcome]:
    """Predict each AL of `measurement` that `explicit` does not give, and compare it."""
    workload = Workload(
        domain=measurement.domain,
        temperature=measurement.temperature or 0,
        repetition=measurement.repetition,
        input_tokens=measurement.context_tokens or 1024,
    )
    measured = {
        d: al
        for d, al in measurement.length_by_draft_length.items()
        if not explicit or d not in explicit.compute_lengths(1)
    }
    estimate = priors.estimate_acceptance(
        method=measurement.method,
        checkpoint=measurement.checkpoint,
        model_name=measurement.model,
        relatives=(),
        workload=workload,
        draft_lengths=np.array(list(measured), dtype=float),
        trained_draft_length=None,
        explicit=explicit,
    )
    return [
        Outcome(
            measurement.study,
            measurement.method,
            estimate.source.basis,
            al / actual,
            low <= actual <= high,
            (high - low) / al,
        )
        for actual, al, low, high in zip(
            measured.values(), estimate.lengths, estimate.low, estimate.high, strict=True
        )
    ]


def cross_validate(
    measurements: Measurements, key: Callable[[AcceptanceMeasurement], Hashable]
) -> list[Outcome]:
    """Predict each `key` group of `measurements` with priors that were fitted without it."""
    outcomes = []
    for name, group in group_by(measurements, key).items():
        priors = AcceptancePriors(
            [f for f in measurements if key(f) != name], load_builtin_drafters()
        )
        outcomes += [
            outcome for measurement in group for outcome in predict_outcomes(priors, measurement)
        ]
    return outcomes


def cross_validate_long_context(measurements: Measurements, *, lowered: bool) -> list[Outcome]:
    """Predict each drafter's AL beyond 4,096 tokens, with its long-context data held out.

    Drafters are weighted equally. Unless `lowered`, the estimate stays at its short-context level.
    """
    outcomes = []
    for key in AcceptancePriors(measurements, load_builtin_drafters()).context.profiles:
        held_out = [
            f for f in measurements if get_drafter_key(f) == key and (f.context_tokens or 0) >= 2048
        ]
        priors = AcceptancePriors(
            [f for f in measurements if f not in held_out], load_builtin_drafters()
        )
        if not lowered:
            priors.context = ContextPrior(())
        long = [
            outcome
            for f in held_out
            if f.context_tokens > 4096
            for outcome in predict_outcomes(priors, f)
        ]
        outcomes += [outcome._replace(study=str(key)) for outcome in long]
    return outcomes


def extrapolate_from_one_point(
    priors: AcceptancePriors, measurements: Measurements
) -> list[Outcome]:
    """Predict the rest of each curve from its AL at D = 3."""
    return [
        outcome
        for measurement in measurements
        if len(lengths := measurement.length_by_draft_length) > 1 and 3 in lengths
        for outcome in predict_outcomes(
            priors, measurement, ExplicitAcceptance(length_by_draft_length={3: lengths[3]})
        )
    ]


def load_run_measurements() -> list[AcceptanceMeasurement]:
    """Return the ALs of published end-to-end runs, with only the details a new user would give."""
    return [
        AcceptanceMeasurement(
            study=run.study,
            url=run.url,
            model=run.model,
            method=measured.method,
            checkpoint=measured.checkpoint,
            dataset=run.dataset or "unknown",
            domain=run.workload.domain,
            temperature=run.workload.temperature,
            context_tokens=round(run.workload.input_tokens),
            length_by_draft_length={measured.draft_length: measured.acceptance_length},
        )
        for run in load_published_runs()
        if (measured := run.speculation)
        and measured.acceptance_length
        and not measured.private_drafter
    ]


def cross_validate_runs(measurements: Measurements, runs: Measurements) -> list[Outcome]:
    """Predict each study's `runs` without any study that shares a publication with them."""
    outcomes = []
    for study in group_by(runs, lambda run: run.study).values():
        publications = {extract_publication_id(run.url) for run in study}
        overlap = {
            measurement.study
            for measurement in measurements
            if extract_publication_id(measurement.url) in publications
        }
        priors = AcceptancePriors(
            [f for f in measurements if f.study not in overlap], load_builtin_drafters()
        )
        outcomes += [outcome for run in study for outcome in predict_outcomes(priors, run)]
    return outcomes


def summarize_outcomes(outcomes: Iterable[Outcome]) -> dict[str, float]:
    studies = group_by(outcomes, lambda outcome: outcome.study).values()
    return {
        "points": sum(map(len, studies)),
        "error": 100 * fmean(median(abs(o.ratio - 1) for o in study) for study in studies),
        "bias": 100 * fmean(median(o.ratio - 1 for o in study) for study in studies),
        "coverage": 100 * fmean(fmean(o.covered for o in study) for study in studies),
        "width": 100 * fmean(median(o.width for o in study) for study in studies),
    }


def print_report(title: str, outcomes: list[Outcome], *splits: str) -> None:
    parts = {title: outcomes}
    for split in splits:
        parts |= group_by(outcomes, lambda outcome, split=split: f"  {getattr(outcome, split)}")
    for name, part in parts.items():
        print(
            f"{name:44}",
            "  ".join(f"{key} {value:6.1f}" for key, value in summarize_outcomes(part).items()),
        )


def fit_spreads(priors: AcceptancePriors) -> dict[str, float]:
    """Return the spreads of `TRAINED_TERMS` and the noise that maximize the marginal likelihood."""
    from scipy.optimize import minimize

    samples = [s for s in priors.samples if is_short_context(s) and s.method not in LOOKUP_METHODS]
    levels = np.array([sample.level for sample in samples])
    parts = [
        build_covariance(samples, [term._replace(spread=1.0)]) for term in TRAINED_TERMS.values()
    ]
    parts.append(build_noise_scale_matrix(samples))

    def compute_deviance(log_spreads: Array) -> tuple[float, Array]:
        variances = np.exp(2 * log_spreads)
        total = sum(variance * part for variance, part in zip(variances, parts, strict=True))
        precision = np.linalg.inv(total)
        weights = precision @ levels
        slope = precision - np.outer(weights, weights)
        gradient = 2 * variances * np.array([np.vdot(slope, part) for part in parts])
        return levels @ weights + np.linalg.slogdet(total)[1], gradient

    start = np.log([*(term.spread for term in TRAINED_TERMS.values()), NOISE])
    best = minimize(
        compute_deviance, start, jac=True, bounds=[(np.log(0.05), np.log(2))] * len(start), tol=1e-5
    )
    return dict(zip([*TRAINED_TERMS, "noise"], np.exp(best.x).round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--spreads", action="store_true", help="refit the spreads of the pooled effects"
    )
    arguments = parser.parse_args()
    measurements = load_builtin_acceptance()
    priors = AcceptancePriors(measurements, load_builtin_drafters())
    if arguments.spreads:
        print(fit_spreads(priors))
        return
    print("exponents", {method: curve.exponent for method, curve in priors.curves.items()})
    print_report(
        "in the fit",
        [
            outcome
            for measurement in measurements
            for outcome in predict_outcomes(priors, measurement)
        ],
    )
    print_report("other D, from the AL at D = 3", extrapolate_from_one_point(priors, measurements))
    print_report(
        "study left out",
        cross_validate(measurements, lambda measurement: measurement.study),
        "basis",
    )
    print_report(
        "checkpoint left out", cross_validate(measurements, get_drafter_key), "basis", "method"
    )
    print_report("long context left out", cross_validate_long_context(measurements, lowered=True))
    print_report(
        "  with the estimate not lowered", cross_validate_long_context(measurements, lowered=False)
    )
    runs = load_run_measurements()
    print_report(
        "end-to-end runs",
        [outcome for run in runs for outcome in predict_outcomes(priors, run)],
        "study",
    )
    print_report(
        "end-to-end runs, overlapping study left out",
        cross_validate_runs(measurements, runs),
        "study",
    )


if __name__ == "__main__":
    main()
