"""Verification and prefill attention through PyTorch's SDPA, on a contiguous KV cache."""

from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

from draftwise.collect.device import Call, Device
from draftwise.collect.shapes import AttentionShape, PrefillAttentionShape


def build_verification_calls(kernel: AttentionShape, device: Device) -> list[Call]:
    """Build SDPA calls that pack G query heads × (1 + D) tokens into the rows of one KV head.

    The rows then share one read of the KV cache; as separate heads, each would read it again. There
    is no causal mask: it would disable the fast kernels only to hide the last D keys.
    """
    row_count = kernel.query_heads // kernel.kv_heads * kernel.query_tokens
    queries = device.allocate_random(
        kernel.batch, row_count, kernel.kv_heads, kernel.head_dim
    ).transpose(1, 2)
    caches = _allocate_kv_caches(kernel, kernel.context_tokens, device)
    return [partial(scaled_dot_product_attention, queries, keys, values) for keys, values in caches]


def build_prefill_calls(kernel: PrefillAttentionShape, device: Device) -> list[Call]:
    """Build one causal SDPA call for each copy of the keys and values."""
    queries = device.allocate_random(
        kernel.batch, kernel.query_tokens, kernel.query_heads, kernel.head_dim
    ).transpose(1, 2)
    causal_attention = partial(scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    return [
        partial(causal_attention, queries, keys, values)
        for keys, values in _allocate_kv_caches(kernel, kernel.query_tokens, device)
    ]


def _allocate_kv_caches(
    kernel: AttentionShape | PrefillAttentionShape, tokens: int, device: Device
) -> torch.Tensor:
    """Allocate copies of the keys and values, token-major in memory as in an engine's cache."""
    shape = torch.Size((2, kernel.batch, tokens, kernel.kv_heads, kernel.head_dim))
    return device.allocate_random(
        device.count_input_copies(shape.numel() * torch.bfloat16.itemsize), *shape
    ).transpose(-3, -2)
