"""AMD GPUs, under ROCm."""

from draftwise.core.hardware.vendors.base import Platform

AMD = Platform(
    title="AMD",
    architecture_prefix="gfx",
    architecture_suffix_pattern="[0-9a-f]{3,4}",
    capabilities_by_generation={},
    family_titles={None: "AMD"},
    # The 4-bit arithmetic is mxfp4, for the activations too. There is no nvfp4.
    fp4_compute_dtypes={"mxfp4": "fp4"},
    is_cuda=False,
    driver_reserves_memory=False,
    has_aiter=True,
    has_prefill_graphs=False,
    vllm_attention_backend="ROCM_ATTN",
    vllm_memory_margin_gib=3,
)
