"""The flags and the YAML file of `trtllm-serve` and of Dynamo's TensorRT-LLM worker."""

from itertools import count
from types import MappingProxyType
from typing import Literal

from draftwise.core.engines.backends.trtllm import TrtllmBackends
from draftwise.core.engines.version import Version
from draftwise.formats.commands.dialects.base import (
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
from draftwise.formats.commands.dialects.schedules import Schedule, parse_upper_bounds
from draftwise.formats.commands.dialects.unpriced_options import TRTLLM_OPTIONS, TRTLLM_VARIABLES
from draftwise.formats.launch.base import WorkerRole

# This engine's Eagle has always meant EAGLE-3.
_METHODS = {
    **{name: name for name in ("mtp", "eagle3", "dflash", "dspark", "ngram")},
    "eagle": "eagle3",
    "draft_target": "external",
    "drafttarget": "external",
    "sa": "suffix",
}
_ROLES: dict[str, WorkerRole] = {
    "context": "prefill",
    "generation": "decode",
    "prefill": "prefill",
    "decode": "decode",
}
_DEFAULT_MAX_BATCH_SIZE = 2048
_PAGED_DRAFT_BACKENDS = {"trtllm": "TRTLLM", "fa4": "FA4"}


class TrtllmDialect(Dialect):
    aliases = MappingProxyType(
        {
            "config": ("extra_llm_api_options", "extra_engine_args"),
            "model": ("model_path",),
            "tensor_parallel_size": ("tp_size",),
            "pipeline_parallel_size": ("pp_size",),
            "context_parallel_size": ("cp_size",),
            "moe_expert_parallel_size": ("ep_size", "expert_parallel_size"),
            "server_role": ("disaggregation_mode",),
            "cuda_graph_config": (),
            "disable_overlap_scheduler": (),
            "moe_config": (),
            "kv_cache_config": (),
            "kv_cache_config.dtype": ("kv_cache_dtype",),
            "kv_cache_config.free_gpu_memory_fraction": (
                "free_gpu_memory_fraction",
                "kv_cache_free_gpu_memory_fraction",
            ),
            "speculative_config.max_draft_len": ("speculative_config.num_nextn_predict_layers",),
            "speculative_config.speculative_model": ("speculative_config.speculative_model_dir",),
        }
    )
    mapping_keys = ("speculative_config",)
    allows_abbreviations = False
    uses_mpi = True
    needs_literal_config_flag = False
    config_override_keys = ("model_kwargs",)
    fields = MappingProxyType(
        {
            "model": ("model", "revision"),
            "parallelism": (
                "tensor_parallel_size",
                "moe_expert_parallel_size",
                "enable_attention_dp",
            ),
            "weight_dtype": ("dtype",),
            "kv_dtype": ("kv_cache_config.dtype",),
            "attention_backend": ("attn_backend",),
            "memory_fraction": ("kv_cache_config.free_gpu_memory_fraction",),
            "max_context_tokens": ("max_seq_len",),
            "max_requests": ("max_batch_size",),
            "max_step_tokens": ("max_num_tokens",),
            "trust_remote_code": ("trust_remote_code",),
        }
    )
    speculation_prefix = "speculative_config"
    drafter_keys = ("speculative_config.decoding_type", "speculative_config.speculative_model")
    sampling_key = "speculative_config.allow_advanced_sampling"
    prefix_hit_key = "speculative_config.context_recompute_tail"
    shape_keys = tuple(
        f"speculative_config.{key}"
        for key in (
            "max_draft_len",
            "max_total_draft_tokens",
            "block_size",
            "draft_len_schedule",
            "max_concurrency",
            "eagle_choices",
            "use_dynamic_tree",
            "dynamic_tree_max_topK",
        )
    )
    minimum_limits = MappingProxyType(
        {
            "max_num_tokens": MinimumLimit(
                "The drafts would leave too little of a step to prompts.", 8192
            )
        }
    )
    graph_requests_key = "cuda_graph_config.max_batch_size"
    graph_padding_key = "cuda_graph_config.enable_padding"
    unpriced_options = TRTLLM_OPTIONS
    unpriced_variables = TRTLLM_VARIABLES
    unmodelled = MappingProxyType(
        {
            "lora_config": "LoRA adapters",
            "model_kwargs": "changes to the model's config",
            "kv_cache_config.max_tokens": "a KV cache of fixed size",
            "speculative_config.draft_len_schedule": SCHEDULE_DESCRIPTION,
            "speculative_config.max_concurrency": SCHEDULE_DESCRIPTION,
            "speculative_config.use_relaxed_acceptance_for_thinking": (
                "acceptance that is forced or relaxed"
            ),
        }
    )

    def select_overriding_flags(self, version: Version | None) -> Literal["all", "nested", "none"]:
        """The file wins in 1.1 and 1.2, and 1.2 merges its `kv_cache_config` with the flags'."""
        if version is None or version >= (1, 3):
            return "all"
        return "nested" if version >= (1, 2) else "none"

    def has_transfer_connector(self, values: SettingReader) -> bool:
        return values.has_key("cache_transceiver_config")

    def is_config_key(self, spelling: str) -> bool:
        return "-" not in spelling and super().is_config_key(spelling)

    def read_setup(self, values: SettingReader) -> CommandSetup:
        gpus = values.get_count("tensor_parallel_size", "tensor_parallel") or 1
        groups = gpus if values.is_on("enable_attention_dp", "attention_data_parallel") else 1
        requests, unmodelled = values.get_count("max_batch_size", "max_requests"), list[str]()
        fraction_key = "kv_cache_config.free_gpu_memory_fraction"
        reuse_key = "kv_cache_config.enable_block_reuse"
        graph_requests, has_fixed_graphs = _read_graph_limit(values)
        return CommandSetup(
            model=values.get_name("model", "model"),
            tensor_parallel=gpus,
            expert_parallel=values.get_count("moe_expert_parallel_size", "expert_parallel") or 1,
            attention_data_parallel=groups,
            pipeline_and_context_size=(
                values.get_count("pipeline_parallel_size", "pipeline parallelism") or 1
            )
            * (values.get_count("context_parallel_size", "context parallelism") or 1),
            kv_dtype=read_kv_dtype(values, "kv_cache_config.dtype", unmodelled),
            attention_backend=resolve_attention_backend(
                values.get_string("attn_backend", "attention_backend"), TrtllmBackends, unmodelled
            ),
            draft_attention_backend=values.get_choice(
                "speculative_config.attention_backend", "", _PAGED_DRAFT_BACKENDS
            ),
            memory_fraction=values.get_fraction(fraction_key, "memory_fraction"),
            max_context_tokens=values.get_count("max_seq_len", "max_context_tokens"),
            max_requests=requests and requests * groups,
            max_step_tokens=values.get_count("max_num_tokens", "max_step_tokens"),
            graph_requests=graph_requests,
            has_fixed_graphs=has_fixed_graphs,
            is_float32=is_float32(values),
            enforce_eager=values.is_null("cuda_graph_config"),
            overlap_scheduling=not values.is_on("disable_overlap_scheduler", "overlap_scheduling"),
            speed_keys={
                "enforce_eager": ("cuda_graph_config",),
                "overlap_scheduling": ("disable_overlap_scheduler",),
            },
            trust_remote_code=values.is_on("trust_remote_code"),
            role=values.get_choice("server_role", "role", _ROLES),
            caches_prefixes=values.is_on(reuse_key) or not values.has_key(reuse_key),
            drafter=_read_drafter(values, requests or _DEFAULT_MAX_BATCH_SIZE),
            unmodelled=unmodelled,
        )


def _read_graph_limit(values: SettingReader) -> tuple[int | None, bool]:
    """Return the batch size up to which all have a graph, and whether the editor cannot raise it.

    Without padding, the default sizes have their first gap after 32.
    """
    has_padding = values.is_on("cuda_graph_config.enable_padding")
    if sizes := set(values.list_counts("cuda_graph_config.batch_sizes")):
        first_gap = next(size for size in count(1) if size not in sizes)
        return (max(sizes) if has_padding else first_gap - 1), True
    max_batch_size = values.get_count("cuda_graph_config.max_batch_size") or 128
    return (max_batch_size if has_padding else min(max_batch_size, 32)), False


def _read_schedule(values: SettingReader, draft_length: int | None, max_requests: int) -> Schedule:
    """Read `draft_len_schedule` or its shorthand `max_concurrency`, which exclude each other."""
    key, limit_key = "speculative_config.draft_len_schedule", "speculative_config.max_concurrency"
    # NGram reads the keys as lower bounds.
    is_ngram = (values.get_string("speculative_config.decoding_type") or "").lower() == "ngram"
    if is_ngram or values.has_key(key) == values.has_key(limit_key):
        return ()
    bounds = values.get_data(key) or {str(values.get_data(limit_key)): draft_length}
    return parse_upper_bounds(bounds, max_requests)


def _read_drafter(values: SettingReader, max_requests: int) -> CommandDrafter | None:
    if not values.has_key("speculative_config"):
        return None
    method = values.get_choice("speculative_config.decoding_type", "drafter", _METHODS)
    if method == "suffix" and values.get_count(
        "speculative_config.max_matching_ngram_size", "drafter"
    ):
        method = "ngram"
    checkpoint = values.get_name("speculative_config.speculative_model", "drafter")
    length = values.get_count("speculative_config.max_draft_len", "drafter")
    if values.has_key("speculative_config.eagle_choices") or values.is_on(
        "speculative_config.use_dynamic_tree"
    ):
        tokens = values.get_count("speculative_config.max_total_draft_tokens", "drafter")
        return CommandDrafter(method, checkpoint, tokens or length, length or 1)
    schedule = _read_schedule(values, length, max_requests)
    return CommandDrafter(method, checkpoint, length, schedule=schedule)
