"""A loaded model's per-GPU memory beyond its layers' weight matrices."""

from draftwise.core.dtypes import ACTIVATION_BYTES, BYTES_PER_VALUE
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import (
    AnyLayer,
    Attention,
    CompressedAttention,
    LatentAttention,
    Moe,
)
from draftwise.core.model.parallelism import Parallelism

_INT4_SCALE_BYTES = 2
# Two tables, for the window and the history, of 64 values in fp32.
_COMPRESSED_ROTARY_WIDTH = 2 * 64 * 2


def compute_extra_weight_bytes(model: Architecture, parallelism: Parallelism) -> float:
    """Return the bytes of the vision tower, rotary table, absorbed MLA weights and int4 scales."""
    tower_bytes = model.tower_parameters / parallelism.attention_tp_size * BYTES_PER_VALUE["bf16"]
    return (
        tower_bytes
        + _compute_rotary_table_bytes(model)
        + sum(layer.count * _compute_absorbed_bytes(layer, parallelism) for layer in model.layers)
        + sum(
            layer.count * _compute_extra_scale_bytes(layer, model, parallelism)
            for layer in model.layers
        )
    )


def _compute_rotary_table_bytes(model: Architecture) -> float:
    """Return the rotary table's size, at one row per position in the model's config."""
    widths = [layer.head_dim for layer in model.layers if isinstance(layer, Attention)]
    widths += [layer.rope_head_dim for layer in model.layers if isinstance(layer, LatentAttention)]
    if any(isinstance(layer, CompressedAttention) for layer in model.layers):
        widths.append(_COMPRESSED_ROTARY_WIDTH)
    return (model.max_context_tokens or 0) * max(widths, default=0) * ACTIVATION_BYTES


def _compute_absorbed_bytes(layer: AnyLayer, parallelism: Parallelism) -> float:
    """Return the size of MLA's second copy of its up-projection, which is laid out for decode."""
    if not isinstance(layer, LatentAttention):
        return 0.0
    outputs = (
        layer.query_heads
        / parallelism.attention_tp_size
        * (layer.nope_head_dim + layer.value_head_dim)
    )
    return outputs * layer.kv_rank * BYTES_PER_VALUE["bf16"]


def _compute_extra_scale_bytes(
    layer: AnyLayer, model: Architecture, parallelism: Parallelism
) -> float:
    """Return the size of int4 scales beyond that at the default group size of 128."""
    if not model.int4_group_size:
        return 0.0
    matrices = layer.list_matrices(model.hidden_size, parallelism.attention_tp_size)
    weights = sum(matrix.outputs * matrix.inputs for matrix in matrices if matrix.dtype == "int4")
    if isinstance(layer, Moe) and layer.dtype == "int4":
        weights += (
            layer.experts * layer.count_expert_parameters(model.hidden_size) / parallelism.gpus
        )
    return weights * (0.5 + _INT4_SCALE_BYTES / model.int4_group_size - BYTES_PER_VALUE["int4"])
