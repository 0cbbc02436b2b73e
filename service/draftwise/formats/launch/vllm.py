"""The writer of `vllm serve` commands."""

import json

from draftwise.core.engines.methods.vllm import METHODS, count_draft_slots
from draftwise.core.engines.support.rules import Support
from draftwise.core.engines.vllm import MAX_SHARED_GRAPH_TOKENS
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.rounding import round_up
from draftwise.core.speculation.drafters import BLOCK_METHODS
from draftwise.formats.launch.base import (
    DEEPEP_ADVICE,
    NO_DEEPEP_ADVICE,
    TORCH_DTYPES,
    Command,
    Config,
    Server,
    Speculation,
    Writer,
    build_flags,
    build_override_flags,
    escape_operand,
    list_batch_ranges,
    prepend_environment,
)

LONGER_CONTEXT_VARIABLE = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
BACKEND_VARIABLE = "VLLM_ATTENTION_BACKEND"

_GRAPH_STEP_TOKENS = 16
_KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}
_DEEPEP_STEP_TOKENS = 256
# From 0.20, the NIXL connector stops at start-up on a recurrent state in the default layout.
_SENDABLE_STATES = "VLLM_SSM_CONV_STATE_LAYOUT=DS"


class VllmWriter(Writer):
    online_dtypes = frozenset({"bf16", "fp16", "fp8", "fp32"})
    kv_dtypes = frozenset({"bf16", "fp16", "fp8"})
    routing = (
        "Start the prefill and decode workers on GPUs of their own, with NIXL installed. Give each"
        " its own --port, and its own VLLM_NIXL_SIDE_CHANNEL_HOST or VLLM_NIXL_SIDE_CHANNEL_PORT."
        " Send requests to a router for disaggregation, such as vllm-router, llm-d or Dynamo."
    )

    def find_transfer_error(
        self, prefill: Parallelism, decode: Parallelism, support: Support
    ) -> str | None:
        if prefill.attention_tp_size > decode.attention_tp_size and support.version < (0, 14):
            return (
                f"{support.title} cannot send a KV cache to a worker with a lower attention TP"
                " size. Give the decode worker as many GPUs, or use release 0.14 or later."
            )
        return super().find_transfer_error(prefill, decode, support)

    def get_dispatch_advice(self, server: Server) -> str:
        if _is_deepep_enabled(server):
            return DEEPEP_ADVICE
        return NO_DEEPEP_ADVICE.format(flag="--all2all-backend")

    def get_multi_node_advice(self, server: Server) -> str:
        if not server.has_setting("--nnodes"):
            return "Start a Ray cluster on them, and add --distributed-executor-backend ray."
        return (
            "Run it on each node with --nnodes, --node-rank and --master-addr, and --headless on"
            " all but one."
        )

    def build_command(self, server: Server, speculation: Speculation | None) -> Command:
        argv = [
            "vllm",
            "serve",
            escape_operand(server.model),
            *_build_model_flags(server),
            *build_override_flags(server),
            *_build_limit_flags(server, speculation),
            *_build_graph_flags(server),
            *_build_communication_flags(server),
        ]
        if server.attention_backend and server.has_setting("--attention-backend"):
            argv += ("--attention-backend", server.attention_backend)
        elif server.attention_backend:
            argv = prepend_environment([f"{BACKEND_VARIABLE}={server.attention_backend}"], argv)
        if _has_state_transfer(server) and server.support.version >= (0, 20):
            argv = prepend_environment([_SENDABLE_STATES], argv)
        if server.exceeds_declared_context:
            argv = prepend_environment([f"{LONGER_CONTEXT_VARIABLE}=1"], argv)
        if speculation is None:
            return Command(argv, None, {})
        config = _build_speculative_config(speculation)
        if server.role == "prefill":
            config.pop("enable_adaptive_verification", None)
        is_block = speculation.method in BLOCK_METHODS
        if server.role == "prefill" and is_block and server.has_setting("prefill_context_kv_only"):
            config["prefill_context_kv_only"] = True
        return Command([*argv, "--speculative-config", json.dumps(config)], config, {})


def _build_model_flags(server: Server) -> list[str]:
    """Build the flags for parallelism, number formats and remote code."""
    parallelism = server.parallelism
    online_fp8 = "fp8_per_block" if server.has_experts else "fp8_per_tensor"
    if not server.has_setting(f"--quantization={online_fp8}"):
        online_fp8 = "fp8"
    kv_dtype = TORCH_DTYPES.get(server.kv_dtype or "", server.kv_dtype)
    return build_flags(
        {
            "--tensor-parallel-size": parallelism.attention_tp_size,
            "--data-parallel-size": (
                parallelism.attention_data_parallel
                if parallelism.attention_data_parallel > 1
                else None
            ),
            "--enable-expert-parallel": parallelism.expert_parallel > 1 or None,
            "--dtype": TORCH_DTYPES.get(server.convert_to or ""),
            "--quantization": online_fp8 if server.convert_to == "fp8" else server.quantization,
            "--revision": server.revision,
            "--kv-cache-dtype": kv_dtype
            if server.has_setting(f"--kv-cache-dtype={kv_dtype}")
            else None,
            "--trust-remote-code": server.trust_remote_code or None,
        }
    )


def _is_deepep_enabled(server: Server) -> bool:
    return server.deepep and server.has_setting("--all2all-backend")


def _has_state_transfer(server: Server) -> bool:
    return server.has_states and server.role != "both"


def _build_communication_flags(server: Server) -> list[str]:
    """Build the flags for expert dispatch and for KV transfer between workers."""
    deepep, role = _is_deepep_enabled(server), _KV_ROLES.get(server.role)
    transfer = {"kv_connector": "NixlConnector", "kv_role": role}
    # Before 0.22, a connector switches off the manager that recurrent states need.
    needs_hybrid_manager = _has_state_transfer(server) and server.support.version < (0, 22)
    return build_flags(
        {
            "--all2all-backend": "deepep_low_latency" if deepep else None,
            "--enable-dbo": (deepep and server.has_micro_batches) or None,
            "--kv-transfer-config": json.dumps(transfer) if role else None,
            "--no-disable-hybrid-kv-cache-manager": needs_hybrid_manager or None,
        }
    )


def _build_limit_flags(server: Server, speculation: Speculation | None) -> list[str]:
    """Build the flags of the context, request, step and memory limits.

    DeepEP sizes its buffers by the step limit, so that limit leaves no tokens for prompts.
    """
    step_tokens, slot_tokens = server.step_tokens, 0
    if speculation:
        version, (method, _, draft_length, *_) = server.support.version, speculation
        slot_tokens = server.requests * int(count_draft_slots(version, method, draft_length))
    if _is_deepep_enabled(server) and not server.prompt_tokens:
        decode_tokens = server.verified_tokens + max(server.requests, slot_tokens)
        step_tokens = round_up(decode_tokens, _DEEPEP_STEP_TOKENS)
    elif server.role == "prefill":
        step_tokens = max(step_tokens, 2 * slot_tokens)  # Prompts keep half of the step.
    changed = step_tokens != server.default_step_tokens
    return build_flags(
        {
            "--max-model-len": server.context_tokens,
            "--max-num-seqs": server.requests,
            "--max-num-batched-tokens": step_tokens if changed else None,
            "--no-async-scheduling": not server.overlap_scheduling or None,
            "--gpu-memory-utilization": server.memory_fraction,
        }
    )


def _build_graph_flags(server: Server) -> list[str]:
    """Build the flags that change the CUDA graph limit.

    The shared limit captures a graph every 16 tokens, so the largest steps are sized in requests.
    """
    if server.enforce_eager:
        return ["--enforce-eager"]
    if server.graph_tokens == server.default_graph_tokens:
        return []
    tokens = int(server.graph_tokens)
    request_tokens = server.verified_tokens // server.requests
    if tokens > MAX_SHARED_GRAPH_TOKENS and server.has_setting(
        "max_decode_cudagraph_capture_requests"
    ):
        limits = {
            "max_decode_cudagraph_capture_requests": -(-tokens // request_tokens),
            "max_decode_cudagraph_capture_tokens": tokens,
        }
        return ["--compilation-config", json.dumps(limits)]
    # A size is rounded up to whole requests, and dropped if that takes it past the limit.
    one_request = round_up(request_tokens, _GRAPH_STEP_TOKENS) if tokens % _GRAPH_STEP_TOKENS else 0
    flag = next(filter(server.has_setting, ("--max-cudagraph-capture-size", "--cuda-graph-sizes")))
    return [flag, str(round_up(tokens, _GRAPH_STEP_TOKENS) + one_request)]


def _build_speculative_config(speculation: Speculation) -> Config:
    spec = METHODS[speculation.method]
    config: Config = {
        "method": spec.name,
        **dict(spec.settings),
        "num_speculative_tokens": speculation.draft_length,
    }
    if speculation.checkpoint:
        config["model"] = speculation.checkpoint
    if speculation.options.draft_head_dtype:
        config["draft_lm_head_quantization"] = speculation.options.draft_head_dtype
    if speculation.options.adaptive_verification:
        config["enable_adaptive_verification"] = True
    if speculation.tiers:
        ranges = list_batch_ranges(speculation.tiers)
        config["num_speculative_tokens_per_batch_size"] = [
            list(batch_range) for batch_range in ranges
        ]
    return config
