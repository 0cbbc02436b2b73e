"""Builds the plan: the list of kernel shapes to time."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from draftwise.collect.layer_shapes import HeadLayout, LayerShapes
from draftwise.collect.shapes import (
    AllReduceShape,
    AttentionShape,
    GemmShape,
    Kernel,
    MoeShape,
    PrefillAttentionShape,
)

GEMM_ROWS = (
    1,
    2,
    4,
    8,
    16,
    17,
    32,
    33,
    48,
    64,
    65,
    96,
    128,
    129,
    192,
    256,
    257,
    384,
    512,
    1024,
    2048,
    4096,
)
MOE_TOKENS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096)
PREFILL_SHAPES = ((1, 128), (1, 512), (8, 1024), (1, 2048), (1, 8192))  # (batch, tokens)
MESSAGE_BYTES = tuple(2**power for power in range(11, 28))
GPU_COUNTS = (2, 4, 8)

TILE_EDGE_ROWS = (16, 32, *range(64, 513, 64))
SWEEP_CONTEXT_TOKENS = 4096
BLOCKS_PER_MULTIPROCESSOR = 2  # FlashAttention stops splitting the context at four fifths of this.
# (batch, context_tokens). The small batches run the split-KV kernel.
BATCH_CONTEXT_PAIRS = (
    (1, 512),
    (1, 4096),
    (1, 32768),
    (8, 2048),
    (8, 16384),
    (32, 512),
    (32, 8192),
    (128, 128),
    (256, 1024),
)
BATCH_QUERY_TOKENS = (1, 4)


def build_plan(
    layers: LayerShapes, gemm_dtypes: Sequence[str], sm_count: int, gpu_count: int
) -> list[Kernel]:
    """List the kernels to time for `layers`, shuffled with a fixed seed.

    Shuffling gives an interrupted run samples of every kind, and keeps thermal throttling from
    biasing any shape.
    """
    kernels: list[Kernel] = [
        *(
            GemmShape(m, *weight, dtype)
            for dtype in gemm_dtypes
            for weight in layers.weights
            for m in GEMM_ROWS
        ),
        *(
            kernel
            for heads in layers.heads
            for kernel in _generate_attention_shapes(heads, sm_count)
        ),
        *(
            PrefillAttentionShape(*prompt, *heads)
            for heads in layers.heads
            for prompt in PREFILL_SHAPES
        ),
        *(MoeShape(tokens, *experts) for experts in layers.experts for tokens in MOE_TOKENS),
        *(
            AllReduceShape(count, size)
            for count in GPU_COUNTS
            if count <= gpu_count
            for size in MESSAGE_BYTES
        ),
    ]
    unique_kernels = list(dict.fromkeys(kernels))
    random.Random(0).shuffle(unique_kernels)
    return unique_kernels


def _generate_attention_shapes(heads: HeadLayout, multiprocessors: int) -> Iterator[AttentionShape]:
    """Yield a query-token sweep at a batch that fills the GPU, then the batch and context grid."""
    full_batch = max(BLOCKS_PER_MULTIPROCESSOR * multiprocessors // heads.kv_heads, 1)
    for query_tokens in _list_edge_query_tokens(heads.query_heads // heads.kv_heads):
        yield AttentionShape(full_batch, SWEEP_CONTEXT_TOKENS, query_tokens, *heads)
    for batch_and_context in BATCH_CONTEXT_PAIRS:
        yield from (
            AttentionShape(*batch_and_context, query_tokens, *heads)
            for query_tokens in BATCH_QUERY_TOKENS
        )


def _list_edge_query_tokens(group_size: int) -> list[int]:
    """List the query token counts whose rows lie on either side of each tile edge."""
    return sorted(
        {1, 2, 4, *(edge // group_size + offset for edge in TILE_EDGE_ROWS for offset in (0, 1))}
        - {0}
    )


def shrink_plan(plan: Sequence[Kernel]) -> list[Kernel]:
    """Reduce `plan` to sizes that a CPU runs in seconds, keeping attention's query rows."""
    return list(dict.fromkeys(map(_shrink_kernel, plan)))


def _shrink_kernel(kernel: Kernel) -> Kernel:
    if isinstance(kernel, GemmShape):
        return replace(
            kernel,
            m=min(kernel.m, 33),
            n=_shrink_dimension(kernel.n),
            k=_shrink_dimension(kernel.k),
        )
    if isinstance(kernel, MoeShape):
        experts = min(kernel.experts, 2 * kernel.experts_per_token)
        widths = _shrink_dimension(kernel.hidden_size), _shrink_dimension(kernel.intermediate_size)
        return MoeShape(min(kernel.tokens, 16), *widths, experts, kernel.experts_per_token)
    if isinstance(kernel, AllReduceShape):
        return replace(kernel, bytes=min(kernel.bytes, 2**13))
    if isinstance(kernel, PrefillAttentionShape):
        return replace(kernel, batch=1, query_tokens=kernel.query_tokens // 128, head_dim=16)
    return replace(kernel, batch=min(kernel.batch, 2), context_tokens=16, head_dim=16)


def _shrink_dimension(size: int) -> int:
    return 16 * max(size.bit_length() - 10, 1)
