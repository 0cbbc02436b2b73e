"""Fitting a calibration to user samples, and comparing it with the active one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from draftwise.calibration.held_out_errors import compute_held_out_errors, split_by_shape
from draftwise.calibration.least_squares import LOSSES, refine_fit, scale_coefficients
from draftwise.calibration.prior_fits import (
    get_active_fit,
    inherit_fits,
    predict_latency_s,
    scale_latency,
)
from draftwise.calibration.sample_checks import CheckedSamples
from draftwise.calibration.sample_table import TILED_KINDS, SampleTable
from draftwise.calibration.tile_search import (
    MIN_VERIFICATION_SAMPLES,
    compute_query_rows,
    count_verification_samples,
    find_best_tiling,
)
from draftwise.core.hardware.gpu import get_gpu_specs
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.attention import HEAD_DIM_KNOTS, REFERENCE_HEAD_DIM, Tiling
from draftwise.core.kernels.base import Fit, KernelKind
from draftwise.core.kernels.calibration import to_calibration_fields
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.timer import KernelTimer
from draftwise.schema.calibrations import Calibration, KernelErrors

MAX_SOURCE_LABEL_LENGTH = 80


def refit_calibration(
    previous: KernelTimer, checked: CheckedSamples, source: str, digest: str
) -> Calibration:
    """Fit a self-contained calibration to `checked`, regularized toward `previous`.

    Kernels without samples are copied from `previous`.
    """
    tiling = _fit_tiling(previous, checked.tables)
    label = f"{source[:MAX_SOURCE_LABEL_LENGTH].strip() or 'your samples'} on {previous.gpu.name}"
    fits = inherit_fits(previous)
    for table in checked.tables:
        fit = _fit_table(previous, replace(table, tiling=tiling))
        fits[table.kernel, table.variant] = fit.model_copy(
            update={"source": label, "borrowed": False}
        )
    return Calibration(
        id="",
        gpu=get_gpu_specs(previous.gpu),
        engine=previous.calibration.engine,
        source=source,
        parent=previous.calibration.id,
        samples_digest=digest,
        attention_saturation_rows=int(tiling.saturation_rows),
        attention_tile_rows=int(tiling.tile_rows),
        timed_verification=_list_timed_verification_kernels(previous, checked.tables),
        set_aside=tuple(checked.excluded),
        **to_calibration_fields(fits),
    ).assign_content_id()


def compare_held_out_errors(
    calibration: Calibration, previous: KernelTimer, tables: Sequence[SampleTable]
) -> list[KernelErrors]:
    """Compute the held-out errors of `calibration` and `previous` on each fitted table."""
    fits = {(kernel, variant): fit for kernel, variant, fit in calibration.iter_fits()}
    comparisons = []
    for table in tables:
        _, held_out = split_by_shape(table, fall_back_to_sizes=True)
        fit, previous_errors = (
            fits.get((table.kernel, table.variant)),
            compute_held_out_errors(held_out, predict_latency_s(previous, held_out)),
        )
        if fit and fit.errors and previous_errors:
            names = {"kernel": table.kernel, "variant": table.variant, "samples": len(table)}
            comparisons.append(
                KernelErrors.model_validate(
                    names | {"errors": fit.errors, "errors_before": previous_errors}
                )
            )
    return comparisons


def _list_timed_verification_kernels(
    previous: KernelTimer, tables: Sequence[SampleTable]
) -> tuple[KernelKind, ...]:
    timed = {
        table.kernel
        for table in tables
        if table.kernel in (*TILED_KINDS, "recurrent_state")
        and np.count_nonzero(table["query_tokens"] > 1) >= MIN_VERIFICATION_SAMPLES
    }
    return tuple(sorted(timed.union(previous.calibration.timed_verification)))


def _fit_tiling(previous: KernelTimer, tables: Sequence[SampleTable]) -> Tiling:
    table = max(tables, key=count_verification_samples)
    if not count_verification_samples(table):
        return previous.tiling
    training, _ = split_by_shape(table, fall_back_to_sizes=True)
    return find_best_tiling(
        _build_prior(previous, training),
        training,
        get_peak_rates(previous.gpu, table.dtype),
        previous.tiling,
    )


def _fit_table(previous: KernelTimer, table: SampleTable) -> Fit:
    """Fit three quarters of the shapes to measure the held-out error, then refit on all of them."""
    rates = get_peak_rates(previous.gpu, table.dtype)
    training, held_out = split_by_shape(table, fall_back_to_sizes=True)
    prior, frozen = _build_prior(previous, training), _find_unidentifiable_coefficients(table)
    fit = refine_fit(prior, training, rates, frozen, prior)
    if "compute_efficiency" in frozen:
        fit = _preserve_ridge_point(prior, fit)
    errors = compute_held_out_errors(held_out, held_out.predict_s(fit, rates))
    return refine_fit(fit, table, rates, frozen, prior, LOSSES[-1:]).model_copy(
        update={"errors": errors}
    )


def _build_prior(previous: KernelTimer, table: SampleTable) -> Fit:
    """Return the active fit, scaled by the median ratio of measured to predicted latency.

    Unmeasured sizes then scale with the measured ones.
    """
    return scale_latency(
        get_active_fit(previous, table),
        float(np.median(table.latency_s / predict_latency_s(previous, table))),
    )


def _find_unidentifiable_coefficients(table: SampleTable) -> frozenset[str]:
    """Return the attention coefficients that `table` cannot determine.

    These are `tile_reread_share` if no sample exceeds one tile, and `compute_efficiency` if all
    have one query token.
    """
    if table.kernel not in TILED_KINDS or table.tiling is None:
        return frozenset()
    one_tile = (
        {"tile_reread_share"}
        if compute_query_rows(table).max() <= table.tiling.saturation_rows
        else set()
    )
    one_token = (
        {"compute_efficiency"}
        if table.kernel == "attention" and not count_verification_samples(table)
        else set()
    )
    return frozenset(one_tile | one_token)


def _preserve_ridge_point(prior: Fit, fit: Fit) -> Fit:
    """Scale `compute_efficiency` with the fitted bandwidth, to keep the ridge point of `prior`."""
    if not isinstance(prior, AttentionFit) or not isinstance(fit, AttentionFit):
        return fit
    reference_index = HEAD_DIM_KNOTS.index(REFERENCE_HEAD_DIM)
    return scale_coefficients(
        fit,
        {
            "compute_efficiency": fit.memory_efficiency[reference_index]
            / prior.memory_efficiency[reference_index]
        },
    )
