"""Read the dtype of a recurrent layer's state."""

from typing import Literal

from draftwise.formats.hf_config.model_config import ModelConfig


def read_state_dtype(model: ModelConfig) -> Literal["bf16", "fp32"]:
    dtype_name = model.get_string("mamba_ssm_dtype", "mamba_ssm_cache_dtype")
    return "bf16" if dtype_name in ("bfloat16", "float16") else "fp32"
