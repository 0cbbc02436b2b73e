"""NVIDIA GPUs, under CUDA."""

from draftwise.core.hardware.vendors.base import Platform

NVIDIA = Platform(
    title="NVIDIA",
    architecture_prefix="sm",
    architecture_suffix_pattern="[1-9][0-9]{1,2}",
    capabilities_by_generation={
        "ampere": range(80, 89),
        "ada": range(89, 90),
        "hopper": range(90, 100),
        "blackwell": range(100, 130),
    },
    family_titles={
        80: "Ampere or Ada",
        90: "Hopper",
        100: "SM100 Blackwell",
        120: "SM120 Blackwell",
        None: "other GPUs",
    },
    # The engines pair mxfp4 weights with 8-bit activations.
    fp4_compute_dtypes={"nvfp4": "fp4", "mxfp4": "fp8"},
    is_cuda=True,
    driver_reserves_memory=True,
    has_aiter=False,
    has_prefill_graphs=True,
    vllm_attention_backend=None,
    vllm_memory_margin_gib=1,
)
