"""The flags of SGLang's server, which Dynamo's SGLang worker takes too."""

from types import MappingProxyType

from draftwise.core.engines.backends.sglang import SglangBackends
from draftwise.core.engines.sglang import MAX_SPECULATIVE_REQUESTS
from draftwise.formats.commands.dialects.base import (
    HEAD_DTYPES,
    SCHEDULE_DESCRIPTION,
    CommandDrafter,
    CommandSetup,
    Dialect,
    MinimumLimit,
    SettingReader,
    is_float32,
    read_kv_dtype,
    resolve_attention_backend,
)
from draftwise.formats.commands.dialects.schedules import parse_adaptive_config
from draftwise.formats.commands.dialects.unpriced_options import SGLANG_OPTIONS, SGLANG_VARIABLES
from draftwise.formats.launch.base import WorkerRole
from draftwise.formats.launch.sglang import LONGER_CONTEXT_VARIABLE

_METHODS = {
    **{name: name for name in ("eagle", "eagle3", "dflash", "dspark", "ngram")},
    "standalone": "external",
    "nextn": "mtp",
}
_ROLES: dict[str, WorkerRole] = {"prefill": "prefill", "decode": "decode"}
_NGRAM_TOKENS, _NGRAM_BREADTH = 12, 10
_HEAD_DTYPE_KEY = "speculative_dspark_lm_head_dtype"


class SglangDialect(Dialect):
    aliases = MappingProxyType(
        {
            "config": (),
            "model": ("model_path",),
            "tp_size": ("tensor_parallel_size",),
            "pp_size": ("pipeline_parallel_size",),
            "dp_size": ("data_parallel_size",),
            "ep_size": ("expert_parallel_size", "ep"),
            "attn_dp_size": ("attention_data_parallel_size",),
            "attn_cp_size": ("attention_context_parallel_size",),
            "dcp_size": ("decode_context_parallel_size",),
            "moe_a2a_backend": (),
            "disaggregation_mode": (),
            "disable_radix_cache": (),
            "disable_cuda_graph": (),
            "disable_decode_cuda_graph": (),
            "disable_overlap_schedule": (),
            "speculative_token_map": (),
            _HEAD_DTYPE_KEY: (),
            "cuda_graph_bs": ("cuda_graph_bs_decode",),
            "cuda_graph_max_bs": ("cuda_graph_max_bs_decode",),
            "speculative_draft_model_path": ("speculative_draft_model",),
        }
    )
    fields = MappingProxyType(
        {
            "model": ("model", "revision"),
            "parallelism": (
                "tp_size",
                "ep_size",
                "attn_dp_size",
                "dp_size",
                "enable_dp_attention",
                "enable_dp_lm_head",
                "enable_ep_moe",
            ),
            "weight_dtype": ("dtype", "quantization"),
            "kv_dtype": ("kv_cache_dtype",),
            "attention_backend": (
                "attention_backend",
                "prefill_attention_backend",
                "decode_attention_backend",
            ),
            "memory_fraction": ("mem_fraction_static",),
            "max_context_tokens": ("context_length",),
            "max_requests": ("max_running_requests",),
            "max_step_tokens": ("chunked_prefill_size",),
            "trust_remote_code": ("trust_remote_code",),
        }
    )
    config_override_keys = ("json_model_override_args",)
    context_override_variable = LONGER_CONTEXT_VARIABLE
    drafter_needs_context_override = True
    true_variable_values = ("1", "true", "yes", "y", "on")
    speculation_prefix = "speculative_"
    drafter_keys = ("speculative_algorithm", "speculative_draft_model_path")
    shape_keys = tuple(
        f"speculative_{key}"
        for key in (
            "num_steps",
            "eagle_topk",
            "num_draft_tokens",
            "dflash_block_size",
            "dspark_block_size",
            "dspark_sps_table_path",
            "ngram_max_bfs_breadth",
            "ngram_min_bfs_breadth",
            "adaptive",
            "adaptive_config",
        )
    )
    minimum_limits = MappingProxyType(
        {
            "enable_dp_lm_head": MinimumLimit("Drafters need it under attention data parallelism."),
        }
    )
    graph_requests_key = "cuda_graph_max_bs"
    unpriced_options = SGLANG_OPTIONS
    unpriced_variables = SGLANG_VARIABLES
    unmodelled = MappingProxyType(
        {
            "cpu_offload_gb": "weights held in host memory",
            "dwdp_size": "experts that are fetched from other GPUs",
            "enable_lora": "LoRA adapters",
            "lora_paths": "LoRA adapters",
            "enable_two_batch_overlap": "two batches that overlap",
            "json_model_override_args": "changes to the model's config",
            "max_total_tokens": "a KV cache of fixed size",
            "prefill_attention_backend": "an attention backend for prefill alone",
            "decode_attention_backend": "an attention backend for decoding alone",
            "enable_prefill_cp": "context parallelism",
            "speculative_adaptive": SCHEDULE_DESCRIPTION,
            "speculative_accept_threshold_single": "acceptance that is forced or relaxed",
            "speculative_accept_threshold_acc": "acceptance that is forced or relaxed",
        }
    )

    def is_switch(self, key: str) -> bool:
        return key == "speculative_adaptive" or super().is_switch(key)

    def read_setup(self, values: SettingReader) -> CommandSetup:
        """Build the setup from `values`.

        `--dp-size` starts whole replicas, unless DP attention is enabled.
        """
        gpus = values.get_count("tp_size", "tensor_parallel") or 1
        has_dp_attention = values.is_on("enable_dp_attention", "attention_data_parallel")
        dp_size = (
            values.get_count("dp_size", "attention_data_parallel" if has_dp_attention else "") or 1
        )
        groups = values.get_count("attn_dp_size", "attention_data_parallel") or (
            dp_size if has_dp_attention else 1
        )
        has_full_expert_parallelism = any(
            map(values.is_on, ("moe_a2a_backend", "enable_ep_moe", "enable_deepep_moe"))
        )
        chunk = values.get_count("chunked_prefill_size", "max_step_tokens")
        unmodelled = [
            "context parallelism"
            for key in ("attn_cp_size", "dcp_size")
            if (values.get_count(key, "context parallelism") or 1) > 1
        ]
        model = values.get_name("model", "model")
        requests = values.get_count("max_running_requests", "max_requests")
        graph_requests, has_fixed_graphs = _read_graph_limit(values)
        eager_keys = _list_eager_keys(values)
        return CommandSetup(
            model=model,
            tensor_parallel=gpus,
            expert_parallel=gpus
            if has_full_expert_parallelism
            else values.get_count("ep_size", "expert_parallel") or 1,
            attention_data_parallel=groups,
            pipeline_and_context_size=values.get_count("pp_size", "pipeline parallelism") or 1,
            replicas=1 if has_dp_attention else dp_size,
            quantization=values.get_string("quantization", "weight_dtype"),
            kv_dtype=read_kv_dtype(values, "kv_cache_dtype", unmodelled),
            attention_backend=resolve_attention_backend(
                values.get_string("attention_backend", "attention_backend"),
                SglangBackends,
                unmodelled,
            ),
            memory_fraction=values.get_fraction("mem_fraction_static", "memory_fraction"),
            max_context_tokens=values.get_count("context_length", "max_context_tokens"),
            max_requests=requests,
            max_step_tokens=chunk and max(1, chunk // groups),
            graph_requests=graph_requests,
            has_fixed_graphs=has_fixed_graphs,
            is_float32=is_float32(values),
            enforce_eager=bool(eager_keys),
            overlap_scheduling=not values.is_on("disable_overlap_schedule", "overlap_scheduling"),
            draft_head_dtype=values.get_choice(_HEAD_DTYPE_KEY, "draft_head_dtype", HEAD_DTYPES),
            draft_token_map=values.get_name("speculative_token_map", "draft_token_map"),
            speed_keys={
                "enforce_eager": eager_keys,
                "overlap_scheduling": ("disable_overlap_schedule",),
                "draft_head_dtype": (_HEAD_DTYPE_KEY,),
                "draft_token_map": ("speculative_token_map",),
            },
            trust_remote_code=values.is_on("trust_remote_code"),
            is_pooling=values.is_on("is_embedding"),
            role=values.get_choice("disaggregation_mode", "role", _ROLES),
            caches_prefixes=not values.is_on("disable_radix_cache"),
            drafter=_read_drafter(values, model, (requests or MAX_SPECULATIVE_REQUESTS) // groups),
            unmodelled=unmodelled,
        )


def _list_eager_keys(values: SettingReader) -> tuple[str, ...]:
    """Return the keys that turn CUDA graphs off, if decoding has none."""
    switches = ("disable_cuda_graph", "disable_decode_cuda_graph")
    keys = [key for key in switches if values.is_on(key, "enforce_eager")]
    if values.get_string("cuda_graph_backend_decode", "enforce_eager") == "disabled":
        keys.append("cuda_graph_backend_decode")
    if keys and values.is_on("disable_prefill_cuda_graph"):
        keys.append("disable_prefill_cuda_graph")
    return tuple(keys)


def _read_graph_limit(values: SettingReader) -> tuple[int | None, bool]:
    """Return the most requests in a decode graph, and whether the editor cannot raise that."""
    if values.has_key("cuda_graph_bs"):
        return max(values.list_counts("cuda_graph_bs"), default=None), True
    return values.get_count("cuda_graph_max_bs"), False


def _read_drafter(
    values: SettingReader, model: str | None, max_requests: int
) -> CommandDrafter | None:
    if not values.has_key("speculative_algorithm"):
        return None
    method = values.get_choice("speculative_algorithm", "drafter", _METHODS)
    checkpoint = values.get_name("speculative_draft_model_path", "drafter")
    tokens = values.get_count("speculative_num_draft_tokens", "drafter")
    if method == "ngram":
        length = (tokens or _NGRAM_TOKENS) - 1
        breadth = values.get_count("speculative_ngram_max_bfs_breadth", "drafter") or _NGRAM_BREADTH
        return CommandDrafter(method, None, length, length if breadth > 1 else None)
    if method in ("dflash", "dspark"):
        tokens = tokens or values.get_count("speculative_dflash_block_size", "drafter")
        block = values.get_count("speculative_dspark_block_size", "drafter")
        return CommandDrafter(method, checkpoint, block or (tokens and tokens - 1))
    # EAGLE also runs a model's own MTP layers, from its checkpoint or from an export of them.
    is_export = any(part in (checkpoint or "").lower() for part in ("nextn", "mtp"))
    has_head = values.has_key("speculative_draft_model_path") and (
        not checkpoint or checkpoint != model
    )
    if method == "eagle" and (is_export or not has_head):
        method = "mtp"
    steps = values.get_count("speculative_num_steps", "drafter")
    if (values.get_count("speculative_eagle_topk", "drafter") or 1) > 1:
        return CommandDrafter(method, checkpoint, tokens and tokens - 1, steps or 1)
    if method in ("mtp", "eagle", "eagle3") and values.is_on("speculative_adaptive"):
        config = values.read_json_file("speculative_adaptive_config")
        schedule = parse_adaptive_config(config, max_requests)
        if longest := max((length for _, length in schedule), default=0):
            return CommandDrafter(method, checkpoint, longest, schedule=schedule)
    return CommandDrafter(method, checkpoint, steps)
