"""The guidelines' formulas, and the properties of a deployment that they take."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from draftwise.core.model.layers import Moe
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import Array, Numbers


def compute_bound_length(compute_bound_rows: float, rows: float) -> int:
    """Return the first D at which a GEMM with M = `rows` is compute-bound (guideline 1)."""
    return max(0, ceil(compute_bound_rows / rows) - 1)


def compute_saturation_length(group_size: int, saturation_rows: int = 128) -> int:
    """Return the last D whose G(1 + D) rows share one read of the KV cache (guideline 2)."""
    return max(0, saturation_rows // group_size - 1)


def is_tile_full(draft_length: int, group_size: int, tile_rows: int = 128) -> bool:
    """Return whether one more drafted token would start another attention tile (guideline 3)."""
    rows = group_size * DraftShape.count_verified_tokens(draft_length)
    return ceil((rows + group_size) / tile_rows) > ceil(rows / tile_rows)


def compute_launch_bound_speedup(
    acceptance_length: Array, layer_ratio: float, passes: Numbers
) -> Array:
    """Return the speedup where a pass costs in proportion to its layers (guideline 4)."""
    return acceptance_length / (1 + layer_ratio * passes)


@dataclass(frozen=True)
class Regime:
    """The baseline step's position relative to the GEMM and attention saturation points."""

    rows: float
    """The GEMM M of the largest layer: the batch size, or an expert's share of it."""
    routed: bool
    compute_bound_rows: float
    group_size: int | None
    saturation_rows: int
    tile_rows: int
    linear_share: float
    attention_share: float

    @property
    def attention_dominates(self) -> bool:
        return self.attention_share > self.linear_share

    def is_past_saturation(self, draft_length: int) -> bool:
        if self.group_size is None:
            return False
        return draft_length > compute_saturation_length(self.group_size, self.saturation_rows)

    def is_tile_full(self, draft_length: int) -> bool:
        return self.group_size is not None and is_tile_full(
            draft_length, self.group_size, self.tile_rows
        )


def list_regimes(replica: Replica, baselines: Prediction) -> list[Regime]:
    """Return the regime at every load of `baselines`."""
    timer, largest_layer = replica.timer, replica.target.largest_layer
    if isinstance(largest_layer, Moe):
        rows = baselines.requests * largest_layer.experts_per_token / largest_layer.experts
    else:
        rows = np.ceil(baselines.requests / replica.parallelism.attention_data_parallel)
    compute_bound_rows = timer.compute_ridge_rows(largest_layer.dtype)
    group_size = replica.target.get_group_size(replica.workload.context_tokens)
    saturation_rows, tile_rows = timer.attention_saturation_rows, timer.attention_tile_rows
    gpu, step_s = baselines.step.gpu, baselines.step.decode_s
    columns = (rows, (gpu.linear_s + gpu.experts_s) / step_s, gpu.attention_s / step_s)
    return [
        Regime(
            rows=load_rows,
            routed=isinstance(largest_layer, Moe),
            compute_bound_rows=compute_bound_rows,
            group_size=group_size,
            saturation_rows=saturation_rows,
            tile_rows=tile_rows,
            linear_share=linear_share,
            attention_share=attention_share,
        )
        for load_rows, linear_share, attention_share in np.hstack(columns).tolist()
    ]
