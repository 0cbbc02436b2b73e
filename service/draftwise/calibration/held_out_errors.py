"""Splitting samples into training and held-out sets, and computing held-out errors."""

import numpy as np

from draftwise.calibration.sample_table import KERNEL_TRAITS, SampleTable
from draftwise.core.kernels.base import HeldOutErrors
from draftwise.core.values import Array

FOLD_COUNT = 4


def split_by_shape(
    samples: SampleTable, *, fall_back_to_sizes: bool = False
) -> tuple[SampleTable, SampleTable]:
    """Split `samples` into a training set and a held-out quarter of the shapes, with a fixed seed.

    With under four shapes, `fall_back_to_sizes` holds out a quarter of the distinct kernels
    instead.
    """
    shapes = samples.compute_group_ids(KERNEL_TRAITS[samples.kernel].shape_columns)
    if shapes.max() + 1 < FOLD_COUNT and fall_back_to_sizes:
        shapes = samples.compute_group_ids(tuple(samples.columns))
    order = np.random.default_rng(0).permutation(shapes.max() + 1)
    held_out = order[shapes] % FOLD_COUNT == FOLD_COUNT - 1
    return samples.select(~held_out), samples.select(held_out)


def compute_held_out_errors(samples: SampleTable, predicted_s: Array) -> HeldOutErrors | None:
    """Summarize the relative errors of `predicted_s`. Return None if there are no samples."""
    if not len(samples):
        return None
    ratios = predicted_s / samples.latency_s
    errors = np.abs(ratios - 1)
    serving = KERNEL_TRAITS[samples.kernel].select_serving_sizes(samples)
    return HeldOutErrors(
        samples=len(samples),
        median=round(float(np.median(errors)), 4),
        p90=round(float(np.quantile(errors, 0.9)), 4),
        serving_median=_round_median(errors[serving]),
        ratio_median=_round_median(_compute_ratio_errors(samples.select(serving), ratios[serving])),
    )


def _compute_ratio_errors(samples: SampleTable, ratios: Array) -> Array:
    """Compute the error of `time(M(1 + D)) / time(M)` for sample pairs of one layer.

    The samples of a pair are 2 to 8 times apart in M.
    """
    name = KERNEL_TRAITS[samples.kernel].token_column
    if name is None:
        return np.empty(0)
    layers = samples.compute_group_ids(tuple(set(samples.columns) - {name, "active_experts"}))
    errors = [np.empty(0)]
    for layer in np.flatnonzero(np.bincount(layers) > 1):
        tokens, ratio = samples[name][layers == layer][:256], ratios[layers == layer][:256]
        token_ratio = tokens[:, None] / tokens
        errors.append(np.abs(ratio[:, None] / ratio - 1)[(token_ratio >= 2) & (token_ratio <= 8)])
    return np.concatenate(errors)


def _round_median(errors: Array) -> float | None:
    return round(float(np.median(errors)), 4) if len(errors) else None
