"""Verification attention as an engine calls it: causal, grouped-query, on a paged KV cache."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch

from draftwise.collect.device import Call, Device, PagedKernel
from draftwise.collect.errors import get_first_line
from draftwise.collect.shapes import AttentionShape

HOPPER_MAJOR = 9
FLASH_ATTENTION_2_MAJORS = (8, 12)
# The engines' default page sizes. PyTorch's FlashAttention 2 accepts only multiples of 256.
PAGE_TOKENS = {"vllm": 16, "sglang": 1}
FLASH_ATTENTION_2 = PagedKernel("flash_attention_2", 256)
VLLM_FLASH_ATTENTION_3 = PagedKernel("flash_attention_3", PAGE_TOKENS["vllm"], library="vllm")
# Each engine's default kernel by compute capability major: its builds, best first.
PAGED_KERNELS: dict[str, dict[int | None, tuple[PagedKernel, ...]]] = {
    "vllm": {
        HOPPER_MAJOR: (
            VLLM_FLASH_ATTENTION_3,
            PagedKernel("flash_attention_3", PAGE_TOKENS["vllm"]),
        ),
        **dict.fromkeys(FLASH_ATTENTION_2_MAJORS, (FLASH_ATTENTION_2,)),
    },
    "sglang": {HOPPER_MAJOR: (PagedKernel("flash_attention_3", PAGE_TOKENS["sglang"]),)},
    "trtllm": {},
}
CAUSAL_WINDOW = (-1, 0)
PROBE_SHAPE = AttentionShape(1, 512, 4, 8, 2, 128)


def list_paged_kernels(engine: str, major: int | None) -> list[PagedKernel]:
    """List the builds of `engine`'s default kernel for compute capability `major`, best first.

    vLLM's build of FlashAttention 3 comes first because its tile sizes differ from upstream's.
    """
    return list(PAGED_KERNELS[engine].get(major, ()))


def select_attention_kernel(engine: str, device: Device) -> str:
    """Set `device.paged_kernel` to the first kernel that runs, and return a status message."""
    failures = []
    for kernel in [] if torch.version.hip else list_paged_kernels(engine, device.capability_major):
        try:
            if kernel.library == "torch" and kernel != FLASH_ATTENTION_2:
                import_module("torch.nn.attention").activate_flash_attention_impl("FA3")
            build_paged_calls(PROBE_SHAPE, device, kernel)[0]()
        except Exception as error:  # Older releases lack the module, function or argument.
            failures.append(f"{_describe_requirements(kernel)} ({get_first_line(error)})")
        else:
            device.paged_kernel = kernel
            return f"Attention is timed with {kernel.library}'s {kernel.name} on a paged cache."
    reason = (
        f"needs {', or '.join(failures)}" if failures else "is not available to the collector here"
    )
    return (
        "Attention is timed with PyTorch's kernel on a contiguous cache."
        f" The default kernel of {engine} {reason}."
    )


def _describe_requirements(kernel: PagedKernel) -> str:
    if kernel.library == "vllm":
        return "the vllm package"
    return "PyTorch 2.13" + ("" if kernel == FLASH_ATTENTION_2 else " and the flash_attn_3 package")


def build_paged_calls(shape: AttentionShape, device: Device, kernel: PagedKernel) -> list[Call]:
    """Build one `kernel` call for each copy of a paged KV cache.

    The query tokens' keys are the last of the context. Pages are shuffled, as in a server.
    """
    context_tokens = max(shape.context_tokens, shape.query_tokens)
    page_count = shape.batch * math.ceil(context_tokens / kernel.page_tokens)
    cache_shape = (2, page_count, kernel.page_tokens, shape.kv_heads, shape.head_dim)
    token_bytes = 2 * shape.kv_heads * shape.head_dim * torch.bfloat16.itemsize
    caches = device.allocate_random(
        device.count_input_copies(shape.batch * context_tokens * token_bytes), *cache_shape
    )
    queries = device.allocate_random(
        shape.batch * shape.query_tokens, shape.query_heads, shape.head_dim
    )
    generator = torch.Generator().manual_seed(0)
    page_ids = torch.randperm(page_count, generator=generator, dtype=torch.int32)
    block_table = page_ids.view(shape.batch, -1).to(device.torch_device)
    bind_kernel = _bind_vllm_kernel if kernel.library == "vllm" else _bind_torch_kernel
    attend = bind_kernel(shape, kernel, context_tokens, block_table)
    return [partial(attend, queries, keys, values) for keys, values in caches]


def _bind_torch_kernel(
    shape: AttentionShape, kernel: PagedKernel, context_tokens: int, block_table: torch.Tensor
) -> Callable[..., torch.Tensor]:
    """Bind every argument of PyTorch's `varlen_attn` except the queries, keys and values."""
    request_indices = torch.arange(shape.batch + 1, dtype=torch.int32, device=block_table.device)
    return partial(
        import_module("torch.nn.attention.varlen").varlen_attn,
        cu_seq_q=request_indices * shape.query_tokens,
        # With a block table, FlashAttention 2 requires `cu_seq_k` and FlashAttention 3 rejects it.
        cu_seq_k=request_indices * context_tokens if kernel == FLASH_ATTENTION_2 else None,
        max_q=shape.query_tokens,
        max_k=context_tokens,
        window_size=CAUSAL_WINDOW,
        enable_gqa=True,
        seqused_k=torch.full_like(request_indices[1:], context_tokens),
        block_table=block_table,
    )


def _bind_vllm_kernel(
    shape: AttentionShape, kernel: PagedKernel, context_tokens: int, block_table: torch.Tensor
) -> Callable[..., torch.Tensor]:
    """Bind every argument of vLLM's `flash_attn_varlen_func` except the queries, keys and values.

    The scheduler metadata is not timed, because vLLM computes it once per step for all layers.
    """
    flash_attn = import_module("vllm.vllm_flash_attn")
    request_indices = torch.arange(shape.batch + 1, dtype=torch.int32, device=block_table.device)
    context_lengths = torch.full_like(request_indices[1:], context_tokens)
    common_arguments = {
        "cu_seqlens_q": request_indices * shape.query_tokens,
        "max_seqlen_q": shape.query_tokens,
        "max_seqlen_k": context_tokens,
        "causal": True,
    }
    scheduler_metadata = flash_attn.get_scheduler_metadata(
        batch_size=shape.batch,
        num_heads_q=shape.query_heads,
        num_heads_kv=shape.kv_heads,
        headdim=shape.head_dim,
        cache_seqlens=context_lengths,
        page_size=kernel.page_tokens,
        **common_arguments,
    )
    return partial(
        flash_attn.flash_attn_varlen_func,
        seqused_k=context_lengths,
        block_table=block_table,
        scheduler_metadata=scheduler_metadata,
        fa_version=3,
        **common_arguments,
    )
