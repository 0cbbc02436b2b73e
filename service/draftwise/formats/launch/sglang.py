"""The writer of `python -m sglang.launch_server` commands."""

import json
from collections.abc import Iterator
from typing import Literal

from draftwise.core.engines.methods.sglang import METHODS
from draftwise.core.rounding import round_up
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Method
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

SCHEDULE_FILE = "sglang-schedule.json"
LONGER_CONTEXT_VARIABLE = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"

_KV_DTYPES = {"bf16": "bfloat16", "fp8": "fp8_e4m3"}
_DEEPEP_MODES = {"both": "auto", "prefill": "normal", "decode": "low_latency"}
_DEFAULT_DISPATCHED_TOKENS = 128


class SglangWriter(Writer):
    online_dtypes = frozenset({"bf16", "fp16", "fp8", "fp32"})
    kv_dtypes = frozenset({"bf16", "fp8"})
    routing = (
        "Start the prefill and decode workers on GPUs of their own, each with a --host and --port"
        " that the others can reach. Send requests to sglang_router with --pd-disaggregation."
    )

    def get_dispatch_advice(self, server: Server) -> str:
        return DEEPEP_ADVICE if server.deepep else NO_DEEPEP_ADVICE.format(flag="--moe-a2a-backend")

    def get_multi_node_advice(self, server: Server) -> str:
        return "Run it on each node with --nnodes, --node-rank and --dist-init-addr."

    def build_command(self, server: Server, speculation: Speculation | None) -> Command:
        argv = ["python", "-m", "sglang.launch_server", *_build_server_flags(server)]
        argv += build_override_flags(server)
        argv = prepend_environment(_list_environment_variables(server, speculation), argv)
        if speculation is None:
            return Command(argv, None, {})
        config = _build_speculative_config(server, speculation)
        for name, value in config.items():
            flag = "--" + name.replace("_", "-")
            argv += (flag,) if value is True else (flag, str(value))
        files = {SCHEDULE_FILE: _format_schedule(speculation.tiers)} if speculation.tiers else {}
        return Command(argv, config, files)


def _list_environment_variables(server: Server, speculation: Speculation | None) -> Iterator[str]:
    # SGLang also stops where a drafter's config has a shorter context than the server's, as many
    # EAGLE-3 heads' do.
    if server.exceeds_declared_context or (speculation and speculation.checkpoint):
        yield f"{LONGER_CONTEXT_VARIABLE}=1"
    if server.deepep and server.role != "prefill":
        tokens = round_up(server.dispatched_tokens, _DEFAULT_DISPATCHED_TOKENS)
        yield f"SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK={tokens}"


def _build_server_flags(server: Server) -> list[str]:
    """Build the baseline's flags. The request limit is per replica, and sizes the CUDA graphs."""
    parallelism, groups = server.parallelism, server.parallelism.attention_data_parallel
    return build_flags(
        {
            "--model-path": escape_operand(server.model),
            "--tp-size": parallelism.gpus,
            "--ep-size": parallelism.expert_parallel if parallelism.expert_parallel > 1 else None,
            **(_build_attention_dp_flags(server) if groups > 1 else {}),
            "--moe-dense-tp-size": 1 if parallelism.replicates_dense_layers else None,
            "--moe-a2a-backend": "deepep" if server.deepep else None,
            "--deepep-mode": _DEEPEP_MODES[server.role] if server.deepep else None,
            "--enable-two-batch-overlap": server.has_micro_batches or None,
            "--disaggregation-mode": None if server.role == "both" else server.role,
            "--dtype": TORCH_DTYPES.get(server.convert_to or ""),
            "--quantization": "fp8" if server.convert_to == "fp8" else server.quantization,
            "--revision": server.revision,
            "--kv-cache-dtype": _KV_DTYPES.get(server.kv_dtype or ""),
            "--attention-backend": server.attention_backend,
            "--context-length": server.context_tokens,
            "--max-running-requests": server.requests * groups,
            "--chunked-prefill-size": server.prompt_tokens and server.prompt_tokens * groups,
            "--mem-fraction-static": server.memory_fraction,
            **(_build_eager_flags(server) if server.enforce_eager else {}),
            "--disable-overlap-schedule": not server.overlap_scheduling or None,
            "--trust-remote-code": server.trust_remote_code or None,
            "--enable-metrics": True,
        }
    )


def _build_eager_flags(server: Server) -> dict[str, Literal[True]]:
    if server.has_setting("--disable-decode-cuda-graph"):
        return {"--disable-decode-cuda-graph": True, "--disable-prefill-cuda-graph": True}
    return {"--disable-cuda-graph": True}


def _build_attention_dp_flags(server: Server) -> dict[str, int | Literal[True]]:
    groups = server.parallelism.attention_data_parallel
    if server.has_setting("--attn-dp-size"):
        return {"--attn-dp-size": groups, "--enable-dp-lm-head": True}
    return {"--dp-size": groups, "--enable-dp-attention": True, "--enable-dp-lm-head": True}


def _build_speculative_config(server: Server, speculation: Speculation) -> Config:
    config: Config = {"speculative_algorithm": METHODS[speculation.method].name}
    if speculation.checkpoint:
        config["speculative_draft_model_path"] = escape_operand(speculation.checkpoint)
        if server.convert_to == "fp8" and server.has_setting(
            "--speculative-draft-model-quantization"
        ):
            config["speculative_draft_model_quantization"] = "unquant"
    config |= _build_length_settings(speculation.method, speculation.draft_length)
    if speculation.options.draft_head_dtype:
        config["speculative_dspark_lm_head_dtype"] = speculation.options.draft_head_dtype
    if speculation.options.draft_token_map:
        config["speculative_token_map"] = escape_operand(speculation.options.draft_token_map)
    if speculation.tiers:
        config |= {"speculative_adaptive": True, "speculative_adaptive_config": SCHEDULE_FILE}
    return config


def _build_length_settings(method: Method, draft_length: int) -> Config:
    """Build the settings for `draft_length`. `num_draft_tokens` includes the target's token."""
    if key := METHODS[method].draft_length_key:
        return {key: draft_length}
    verified: Config = {
        "speculative_num_draft_tokens": DraftShape.count_verified_tokens(draft_length)
    }
    if MECHANISMS[method].head == "block":
        return verified
    if MECHANISMS[method].is_lookup:
        return verified | {"speculative_ngram_max_bfs_breadth": 1}
    return {"speculative_num_steps": draft_length, "speculative_eagle_topk": 1, **verified}


def _format_schedule(tiers: Tiers) -> str:
    """Format `tiers` as the adaptive config. Keys are lower bounds, and one candidate fixes D."""
    slots = {
        lowest: {"candidate_steps": [length]} for lowest, _, length in list_batch_ranges(tiers)
    }
    return json.dumps(slots) + "\n"
