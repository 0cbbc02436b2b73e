"""SGLang's `--attention-backend`, from `get_default_attn_backend` in its source."""

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.backends.base import AUTO_BACKEND, BackendRules, exceeds_flash_head_dim
from draftwise.core.engines.support import needs
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.backends import (
    FLASH_ATTENTION_3,
    PACKED,
    TRITON,
    TRITON_EXTEND,
    UNPACKED_TRTLLM_GEN,
    AttentionBackend,
)
from draftwise.core.model.architecture import Architecture
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import MAX_DRAFT_LENGTH


class SglangBackends(BackendRules):
    """`cutedsl_mla` is left out: verification reaches it only in another attention mode."""

    grouped_names = ("fa3", "fa4", "flashinfer", "trtllm_mha", "triton", "aiter")
    latent_names = ("fa3", "flashinfer", "flashmla", "trtllm_mla", "triton", "aiter")
    collector_kernels = ("flash_attention_3",)

    def get_default_name(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> str:
        family = gpu.capability_family
        if needs.has_dense_latent_attention(model):
            return "fa3" if family == needs.HOPPER else AUTO_BACKEND
        # Hybrid and windowed models have overrides of their own in arg_groups/model_overrides.
        if not needs.has_plain_attention(model) or needs.has_recurrent_layers(model):
            return AUTO_BACKEND
        if family == needs.BLACKWELL:
            return "trtllm_mha" if self.version >= (1, 0) else AUTO_BACKEND
        if family is None:
            return "aiter" if gpu.platform.has_aiter else AUTO_BACKEND
        return "fa3" if family == needs.HOPPER else "flashinfer"

    def get_default_grouped_kernel(
        self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype
    ) -> AttentionBackend:
        family = gpu.capability_family
        if family == needs.BLACKWELL:
            return self.get_kernel("trtllm_mha", gpu)
        if exceeds_flash_head_dim(model):
            return self.get_kernel("triton", gpu)
        if family == needs.HOPPER:
            return FLASH_ATTENTION_3
        if family is None:
            return PACKED
        # FlashInfer has no sinks. FlashAttention 4 has them on SM120, with a 16-bit cache.
        if needs.has_attention_sinks(model):
            is_sm120 = family == needs.WORKSTATION_BLACKWELL
            has_fa4 = is_sm120 and kv_dtype != "fp8" and self.version >= (1, 0)
            return self.get_kernel("fa4" if has_fa4 else "triton", gpu)
        is_llama_4 = needs.get_class_name(model).startswith("Llama4")
        return self.get_kernel("triton" if is_llama_4 else "flashinfer", gpu)

    def get_kernel(self, name: str, gpu: Gpu) -> AttentionBackend:
        match name:
            case "fa3" | "flashmla":
                return FLASH_ATTENTION_3
            case "trtllm_mla":
                return UNPACKED_TRTLLM_GEN
            case "trtllm_mha" if self.version < (0, 5, 8):
                return UNPACKED_TRTLLM_GEN._replace(remedy="SGLang 0.5.8 or later")
            case "triton" if self.version < (1, 0):
                return TRITON_EXTEND._replace(remedy="SGLang 1.0.1 or later")
            case "triton":
                max_query_tokens = DraftShape.count_verified_tokens(MAX_DRAFT_LENGTH)
                # `verify_splitkv.can_handle` rejects a sliding window.
                return TRITON._replace(max_split_kv_tokens=max_query_tokens, windowed=TRITON_EXTEND)
        return PACKED
