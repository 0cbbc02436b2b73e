"""Speculative options that predictions omit, with the values that leave an option at its default.

From `SpeculativeConfig` of vLLM 0.36, `arg_groups/fields/spec.py` of SGLang 1.0.2 and
`llmapi/llm_args.py` of TensorRT-LLM 1.4.
"""

from collections.abc import Mapping

from pydantic import JsonValue

Options = Mapping[str, tuple[JsonValue, ...]]


def _build_options(prefix: str, names: str, **defaults: tuple[JsonValue, ...]) -> Options:
    """Build the table of the space-separated `names`, which are off if false, and of `defaults`."""
    options = dict.fromkeys(names.split(), (False,)) | defaults
    return {prefix + name: values for name, values in options.items()}


VLLM_OPTIONS = _build_options(
    "speculative_config.",
    "draft_temperature_scale fly_window_size fly_entropy_threshold fly_entropy_top_k"
    " synthetic_acceptance_length synthetic_acceptance_rates quantization kv_cache_dtype"
    " draft_tensor_parallel_size draft_decode_context_parallel_size draft_enable_eplb moe_backend"
    " attention_backend use_local_argmax_reduction dspark_draft_topk suffix_decoding_max_tree_depth"
    " prefill_skip_draft_verification speculator_options enforce_eager parallel_drafting"
    " use_heterogeneous_vocab",
    draft_sample_method=("greedy",),
    rejection_sample_method=("standard", "strict"),
    xpress_topc=(),
    index_share_for_mtp_iteration=(),
    suffix_decoding_corpus_tokens=(),
    suffix_decoding_max_cached_requests=(),
)
SGLANG_OPTIONS = {
    "uno_lora_path": (),
    **_build_options(
        "speculative_",
        "dspark_sps_table_path dspark_confidence_sts_path dspark_align_verify_tokens_to_graph_tier"
        " ngram_external_corpus_path ngram_external_sam_budget token_map_record"
        " token_map_record_path token_map_size use_rejection_sampling use_block_verification"
        " draft_kv_cache_dtype draft_window_size draft_sink_size domino_candidate_pool_size"
        " dfly_block_size clover_accept_rule clover_accept_ratio clover_accept_delta"
        " draft_attention_backend moe_runner_backend moe_a2a_backend",
        ngram_match_type=("BFS",),
        draft_model_quantization=("unquant",),
        attention_mode=("prefill",),
    ),
}
SGLANG_VARIABLES: Options = {
    "SGLANG_RAGGED_VERIFY_MODE": ("static",),
    "SGLANG_DISABLE_SM120_DRAFT_LM_HEAD_NVFP4": ("0", "false"),
}
TRTLLM_OPTIONS = _build_options(
    "speculative_config.",
    "sa_config enable_confidence_scheduling confidence_cost_table_path confidence_calibration_path"
    " confidence_min_predicted_gain acceptance_rate_window_size acceptance_rate_threshold"
    " acceptance_window relaxed_topk relaxed_delta use_rejection_sampling advanced_sampling_mode"
    " enable_global_pool global_pool_size use_mtp_vanilla moe_backend",
    # These values are priced: the whole prompt, and the backends of launch commands.
    context_recompute_tail=(0, -1),
    attention_backend=("AUTO", "VANILLA", "TRTLLM", "FA4"),
)
TRTLLM_VARIABLES: Options = {"TRTLLM_DSPARK_LINEAR_BACKEND": ()}
