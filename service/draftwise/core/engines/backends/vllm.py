"""vLLM's `--attention-backend`, from `platforms/` and `v1/attention/backends/` in its source."""

from collections.abc import Iterator

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.backends.base import AUTO_BACKEND, BackendRules, exceeds_flash_head_dim
from draftwise.core.engines.support import needs
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.backends import (
    FLASH_ATTENTION_2,
    FLASH_ATTENTION_3,
    PACKED,
    TRITON,
    UNPACKED_TRTLLM_GEN,
    AttentionBackend,
)
from draftwise.core.model.architecture import Architecture

_TRITON_SPLIT_TOKENS = 8
# It takes several query tokens with a prefill kernel, which is built like FlashAttention 2.
_ROCM_ATTENTION = FLASH_ATTENTION_2._replace(title="ROCM_ATTN", shares_prefill_call=False)


class VllmBackends(BackendRules):
    grouped_names = ("FLASH_ATTN", "FLASHINFER", "TRITON_ATTN", "ROCM_ATTN", "ROCM_AITER_FA")
    latent_names = ("FLASH_ATTN_MLA", "FLASHMLA", "FLASHINFER_MLA", "TOKENSPEED_MLA")
    collector_kernels = ("flash_attention_2", "flash_attention_3")

    @staticmethod
    def has_unpacked_default(gpu: Gpu) -> bool:
        is_rocm = gpu.platform.vllm_attention_backend == "ROCM_ATTN"
        return is_rocm or gpu.capability_family in (needs.AMPERE, needs.WORKSTATION_BLACKWELL)

    def get_default_name(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> str:
        family = gpu.capability_family
        if needs.has_dense_latent_attention(model):
            if family == needs.HOPPER:
                return "FLASHMLA" if kv_dtype == "fp8" else "FLASH_ATTN_MLA"
            is_known = family == needs.BLACKWELL and needs.has_deepseek_latent_heads(model)
            return "FLASHINFER_MLA" if is_known and self.version >= (0, 16) else AUTO_BACKEND
        if not needs.has_plain_attention(model):
            return AUTO_BACKEND
        if kv_dtype == "fp32" and self.version >= (0, 12):
            return "TRITON_ATTN"
        if family is None:
            is_known = self.version >= (0, 20)
            return (is_known and gpu.platform.vllm_attention_backend) or AUTO_BACKEND
        if family == needs.HOPPER:
            return "FLASH_ATTN"
        return "FLASHINFER" if family == needs.BLACKWELL or kv_dtype == "fp8" else "FLASH_ATTN"

    def get_default_grouped_kernel(
        self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype
    ) -> AttentionBackend:
        family = gpu.capability_family
        has_wide_heads = family in (needs.HOPPER, needs.BLACKWELL) and self.version >= (0, 24)
        # FlashAttention and FlashInfer take only 16-bit queries.
        if kv_dtype == "fp32" or (exceeds_flash_head_dim(model) and not has_wide_heads):
            return self.get_kernel("TRITON_ATTN", gpu)
        if name := gpu.platform.vllm_attention_backend:
            return self.get_kernel(name, gpu)
        if family == needs.HOPPER:
            return FLASH_ATTENTION_3
        # FlashAttention 2 has no sinks. FlashInfer has them on SM100, and on SM120 from 0.28.
        if needs.has_attention_sinks(model) and family not in (None, needs.BLACKWELL):
            has_xqa = family == needs.WORKSTATION_BLACKWELL and self.version >= (0, 28)
            return self.get_kernel("FLASHINFER" if has_xqa else "TRITON_ATTN", gpu)
        # FlashAttention 2 cannot read an fp8 cache, which therefore goes to FlashInfer.
        if family in (None, needs.BLACKWELL) or kv_dtype == "fp8":
            return self.get_kernel("FLASHINFER", gpu)
        return FLASH_ATTENTION_2

    def get_kernel(self, name: str, gpu: Gpu) -> AttentionBackend:
        family = gpu.capability_family
        match name:
            case "FLASH_ATTN" if family == needs.HOPPER:
                return FLASH_ATTENTION_3
            case "FLASH_ATTN" if family != needs.BLACKWELL or self.version < (0, 17):
                return FLASH_ATTENTION_2
            case "FLASH_ATTN_MLA" | "FLASHMLA":
                return FLASH_ATTENTION_3
            case "FLASHINFER" if family == needs.BLACKWELL and self.version < (0, 15):
                return UNPACKED_TRTLLM_GEN._replace(remedy="vLLM 0.15 or later")
            case "FLASHINFER_MLA":
                return UNPACKED_TRTLLM_GEN
            case "TRITON_ATTN" if self.version < (0, 33):
                return TRITON._replace(remedy="vLLM 0.33 or later")
            case "TRITON_ATTN":
                return TRITON._replace(max_split_kv_tokens=_TRITON_SPLIT_TOKENS)
            case "ROCM_ATTN":
                return _ROCM_ATTENTION
        return PACKED

    def list_alternatives(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> Iterator[str]:
        if kv_dtype == "fp32":
            return
        family = gpu.capability_family
        if needs.has_plain_attention(model):
            uses_flash_attention_2 = (
                family in (needs.AMPERE, needs.WORKSTATION_BLACKWELL) and kv_dtype != "fp8"
            )
            if uses_flash_attention_2 and self.version >= (0, 13):
                yield "FLASHINFER"
            # Its kernels need CDNA 3 or later.
            is_cdna_3 = gpu.platform.has_aiter and (gpu.architecture or "").startswith(
                ("gfx942", "gfx950")
            )
            if is_cdna_3 and self.version >= (0, 20) and not needs.has_recurrent_layers(model):
                yield "ROCM_AITER_FA"
        elif (
            family == needs.BLACKWELL
            and kv_dtype == "fp8"
            and self.version >= (0, 21)
            and needs.has_deepseek_latent_heads(model)
            and not needs.has_recurrent_layers(model)
        ):
            yield "TOKENSPEED_MLA"
