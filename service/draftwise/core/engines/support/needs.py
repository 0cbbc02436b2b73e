"""A model's requirements on the GPU and the parallelism, in any engine."""

from collections.abc import Iterator

from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import (
    Attention,
    CompressedAttention,
    LatentAttention,
    Mlp,
    Moe,
    Recurrent,
)
from draftwise.core.model.parallelism import Parallelism

AMPERE, ADA, HOPPER, BLACKWELL, WORKSTATION_BLACKWELL = 80, 89, 90, 100, 120
FP8_BLOCK = 128
# The head sizes that FlashInfer and AITER take in every supported release.
COMMON_HEAD_DIMS = (64, 128, 256)
# vLLM's `is_mm_prefix_lm`: image tokens attend to each other in both directions.
_PREFIX_LM_TYPES = ("bagel", "gemma3", "molmo2", "moondream3", "paligemma", "shieldgemma2")


def get_capability(gpu: Gpu) -> int | None:
    """Return the compute capability family of `gpu`. Ada is separate from Ampere, as it has fp8."""
    return ADA if gpu.generation == "ada" else gpu.capability_family


def get_class_name(model: Architecture) -> str:
    """Return the Hugging Face class of `model`, or an empty string if it is unknown."""
    return (model.packaging and model.packaging.class_name) or ""


def has_latent_attention(model: Architecture) -> bool:
    return any(isinstance(layer, LatentAttention | CompressedAttention) for layer in model.layers)


def has_dense_latent_attention(model: Architecture) -> bool:
    return has_latent_attention(model) and not has_sparse_latent_attention(model)


def has_deepseek_latent_heads(model: Architecture) -> bool:
    """Return whether `model` has dense MLA with DeepSeek-R1's head sizes."""
    sizes = {
        (layer.kv_rank, layer.nope_head_dim, layer.rope_head_dim, layer.value_head_dim)
        for layer in model.layers
        if isinstance(layer, LatentAttention)
    }
    return sizes == {(512, 128, 64, 128)} and has_dense_latent_attention(model)


def has_plain_attention(model: Architecture) -> bool:
    """Return whether all attention is dense, causal and grouped-query, with common head sizes.

    A window disqualifies a model, since a shape does not show the sinks that often come with one.
    """
    layers = [layer for layer in model.layers if isinstance(layer, Attention)]
    is_prefix_lm = model.packaging and model.packaging.model_type in _PREFIX_LM_TYPES
    return (
        bool(layers)
        and not (is_prefix_lm or has_latent_attention(model))
        and all(
            layer.head_dim in COMMON_HEAD_DIMS
            and layer.value_head_dim in (None, layer.head_dim)
            and not (layer.window_tokens or layer.sparse)
            for layer in layers
        )
    )


def has_attention_sinks(model: Architecture) -> bool:
    """Return whether the class of `model` is known to have attention sinks."""
    return get_class_name(model).startswith(("GptOss", "MiMoV2"))


def list_head_dims(model: Architecture) -> list[int]:
    """Return the distinct head sizes of the grouped-query layers, in ascending order."""
    return sorted({layer.head_dim for layer in model.layers if isinstance(layer, Attention)})


def has_recurrent_layers(model: Architecture) -> bool:
    return any(isinstance(layer, Recurrent) for layer in model.layers)


def has_mixed_windows(model: Architecture) -> bool:
    """Return whether `model` has both sliding-window and full attention layers."""
    layers = (layer for layer in model.layers if isinstance(layer, Attention))
    return len({layer.window_tokens is None for layer in layers}) > 1


def has_sparse_latent_attention(model: Architecture) -> bool:
    return any(
        isinstance(layer, CompressedAttention)
        or (isinstance(layer, LatentAttention) and layer.sparse)
        for layer in model.layers
    )


def find_unaligned_expert_widths(model: Architecture, parallelism: Parallelism) -> Iterator[int]:
    """Yield the widths of block-fp8 routed experts whose shard is not whole blocks."""
    for layer in model.layers:
        if isinstance(layer, Moe) and layer.dtype == "fp8_block":
            yield from _list_if_unaligned(layer.intermediate_size, parallelism.moe_tp_size)


def find_unaligned_dense_widths(model: Architecture, tp_size: int) -> Iterator[int]:
    """Yield the widths of block-fp8 dense MLPs whose shard at `tp_size` is not whole blocks."""
    for layer in model.layers:
        if isinstance(layer, Mlp) and layer.dtype == "fp8_block":
            yield from _list_if_unaligned(layer.intermediate_size, tp_size)


def find_unaligned_shared_widths(model: Architecture, tp_size: int) -> Iterator[int]:
    """Yield the widths of block-fp8 shared experts whose shard at `tp_size` is not whole blocks."""
    for layer in model.layers:
        if isinstance(layer, Moe) and (layer.shared_dtype or layer.dtype) == "fp8_block":
            yield from _list_if_unaligned(layer.shared_intermediate_size, tp_size)


def _list_if_unaligned(width: int, tp_size: int) -> list[int]:
    return [width] if tp_size > 1 and width % (tp_size * FP8_BLOCK) else []
