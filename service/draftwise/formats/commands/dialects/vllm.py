"""The flags of `vllm serve`, and those that Dynamo's vLLM worker adds."""

import re
from types import MappingProxyType

from draftwise.core.engines.backends.vllm import VllmBackends
from draftwise.core.values import LOOKUP_METHODS
from draftwise.formats.commands.dialects.base import (
    CONNECTOR_DESCRIPTION,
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
from draftwise.formats.commands.dialects.schedules import Schedule, parse_ranges
from draftwise.formats.commands.dialects.unpriced_options import VLLM_OPTIONS
from draftwise.formats.launch.base import WorkerRole
from draftwise.formats.launch.vllm import BACKEND_VARIABLE, LONGER_CONTEXT_VARIABLE

_METHODS = {
    **{name: name for name in ("mtp", "eagle", "eagle3", "dflash", "dspark", "ngram", "suffix")},
    "draft_model": "external",
    "ngram_gpu": "ngram",
    "[ngram]": "ngram",
}
# Without a method, vLLM inspects the checkpoint's name and config. Only the name is available here.
_METHOD_BY_NAME = {
    "eagle3": "eagle3",
    "eagle": "eagle",
    "dflash": "dflash",
    "dspark": "dspark",
    "mtp": "mtp",
    "-assistant": "mtp",
}
_ROLES: dict[str, WorkerRole] = {
    "kv_producer": "prefill",
    "kv_consumer": "decode",
    "prefill": "prefill",
    "decode": "decode",
}
# Other connectors offload the cache of an aggregated server.
_TRANSFER_CONNECTOR = re.compile(r"(Nixl|MoRIIO|Mooncake|P2pNccl)Connector")
_POOLING_KEYS = ("runner", "convert", "task")
_POOLING_VALUES = ("pooling", "embed", "embedding", "classify", "score", "reward")
_GRAPH_REASON = "Larger steps would run without a CUDA graph."
_FIXED_GRAPH_KEYS = ("cudagraph_capture_sizes",)
_GRAPH_MODE_KEY = "compilation_config.cudagraph_mode"
_HEAD_DTYPE_KEY = "speculative_config.draft_lm_head_quantization"
_ADAPTIVE_KEY = "speculative_config.enable_adaptive_verification"


class VllmDialect(Dialect):
    aliases = MappingProxyType(
        {
            "config": (),
            "tensor_parallel_size": ("-tp",),
            "pipeline_parallel_size": ("-pp",),
            "data_parallel_size": ("-dp",),
            "enable_expert_parallel": ("-ep",),
            "decode_context_parallel_size": ("-dcp",),
            "prefill_context_parallel_size": ("-pcp",),
            "quantization": ("-q",),
            "gpu_memory_utilization": ("device_memory_utilization",),
            "enable_prefix_caching": (),
            "enforce_eager": (),
            "optimization_level": ("-O",),
            "async_scheduling": (),
            _HEAD_DTYPE_KEY: (),
            _ADAPTIVE_KEY: (),
            "attention_config": ("-ac",),
            "attention_backend": ("attention_config.backend",),
            "compilation_config": ("-cc",),
            "max_cudagraph_capture_size": (
                "compilation_config.max_cudagraph_capture_size",
                "cuda_graph_sizes",
            ),
            "cudagraph_capture_sizes": ("compilation_config.cudagraph_capture_sizes",),
            "speculative_config": ("-sc",),
            "speculative_config.method": ("spec_method",),
            "speculative_config.model": ("spec_model", "speculative_model"),
            "speculative_config.num_speculative_tokens": ("spec_tokens", "num_speculative_tokens"),
        }
    )
    mapping_keys = (
        "speculative_config",
        "compilation_config",
        "kv_transfer_config",
        "attention_config",
    )
    has_json_mappings = True
    fields = MappingProxyType(
        {
            "model": ("model", "revision"),
            "parallelism": ("tensor_parallel_size", "data_parallel_size", "enable_expert_parallel"),
            "weight_dtype": ("dtype", "quantization"),
            "kv_dtype": ("kv_cache_dtype",),
            "attention_backend": ("attention_backend",),
            "memory_fraction": ("gpu_memory_utilization",),
            "max_context_tokens": ("max_model_len",),
            "max_requests": ("max_num_seqs",),
            "max_step_tokens": ("max_num_batched_tokens",),
            "trust_remote_code": ("trust_remote_code",),
        }
    )
    backend_variable = BACKEND_VARIABLE
    config_override_keys = ("hf_overrides", "rope_scaling")
    context_override_variable = LONGER_CONTEXT_VARIABLE
    true_variable_values = ("1", "true")
    speculation_prefix = "speculative_config"
    drafter_keys = ("speculative_config.method", "speculative_config.model")
    shape_keys = tuple(
        f"speculative_config.{key}"
        for key in (
            "num_speculative_tokens",
            "num_speculative_tokens_per_batch_size",
            "speculative_token_tree",
            "disable_by_batch_size",
        )
    )
    minimum_limits = MappingProxyType(
        {
            "max_num_batched_tokens": MinimumLimit(
                "The drafts would leave too little of a step to prompts.", 0, ("all2all_backend",)
            ),
            "max_cudagraph_capture_size": MinimumLimit(_GRAPH_REASON, 512, _FIXED_GRAPH_KEYS),
            "compilation_config.max_decode_cudagraph_capture_requests": MinimumLimit(
                _GRAPH_REASON, 0, _FIXED_GRAPH_KEYS
            ),
            "compilation_config.max_decode_cudagraph_capture_tokens": MinimumLimit(
                _GRAPH_REASON, 0, _FIXED_GRAPH_KEYS
            ),
        }
    )
    unpriced_options = VLLM_OPTIONS
    unmodelled = MappingProxyType(
        {
            "cudagraph_capture_sizes": "its own list of CUDA graph sizes",
            "cpu_offload_gb": "weights held in host memory",
            "offload_group_size": "weights held in host memory",
            "enable_lora": "LoRA adapters",
            "enable_dbo": "two batches that overlap",
            "attention_config.backend_per_kind": "an attention backend for each kind of layer",
            "attention_config.flash_attn_version": "a fixed version of FlashAttention",
            "hf_overrides": "changes to the model's config",
            "kv_cache_memory_bytes": "a KV cache of fixed size",
            "num_gpu_blocks_override": "a KV cache of fixed size",
            "speculative_config.num_speculative_tokens_per_batch_size": SCHEDULE_DESCRIPTION,
            "speculative_config.disable_by_batch_size": SCHEDULE_DESCRIPTION,
        }
    )

    def has_transfer_connector(self, values: SettingReader) -> bool:
        keys = ("kv_connector", "kv_connector_extra_config.connectors")
        connectors = (
            values.get_string(f"kv_transfer_config.{key}")
            or values.get_data(f"kv_transfer_config.{key}")
            for key in keys
        )
        return any(_TRANSFER_CONNECTOR.search(str(connector)) for connector in connectors)

    def get_default_limit(self, key: str, setup: CommandSetup) -> int:
        """Return the default of `key`.

        Older releases capture at most twice as many tokens as requests.
        """
        limit = super().get_default_limit(key, setup)
        if key == "max_cudagraph_capture_size" and setup.max_requests:
            return min(limit, 2 * setup.max_requests // setup.attention_data_parallel)
        return limit

    def resolve_key(self, spelling: str) -> tuple[str, bool]:
        """Resolve `spelling`, treating `--disable-x` as `--no-enable-x`."""
        key, negated = super().resolve_key(spelling)
        opposite = key.replace("disable_", "enable_", 1)
        is_opposite = key.startswith("disable_") and self.is_config_key(opposite)
        return (opposite, not negated) if is_opposite else (key, negated)

    def read_setup(self, values: SettingReader) -> CommandSetup:
        groups = values.get_count("data_parallel_size", "attention_data_parallel") or 1
        gpus = groups * (values.get_count("tensor_parallel_size", "tensor_parallel") or 1)
        requests = values.get_count("max_num_seqs", "max_requests")
        unmodelled = []
        if (
            values.get_count("decode_context_parallel_size", "decode context parallelism") or 1
        ) > 1:
            unmodelled.append("decode context parallelism")
        if values.get_string("speculative_config.rejection_sample_method") in ("synthetic", "fly"):
            unmodelled.append("acceptance that is forced or relaxed")
        if (
            values.get_string("kv_transfer_config.kv_role") == "kv_both"
            and _read_role(values) is None
        ):
            unmodelled.append(CONNECTOR_DESCRIPTION)
        backend, variable = values.get_string("attention_backend", "attention_backend"), None
        if not values.has_key("attention_backend"):
            variable = values.get_variable(BACKEND_VARIABLE, "attention_backend")
        if (values.get_string(_GRAPH_MODE_KEY) or "").upper() in ("PIECEWISE", "1"):
            unmodelled.append("decoding in piecewise CUDA graphs")
        eager_keys = _list_eager_keys(values)
        graph_tokens, has_fixed_graphs = _read_graph_limit(values)
        return CommandSetup(
            model=values.get_name("model", "model"),
            tensor_parallel=gpus,
            expert_parallel=gpus
            if values.is_on("enable_expert_parallel", "expert_parallel")
            else 1,
            attention_data_parallel=groups,
            pipeline_and_context_size=(
                values.get_count("pipeline_parallel_size", "pipeline parallelism") or 1
            )
            * (values.get_count("prefill_context_parallel_size", "context parallelism") or 1),
            quantization=values.get_string("quantization", "weight_dtype"),
            kv_dtype=read_kv_dtype(values, "kv_cache_dtype", unmodelled),
            attention_backend=resolve_attention_backend(
                backend or variable, VllmBackends, unmodelled
            ),
            is_backend_from_variable=bool(variable),
            memory_fraction=values.get_fraction("gpu_memory_utilization", "memory_fraction"),
            max_context_tokens=values.get_count("max_model_len", "max_context_tokens"),
            max_requests=requests and requests * groups,
            max_step_tokens=values.get_count("max_num_batched_tokens", "max_step_tokens"),
            graph_tokens=graph_tokens,
            has_fixed_graphs=has_fixed_graphs,
            is_float32=is_float32(values),
            enforce_eager=bool(eager_keys),
            overlap_scheduling=values.may_be_on("async_scheduling")
            or not values.has_key("async_scheduling"),
            draft_head_dtype=values.get_choice(_HEAD_DTYPE_KEY, "draft_head_dtype", HEAD_DTYPES),
            adaptive_verification=values.is_on(_ADAPTIVE_KEY, "adaptive_verification"),
            speed_keys={
                "enforce_eager": eager_keys,
                "overlap_scheduling": ("async_scheduling",),
                "draft_head_dtype": (_HEAD_DTYPE_KEY,),
                "adaptive_verification": (_ADAPTIVE_KEY,),
            },
            trust_remote_code=values.is_on("trust_remote_code"),
            is_pooling=any(values.get_string(key) in _POOLING_VALUES for key in _POOLING_KEYS),
            role=_read_role(values),
            caches_prefixes=values.is_on("enable_prefix_caching")
            or not values.has_key("enable_prefix_caching"),
            drafter=_read_drafter(values, requests),
            unmodelled=unmodelled,
        )


def _read_role(values: SettingReader) -> WorkerRole | None:
    for flag, role in _ROLES.items():
        if values.is_on(f"is_{flag}_worker"):
            return role
    return values.get_choice("disaggregation_mode", "role", _ROLES) or values.get_choice(
        "kv_transfer_config.kv_role", "role", _ROLES
    )


def _list_eager_keys(values: SettingReader) -> tuple[str, ...]:
    """Return the keys that turn CUDA graphs off. An explicit mode overrides that of `-O0`."""
    mode = (values.get_string(_GRAPH_MODE_KEY) or "").upper()
    is_default_mode = mode in ("", "NONE", "0")
    is_eager = {
        "enforce_eager": values.is_on("enforce_eager", "enforce_eager"),
        _GRAPH_MODE_KEY: mode in ("NONE", "0"),
        "-O0": is_default_mode and values.has_key("-O0"),
        "optimization_level": is_default_mode
        and values.get_string("optimization_level", "enforce_eager") == "0",
    }
    return tuple(key for key, value in is_eager.items() if value)


def _read_graph_limit(values: SettingReader) -> tuple[int | None, bool]:
    """Return the most tokens in a decode graph, and whether the editor cannot raise that."""
    if values.has_key("cudagraph_capture_sizes"):
        return max(values.list_counts("cudagraph_capture_sizes"), default=None), True
    # Release 0.11.0's --cuda-graph-sizes takes either a maximum or a list.
    if len(sizes := values.list_counts("max_cudagraph_capture_size")) > 1:
        return max(sizes), True
    decode_tokens = values.get_count("compilation_config.max_decode_cudagraph_capture_tokens")
    return decode_tokens or values.get_count("max_cudagraph_capture_size"), False


def _read_schedule(
    values: SettingReader, draft_length: int | None, max_requests: int | None
) -> Schedule:
    if draft_length is None or values.has_key("speculative_config.disable_by_batch_size"):
        return ()
    ranges = values.get_data("speculative_config.num_speculative_tokens_per_batch_size")
    return parse_ranges(ranges, draft_length, max_requests)


def _read_drafter(values: SettingReader, max_requests: int | None) -> CommandDrafter | None:
    if not values.has_key("speculative_config"):
        return None
    values.get_string("speculative_config", "drafter")
    checkpoint = values.get_name("speculative_config.model", "drafter")
    method_name, name = (
        values.get_string("speculative_config.method", "drafter"),
        (checkpoint or "").lower(),
    )
    if method_name is not None:
        method = "mtp" if method_name.endswith("_mtp") else _METHODS.get(method_name)
    elif values.has_key("speculative_config.method") or not checkpoint:
        method = None
    else:
        by_name = (method for part, method in _METHOD_BY_NAME.items() if part in name)
        method = "ngram" if _METHODS.get(name) == "ngram" else next(by_name, "external")
    length = values.get_count("speculative_config.num_speculative_tokens", "drafter")
    is_tree = values.has_key("speculative_config.speculative_token_tree")
    return CommandDrafter(
        method,
        None if method in LOOKUP_METHODS else checkpoint,
        length,
        length if is_tree else None,
        _read_schedule(values, length, max_requests),
    )
