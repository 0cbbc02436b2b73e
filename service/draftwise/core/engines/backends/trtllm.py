"""TensorRT-LLM's `attn_backend`."""

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.backends.base import BackendRules
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture


class TrtllmBackends(BackendRules):
    grouped_names = latent_names = ("TRTLLM",)

    def get_default_name(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> str:
        return "TRTLLM"
