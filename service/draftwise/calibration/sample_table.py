"""Measured timings as columns, and the fitting metadata of each kernel kind."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.all_reduce import AllReduceFit
from draftwise.core.kernels.attention import Tiling
from draftwise.core.kernels.base import Fit, KernelKind
from draftwise.core.kernels.calibration import ExcludedSamples
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.latent_attention import LatentAttentionFit
from draftwise.core.kernels.moe import MoeFit
from draftwise.core.kernels.prefill_attention import PrefillAttentionFit
from draftwise.core.kernels.recurrent import RecurrentFit, RecurrentPrefillFit
from draftwise.core.kernels.routing import estimate_active_experts
from draftwise.core.values import Array, Indices
from draftwise.schema.samples import Sample

RowMask = NDArray[np.bool_]

TILED_KINDS = ("attention", "latent_attention")
_NON_SHAPE_FIELDS = ("kernel", "dtype", "latency_us")


@dataclass(frozen=True)
class SampleTable:
    """Timings of one kernel kind in one number format.

    Column names are the parameter names of the kernel's latency model.
    """

    kernel: KernelKind
    dtype: KernelDtype
    columns: Mapping[str, Array]
    latency_s: Array
    tiling: Tiling | None = None
    """The tiling for decode attention, if not the default."""
    request_indices: Indices | None = None
    """The index of each sample in the request."""

    def __len__(self) -> int:
        return len(self.latency_s)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def variant(self) -> str:
        """The number format, the GPU count for all-reduce, or empty for recurrent kernels."""
        if self.kernel == "all_reduce":
            return str(int(self["gpus"][0]))
        return "" if self.kernel.startswith("recurrent") else self.dtype

    def select(self, rows: RowMask | Indices) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        indices = None if self.request_indices is None else self.request_indices[rows]
        return replace(
            self, columns=columns, latency_s=self.latency_s[rows], request_indices=indices
        )

    def build_exclusion(self, reason: str) -> ExcludedSamples:
        """Build the record that these samples were excluded for `reason`."""
        return ExcludedSamples(
            kernel=self.kernel, variant=self.variant, samples=len(self), reason=reason
        )

    def compute_group_ids(self, names: tuple[str, ...]) -> Indices:
        """Return a group id for each sample.

        Samples with equal values in the columns `names` share one.
        """
        groups = np.zeros(len(self), dtype=np.intp)
        for name in names:
            values, ranks = np.unique(self[name], return_inverse=True)
            groups = np.unique(groups * len(values) + ranks, return_inverse=True)[1]
        return groups

    def predict_s(self, fit: Any, rates: PeakRates) -> Array:
        tiled = {"tiling": self.tiling} if self.tiling and self.kernel in TILED_KINDS else {}
        return np.asarray(fit.estimate_time_s(rates, **self.columns, **tiled))


class KernelTraits(NamedTuple):
    model: type[Fit]
    shape_columns: tuple[str, ...]
    """Samples with equal values in these columns are held out together."""
    select_serving_sizes: Callable[[SampleTable], RowMask]
    """Selects the sizes that occur in serving."""
    token_column: str | None = None
    """The column that verification multiplies by 1 + D."""


def _select_serving_attention(samples: SampleTable) -> RowMask:
    return (samples["context_tokens"] >= 512) & (samples["batch"] <= 512)


def _select_serving_gemms(samples: SampleTable) -> RowMask:
    return (samples["m"] <= 4096) & (np.minimum(samples["n"], samples["k"]) >= 1024)


def _select_serving_moe(samples: SampleTable) -> RowMask:
    return (
        (samples["tokens"] <= 4096)
        & (samples["expert_parallel"] <= 8)
        & (samples["intermediate_size"] >= 128)
    )


_HEAD_COLUMNS = ("query_heads", "kv_heads", "head_dim")
_EXPERT_COLUMNS = ("hidden_size", "intermediate_size", "experts", "experts_per_token")

KERNEL_TRAITS: dict[KernelKind, KernelTraits] = {
    "gemm": KernelTraits(GemmFit, ("n", "k"), _select_serving_gemms, "m"),
    "attention": KernelTraits(AttentionFit, _HEAD_COLUMNS, _select_serving_attention),
    "latent_attention": KernelTraits(
        LatentAttentionFit, ("batch", "query_heads"), _select_serving_attention
    ),
    "prefill_attention": KernelTraits(
        PrefillAttentionFit,
        _HEAD_COLUMNS,
        lambda samples: (samples["query_tokens"] >= 512) & (samples["batch"] <= 8),
    ),
    "moe": KernelTraits(MoeFit, _EXPERT_COLUMNS, _select_serving_moe, "tokens"),
    "recurrent_state": KernelTraits(
        RecurrentFit, ("batch", "heads"), lambda samples: samples["batch"] <= 512
    ),
    "recurrent_prefill": KernelTraits(
        RecurrentPrefillFit, ("tokens", "heads"), lambda samples: samples["tokens"] <= 16384
    ),
    "all_reduce": KernelTraits(
        AllReduceFit, ("message_bytes",), lambda samples: samples["message_bytes"] <= 2**26
    ),
}


def build_sample_tables(samples: Sequence[Sample]) -> list[SampleTable]:
    """Group `samples` into tables, independent of their order. fp16 shares the bf16 table."""
    indices: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        dtype = vars(sample).get("dtype", "bf16")
        indices[
            sample.kernel, "bf16" if dtype == "fp16" else dtype, vars(sample).get("gpus")
        ].append(index)
    return [_build_table(key[1], samples, indices[key]) for key in sorted(indices)]


def _build_table(dtype: Any, samples: Sequence[Sample], indices: list[int]) -> SampleTable:
    rows = [vars(samples[index]) for index in indices]
    columns = {
        "message_bytes" if name == "bytes" else name: np.array(
            [row[name] for row in rows], dtype=float
        )
        for name in rows[0]
        if name not in _NON_SHAPE_FIELDS
    }
    if (explicit := columns.get("active_experts")) is not None:
        expected = estimate_active_experts(
            columns["tokens"], columns["experts"], columns["experts_per_token"]
        )
        columns["active_experts"] = np.where(np.isnan(explicit), expected, explicit)
    latency_s = np.array([row["latency_us"] for row in rows]) * 1e-6
    table = SampleTable(
        rows[0]["kernel"], dtype, columns, latency_s, request_indices=np.array(indices)
    )
    return table.select(np.lexsort([latency_s, *columns.values()]))
