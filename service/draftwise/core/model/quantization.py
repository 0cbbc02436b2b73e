"""Conversion of an architecture to another weight format."""

from draftwise.core.dtypes import BYTES_PER_VALUE, KernelDtype, WeightDtype
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import AnyLayer, CompressedAttention, Moe
from draftwise.core.model.layers.base import Mixer


def convert_weight_dtype(model: Architecture, dtype: WeightDtype) -> Architecture:
    """Return `model` quantized to `dtype`, in the way that published checkpoints are.

    The output head stays in 16 bits. An MoE model gets block scales in fp8, and keeps 16-bit
    attention in 4-bit formats. A 4-bit model keeps a 16-bit MTP head.
    """
    if dtype == model.weight_dtype:
        return model
    has_experts = any(isinstance(layer, Moe) for layer in model.layers)
    is_four_bit = BYTES_PER_VALUE[dtype] < 1
    feed_forward_dtype: KernelDtype = "fp8_block" if dtype == "fp8" and has_experts else dtype
    mixer_dtype: KernelDtype = "bf16" if is_four_bit and has_experts else feed_forward_dtype
    layers = tuple(
        _convert_layer(layer, mixer_dtype if isinstance(layer, Mixer) else feed_forward_dtype)
        for layer in model.layers
    )
    mtp = model.mtp
    if mtp:
        head_layers = tuple(
            _convert_layer(layer, "bf16" if is_four_bit else feed_forward_dtype)
            for layer in mtp.layers
        )
        mtp = mtp.model_copy(update={"layers": head_layers})
    # A KV format belongs to the checkpoint's quantization, except where the kernels have no other.
    kv_dtype = (
        model.kv_dtype if any(isinstance(layer, CompressedAttention) for layer in layers) else None
    )
    head_dtype = "fp32" if dtype == "fp32" else "bf16"
    return model.model_copy(
        update={"layers": layers, "head_dtype": head_dtype, "mtp": mtp, "kv_dtype": kv_dtype}
    )


def _convert_layer(layer: AnyLayer, dtype: KernelDtype) -> AnyLayer:
    shared = {"shared_dtype": None} if isinstance(layer, Moe) else {}
    return layer.model_copy(update={"dtype": dtype, **shared})
