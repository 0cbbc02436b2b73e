"""Validation of user samples before a fit. Every error and warning names the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from draftwise.calibration.sample_table import KERNEL_TRAITS, RowMask, SampleTable
from draftwise.calibration.timing_filters import (
    GROUP_SIZE_FILTER,
    ROOFLINE_FILTER,
    TABLE_FILTERS,
    compute_min_bytes_and_flops,
    compute_roofline_s,
)
from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.hardware.rates import PeakRates, get_peak_rates
from draftwise.core.kernels.calibration import ExcludedSamples
from draftwise.core.message_templates import (
    Phrase,
    build_field_part,
    build_phrase,
    join_phrases,
    to_phrase,
)
from draftwise.core.values import Array, ResponseWarning, build_warning

MAX_TABLES = 48
MIN_SAMPLES = 8
MIN_FLOPS_RATIO = 8
MIN_TOKEN_RATIO = 4
MAX_LISTED_ROWS = 10

# Valid measurements can beat the roofline: boost clocks exceed the datasheet, an operand in the L2
# cache is read at several times the memory bandwidth, and routing can leave more experts idle than
# a sample states.
BOOST_CLOCK_RATIO = 1.25
MAX_L2_BYTES = 128 * 2**20
L2_SPEEDUP = 6
IDLE_EXPERT_SPEEDUP = 2
MIN_KERNEL_S = 0.3e-6

# A few samples slightly past those limits are outliers. Many, or one far past, indicate a wrong
# unit or datasheet.
MAX_OUTLIER_FRACTION = 0.05
MAX_OUTLIER_SPEEDUP = 5
MIN_ROOFLINE_FRACTION = 0.02
MAX_LAUNCH_S = 20e-6


@dataclass
class CheckedSamples:
    tables: list[SampleTable] = field(default_factory=list)
    excluded: list[ExcludedSamples] = field(default_factory=list)
    warnings: list[ResponseWarning] = field(default_factory=list)

    def exclude(self, samples: SampleTable, code: str, reason: str) -> None:
        """Record `samples` as excluded, with a warning."""
        self.excluded.append(samples.build_exclusion(reason))
        warning = build_warning(
            code,
            "{title}, not fitted ({rows}): {reason}.",
            title=format_table_label(samples),
            rows=_format_row_paths(samples),
            reason=reason,
        )
        self.warnings.append(warning)


def check_samples(
    tables: Sequence[SampleTable], gpu: Gpu, warnings: Sequence[ResponseWarning] = ()
) -> CheckedSamples:
    """Return the tables that can be fitted, with warnings about the others.

    Raise `InvalidInputError` if samples are physically impossible, or none can be fitted.
    """
    if len(tables) > MAX_TABLES:
        raise InvalidInputError(
            f"The samples have {len(tables)} combinations of kernel, format and GPU count. "
            f"Send at most {MAX_TABLES} at once.",
            "samples",
        )
    _reject_impossible_samples(tables, gpu)
    checked = CheckedSamples(warnings=list(warnings))
    for table in tables:
        _check_table(table, gpu, checked)
    if not checked.tables:
        reasons = join_phrases(
            " ",
            (
                warning.parts or to_phrase(warning.message)
                for warning in checked.warnings[:MAX_LISTED_ROWS]
            ),
        )
        raise InvalidInputError(
            build_phrase("Nothing can be fitted. {why}", why=reasons), "samples"
        )
    return checked


def format_table_label(samples: SampleTable) -> str:
    """Format the kernel and variant, such as `gemm bf16`."""
    suffix = " GPUs" if samples.kernel == "all_reduce" else ""
    return f"{samples.kernel} {samples.variant}{suffix}".strip()


def _format_row_paths(*tables: SampleTable) -> Phrase:
    indices = sorted(
        int(index)
        for table in tables
        if table.request_indices is not None
        for index in table.request_indices
    )
    more = f" and {len(indices) - MAX_LISTED_ROWS:,} more" if len(indices) > MAX_LISTED_ROWS else ""
    rows = (
        build_field_part(f"samples.{index}", f"samples.{index}")
        for index in indices[:MAX_LISTED_ROWS]
    )
    return join_phrases(", ", rows) + to_phrase(more)


def _compute_min_latency_s(samples: SampleTable, rates: PeakRates) -> Array:
    """Compute a lower bound on latency that allows for boost clocks, L2 hits and idle experts."""
    moved_bytes, flops = compute_min_bytes_and_flops(samples, rates.value_bytes)
    if samples.kernel == "all_reduce":
        busy_s = moved_bytes / rates.link_bytes_per_s
    else:
        from_memory = np.maximum(moved_bytes - MAX_L2_BYTES, moved_bytes / L2_SPEEDUP)
        busy_s = np.maximum(from_memory / rates.memory_bytes_per_s, flops / rates.flops_per_s)
    return np.maximum(
        busy_s / BOOST_CLOCK_RATIO / (IDLE_EXPERT_SPEEDUP if samples.kernel == "moe" else 1),
        MIN_KERNEL_S,
    )


def _find_impossible_rows(samples: SampleTable, rates: PeakRates) -> RowMask:
    """Flag samples below the lower bound, unless they are a few mild outliers."""
    speedups = _compute_min_latency_s(samples, rates) / np.maximum(samples.latency_s, 1e-15)
    are_outliers = (
        np.mean(speedups > 1) <= MAX_OUTLIER_FRACTION and speedups.max() <= MAX_OUTLIER_SPEEDUP
    )
    return (speedups > 1) & (not are_outliers)


def _reject_impossible_samples(tables: Sequence[SampleTable], gpu: Gpu) -> None:
    too_fast = [
        table.select(_find_impossible_rows(table, get_peak_rates(gpu, table.dtype)))
        for table in tables
    ]
    if first := next(filter(len, too_fast), None):
        raise InvalidInputError(
            build_phrase(
                "Faster than the datasheet of {name} allows: {rows}. {example}",
                name=gpu.name,
                rows=_format_row_paths(*too_fast),
                example=_describe_first_sample(first, gpu),
            ),
            "samples",
            remedy="The unit is most likely wrong: latency_us is in microseconds. Check too that"
            " shapes are one GPU's share, and the GPU's figures.",
        )
    for table in tables:
        expected_s = compute_roofline_s(table, get_peak_rates(gpu, table.dtype)) + MAX_LAUNCH_S
        if np.median(expected_s / np.maximum(table.latency_s, 1e-15)) < MIN_ROOFLINE_FRACTION:
            raise InvalidInputError(
                build_phrase(
                    "Over {times:.0f} times slower than {name} should be: {rows}. {example}",
                    times=1 / MIN_ROOFLINE_FRACTION,
                    name=gpu.name,
                    rows=_format_row_paths(table),
                    example=_describe_first_sample(table, gpu),
                ),
                "samples",
                remedy="The unit is most likely wrong: latency_us is one call in microseconds.",
            )


def _describe_first_sample(samples: SampleTable, gpu: Gpu) -> Phrase:
    sample = samples.select(
        np.array([0 if samples.request_indices is None else samples.request_indices.argmin()])
    )
    floor_s = max(compute_roofline_s(sample, get_peak_rates(gpu, sample.dtype))[0], MIN_KERNEL_S)
    return _format_row_paths(sample) + to_phrase(
        f" ({format_table_label(sample)}) took {sample.latency_s[0] * 1e6:.4g} µs,"
        f" where the least possible is {floor_s * 1e6:.4g} µs."
    )


def _check_table(table: SampleTable, gpu: Gpu, checked: CheckedSamples) -> None:
    """Add the usable samples of `table` to `checked`, and record the rest as excluded."""
    rates = get_peak_rates(gpu, table.dtype)
    if table.kernel == "all_reduce" and not 2 <= table["gpus"][0] <= gpu.gpus_per_node:
        reason = f"all-reduce is fitted inside one node, on 2 to {gpu.gpus_per_node} GPUs"
        return checked.exclude(table, "samples_set_aside", reason)
    for reason, rule in (ROOFLINE_FILTER | GROUP_SIZE_FILTER).items():
        flagged = rule(table, np.maximum(compute_roofline_s(table, rates), MIN_KERNEL_S))
        if flagged.any():
            checked.exclude(table.select(flagged), "samples_set_aside", reason)
            table = table.select(~flagged)
    if not len(table):
        return None
    if len(table) < MIN_SAMPLES:
        reason = f"too few, at {len(table)}; send at least {MIN_SAMPLES} of different sizes"
        return checked.exclude(table, "too_few_samples", reason)
    if narrow_reason := _describe_narrow_range(table, rates):
        return checked.exclude(table, "narrow_samples", narrow_reason)
    # These filters exclude a public table. A user's kernels may really be that slow, so they only
    # warn.
    for reason, rule in TABLE_FILTERS.items():
        if rule(table, compute_roofline_s(table, rates)).any():
            message = (
                f"{format_table_label(table)} was fitted, but check how it was timed: {reason}."
            )
            checked.warnings.append(ResponseWarning(code="suspect_timings", message=message))
    return checked.tables.append(table)


def _describe_narrow_range(table: SampleTable, rates: PeakRates) -> str | None:
    """Return why the sizes in `table` vary too little to fit, or None."""
    _, flops = compute_min_bytes_and_flops(table, rates.value_bytes)
    tokens = KERNEL_TRAITS[table.kernel].token_column
    distinct = table.compute_group_ids(tuple(table.columns)).max() + 1
    if tokens and table[tokens].max() < MIN_TOKEN_RATIO * table[tokens].min():
        reason = (
            f"{tokens} only runs from {table[tokens].min():.0f} to {table[tokens].max():.0f}; vary"
            " it from 1 to 512"
        )
    elif flops.max() < MIN_FLOPS_RATIO * flops.min():
        reason = (
            f"the largest kernel does under {MIN_FLOPS_RATIO} times the work of the smallest; add"
            " other sizes"
        )
    elif distinct < MIN_SAMPLES:
        reason = f"only {distinct} different sizes; send at least {MIN_SAMPLES}"
    else:
        return None
    return f"too narrow a range, since {reason}"
