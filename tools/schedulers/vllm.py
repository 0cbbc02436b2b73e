"""Run vLLM's scheduler and KV cache manager in the order of `EngineCore.step_with_batch_queue`."""

# ruff: noqa: E402

from collections import deque
from pathlib import Path
from typing import Any

import torch
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform

# The CPU platform's adjustments would disable async scheduling, which is the default on a GPU.
CpuPlatform.check_and_update_config = lambda *_: None
vllm.platforms._current_platform = CpuPlatform()

from vllm import config
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from tools.schedulers.cases import Case
from tools.schedulers.virtual_gpu import OUTPUT_TOKEN_ID, VirtualGpu

BLOCK_TOKENS = 16
BATCH_QUEUE_SIZE = 2


def run_scheduler(case: Case, gpu: VirtualGpu, model_directory: Path) -> None:
    """Serve the requests of `gpu` under the limits of `case`."""
    scheduler = _build_scheduler(case, gpu.pool_tokens, str(model_directory))
    init_none_hash(sha256)
    hasher = get_request_block_hasher(BLOCK_TOKENS, sha256, scheduler.num_hash_lookahead_tokens)
    requests: dict[str, Any] = {}
    batch_queue: deque[tuple[float, Any, Any]] = deque()
    while not gpu.is_finished:
        is_idle = not (batch_queue or scheduler.has_requests())
        for request, prompt in gpu.receive_requests(is_idle=is_idle):
            name = str(request.index)
            parameters = SamplingParams(max_tokens=request.output_tokens)
            requests[name] = Request(name, prompt, parameters, None, block_hasher=hasher)
            scheduler.add_request(requests[name])
        if scheduler.should_schedule():
            step = scheduler.schedule()
            batch_queue.append(_execute_step(step, requests, gpu))
            if len(batch_queue) < BATCH_QUEUE_SIZE:
                continue
        end_s, step, model_output = batch_queue.popleft()
        gpu.wait_until(end_s)
        for client_outputs in scheduler.update_from_output(step, model_output).values():
            for output in client_outputs.outputs:
                gpu.record_output(
                    int(output.request_id),
                    is_last=output.finished,
                    was_preempted=requests[output.request_id].num_preemptions > 0,
                )


def _execute_step(step: Any, requests: dict[str, Any], gpu: VirtualGpu) -> tuple[float, Any, Any]:
    """Launch `step` on `gpu`, and return its end time, itself and the model runner's output."""
    context_lengths, chunks, sampled_token_ids = [], [], []
    new_names = {request.req_id for request in step.scheduled_new_reqs}
    for name, tokens in step.num_scheduled_tokens.items():
        request = requests[name]
        computed_tokens = request.num_computed_tokens - tokens
        draft_count = len(step.scheduled_spec_decode_tokens.get(name, ()))
        if tokens == 1 + draft_count and name not in new_names:
            context_lengths.append(request.num_tokens)
            token_count = min(gpu.count_accepted_tokens(int(name)), tokens)
        else:
            chunks.append((tokens, computed_tokens))
            token_count = not request.is_prefill_chunk
        sampled_token_ids.append([OUTPUT_TOKEN_ID] * token_count)
    output = ModelRunnerOutput(list(step.num_scheduled_tokens), sampled_token_ids)
    return gpu.launch_step(context_lengths, chunks), step, output


def _build_scheduler(case: Case, pool_tokens: int, model: str) -> Any:
    limits, draft_length = case.replica.limits, case.setting.max_draft_length
    model_config = config.ModelConfig(
        model, skip_tokenizer_init=True, max_model_len=limits.max_context_tokens
    )
    vllm_config = config.VllmConfig(
        model_config=model_config,
        cache_config=config.CacheConfig(block_size=BLOCK_TOKENS, enable_prefix_caching=True),
        scheduler_config=config.SchedulerConfig(
            max_num_seqs=limits.max_requests,
            max_num_batched_tokens=limits.max_step_tokens,
            max_model_len=limits.max_context_tokens,
            is_encoder_decoder=False,
            async_scheduling=True,
        ),
        speculative_config=config.SpeculativeConfig(
            method="draft_model",
            model=model,
            num_speculative_tokens=draft_length,
            target_model_config=model_config,
            target_parallel_config=config.ParallelConfig(),
        )
        if draft_length
        else None,
    )
    block_count = vllm_config.cache_config.num_gpu_blocks = pool_tokens // BLOCK_TOKENS
    spec = AttentionSpec(block_size=BLOCK_TOKENS, num_kv_heads=1, head_size=1, dtype=torch.bfloat16)
    group = KVCacheGroup.from_layers({"layer": FullAttentionManager.layer_config(spec)})
    return AsyncScheduler(
        vllm_config,
        KVCacheConfig(block_count, [], [group]),
        StructuredOutputManager(vllm_config),
        BLOCK_TOKENS,
    )
