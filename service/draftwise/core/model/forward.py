"""The GPU time of one forward pass through a stack. Array arguments evaluate many cases."""

import numpy as np

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.routing import estimate_active_experts
from draftwise.core.model.dispatch import (
    estimate_all_to_all_s,
    find_dispatched_moe_fit,
    uses_all_to_all,
)
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.model.layers import Recurrent
from draftwise.core.model.stack import Stack
from draftwise.core.values import Numbers

# Consecutive tokens of one request route to similar experts, so q of them activate as many as q **
# 0.75 separate requests would. Estimated from the counts in arXiv 2609.22156 and 2607.12696.
ROUTING_INDEPENDENCE_EXPONENT = 0.75

# The gamma shape of the experts' popularity in served traffic, which is more skewed than the kernel
# tables' synthetic routing. An estimate from published times per token: 1 is exponential.
SERVED_ROUTING_EVENNESS = 1.0


def estimate_forward_pass(
    stack: Stack,
    requests: Numbers = 0.0,
    context_tokens: float = 0.0,
    *,
    query_tokens: Numbers = 1.0,
    head_tokens: Numbers = 1.0,
    fused_tokens: Numbers = 0.0,
    prompt_tokens: float = 0.0,
    prompt_groups: int = 1,
    padding: Numbers = 1.0,
) -> KernelTimes:
    """Return the kernel times of one forward pass for `requests` decoding requests per replica.

    Each request sends `query_tokens` through the layers, `head_tokens` through the output head and
    `fused_tokens` through a draft head's hidden-state fusion. `prompt_tokens` of one prompt share
    the pass in each of `prompt_groups` data-parallel groups; `estimate_prefill_attention` gives
    their attention time.

    CUDA graph padding multiplies the decode rows by `padding`. Padding rows are identical, so they
    read no KV cache, update no state and activate no more experts.
    """
    group_requests = np.ceil(requests / stack.placement.parallelism.attention_data_parallel)
    decode_rows = padding * group_requests * query_tokens
    rows = decode_rows + prompt_tokens
    head_rows = group_requests * head_tokens
    fused_rows = group_requests * fused_tokens + prompt_tokens
    routed_tokens = padding * requests * query_tokens + prompt_groups * prompt_tokens
    experts_s: Numbers = 0.0
    if stack.moes:
        independent_tokens = (
            requests * query_tokens**ROUTING_INDEPENDENCE_EXPONENT
            + prompt_groups * prompt_tokens**ROUTING_INDEPENDENCE_EXPONENT
        )
        experts_s = _estimate_experts_s(stack, routed_tokens, independent_tokens)
    linear_s, head_s = stack.linear.estimate_time_s(rows, fused_rows, head_rows)
    attention_s, recurrent_s = _estimate_mixers_s(
        stack, group_requests, query_tokens, context_tokens, is_mixed_step=prompt_tokens > 0
    )
    return KernelTimes(
        linear_s=linear_s,
        attention_s=attention_s,
        recurrent_s=recurrent_s,
        experts_s=experts_s,
        communication_s=_estimate_communication_s(
            stack, decode_rows, prompt_tokens, head_rows, routed_tokens
        ),
        head_s=head_s,
        launches_s=stack.launches_s,
        activations_s=rows * stack.token_activations_s,
        logits_s=head_rows * stack.token_logits_s,
        gemm_floors_s=stack.linear.floor_s,
    )


def estimate_prefill_attention(
    stack: Stack, new_tokens: float, prompt_tokens: float
) -> KernelTimes:
    """Return the attention and recurrent times of a prompt's last `new_tokens`, the rest cached."""
    attention_s = recurrent_s = 0.0
    for layer in stack.mixers:
        seconds = layer.count * layer.estimate_prefill_s(stack.placement, new_tokens, prompt_tokens)
        if isinstance(layer, Recurrent):
            recurrent_s += seconds
        else:
            attention_s += seconds
    return KernelTimes(attention_s=attention_s, recurrent_s=recurrent_s)


def _estimate_mixers_s(
    stack: Stack,
    requests: Numbers,
    query_tokens: Numbers,
    context_tokens: float,
    *,
    is_mixed_step: bool,
) -> tuple[Numbers, Numbers]:
    """Return the decode time of the attention layers and of the recurrent layers."""
    attention_s: Numbers = 0.0
    recurrent_s: Numbers = 0.0
    placement = stack.placement
    if is_mixed_step:
        placement = placement._replace(backends=placement.backends.select_for_mixed_step())
    batch, queries = np.asarray(requests), np.asarray(query_tokens)
    for layer in stack.mixers if np.count_nonzero(batch) else ():
        seconds = layer.count * layer.estimate_decode_s(placement, batch, queries, context_tokens)
        if isinstance(layer, Recurrent):
            recurrent_s = recurrent_s + seconds
        else:
            attention_s = attention_s + seconds
    return attention_s, recurrent_s


def _estimate_experts_s(stack: Stack, tokens: Numbers, independent_tokens: Numbers) -> Numbers:
    """Return the routed experts' time, with the faster of the fused and the dispatched kernel."""
    timer, parallelism = stack.placement.timer, stack.placement.parallelism
    total_s: Numbers = 0.0
    for moe in stack.moes:
        shape = (
            tokens,
            moe.latent_size or stack.hidden_size,
            moe.intermediate_size / parallelism.moe_tp_size,
            moe.experts,
            moe.experts_per_token,
            parallelism.expert_parallel,
        )
        active = estimate_active_experts(
            independent_tokens, moe.experts, moe.experts_per_token, SERVED_ROUTING_EVENNESS
        )
        layer_s = timer.estimate_moe_s(moe.dtype, *shape, gated=moe.gated, active_experts=active)
        if fit := find_dispatched_moe_fit(stack.placement, moe):
            rates = get_peak_rates(timer.gpu, moe.dtype)
            layer_s = np.minimum(layer_s, fit.estimate_time_s(rates, *shape, moe.gated, active))
        total_s = total_s + moe.count * layer_s
    return total_s


def _estimate_communication_s(
    stack: Stack, decode_rows: Numbers, prompt_rows: float, head_rows: Numbers, tokens: Numbers
) -> Numbers:
    """Return the time of an all-reduce per block and an all-gather of the logits.

    An all-gather moves half the bytes of an all-reduce. Rows are per data-parallel group. With
    several groups, MoE layers exchange the replica's `tokens` instead of all-reducing.
    """
    placement = stack.placement
    timer, parallelism = placement.timer, placement.parallelism
    if parallelism.gpus == 1:
        return 0.0
    token_bytes = stack.hidden_size * ACTIVATION_BYTES
    logit_bytes = head_rows * stack.vocab_size * ACTIVATION_BYTES
    block_s = timer.estimate_all_reduce_s(
        parallelism.attention_tp_size, (decode_rows + prompt_rows) * token_bytes
    )
    logits_s = timer.estimate_all_reduce_s(parallelism.attention_tp_size, logit_bytes / 2) * (
        head_rows > 0
    )
    if parallelism.attention_data_parallel == 1:
        return stack.blocks * block_s + logits_s
    moe_layers = sum(moe.count for moe in stack.moes)
    exchange_s: Numbers
    if uses_all_to_all(placement):
        exchange_s = sum(
            moe.count
            * estimate_all_to_all_s(placement, moe, stack.hidden_size, decode_rows, prompt_rows)
            for moe in stack.moes
        )
    else:
        exchange_s = (
            moe_layers * 2 * timer.estimate_all_reduce_s(parallelism.gpus, tokens * token_bytes / 2)
        )
    return (stack.blocks - moe_layers) * block_s + exchange_s + logits_s
