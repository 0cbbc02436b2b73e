"""DeepEP and two-batch overlap, where one micro-batch computes during the other's all-to-all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from draftwise.core.arrays import map_fields
from draftwise.core.model.dispatch import count_nodes, uses_wide_all_to_all
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.model.layers import LatentAttention
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Mask, Numbers

# The estimated fraction of min(all-to-all time, compute time) that overlaps. A micro-batch's
# experts wait for its dispatch, so some communication is always exposed.
OVERLAP_SHARE = 0.75
# The per-GPU token limit of DeepEP's low-latency mode.
MAX_DISPATCHED_TOKENS = 1024


def is_deepep_enabled(replica: Replica) -> bool:
    """Return whether the launch command enables DeepEP, which it does only for timed setups."""
    placement, gpus = replica.target.placement, replica.parallelism.gpus
    return (
        uses_wide_all_to_all(placement)
        and replica.deployment.role in replica.engine.deepep_roles
        and replica.gpu.capability_family in (90, 100)
        and all(
            moe.dtype == "fp8_block" and moe.experts % gpus == 0
            for moe in replica.target.stack.moes
        )
    )


def can_overlap(replica: Replica) -> bool:
    """Return whether the engine can run a step as two overlapping micro-batches.

    Inter-node transfers use no GPU cores, unlike NVLink transfers. vLLM and SGLang split the layers
    of DeepSeek-V3 and similar models, except inside a multimodal model.
    """
    packaging = replica.target.architecture.packaging
    return (
        is_deepep_enabled(replica)
        and not (packaging and "ConditionalGeneration" in (packaging.class_name or ""))
        and count_nodes(replica.target.placement) > 1
        and all(
            isinstance(layer, LatentAttention) and not layer.sparse
            for layer in replica.target.stack.mixers
        )
    )


def select_micro_batching(
    replica: Replica,
    estimate_pass: Callable[[Numbers], KernelTimes],
    requests: Numbers,
    query_tokens: Numbers,
) -> tuple[KernelTimes, Mask]:
    """Return the faster of one pass and two micro-batches, and a mask of where the latter wins.

    Both micro-batches read the weights, so only a large batch gains.
    """
    single_pass, micro_batches = estimate_pass(requests), estimate_pass(requests / 2) * 2
    all_to_all_s = micro_batches.communication_s
    overlapped_s = OVERLAP_SHARE * np.minimum(
        all_to_all_s, _sum_layer_kernels_s(micro_batches) - all_to_all_s
    )
    micro_batches = replace(micro_batches, communication_s=all_to_all_s - overlapped_s)
    gpu_tokens = requests * query_tokens / replica.parallelism.gpus
    is_split = np.less(_sum_layer_kernels_s(micro_batches), _sum_layer_kernels_s(single_pass)) & (
        gpu_tokens <= MAX_DISPATCHED_TOKENS
    )
    return map_fields(
        lambda split_s, single_s: np.where(is_split, split_s, single_s), micro_batches, single_pass
    ), is_split


def _sum_layer_kernels_s(times: KernelTimes) -> Numbers:
    mixers_s = times.attention_s + times.recurrent_s
    return times.linear_s + times.launches_s + mixers_s + times.experts_s + times.communication_s
