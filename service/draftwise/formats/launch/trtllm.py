"""The writer of `trtllm-serve` commands and their YAML files."""

import json
import re
from collections.abc import Iterator

from draftwise.core.engines.methods.trtllm import METHODS, is_greedy_only
from draftwise.core.engines.support.rules import Support
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.drafters import BLOCK_METHODS, MECHANISMS
from draftwise.core.values import Method, ResponseWarning
from draftwise.formats.launch.base import (
    TORCH_DTYPES,
    UNNAMED_MODEL,
    Command,
    Config,
    Server,
    Speculation,
    Writer,
    build_flags,
    escape_operand,
    is_path,
    prepend_environment,
)

CONFIG_FILE = "trtllm.yaml"
BASELINE_FILE = "trtllm-baseline.yaml"
PREFILL_FILES = "trtllm-prefill.yaml", "trtllm-prefill-baseline.yaml"

# Without it, a block drafter on a decode worker starts with nothing of the prompt.
_SHARED_DRAFT_CACHE = "TRTLLM_DISAGG_SHARED_DRAFT_KV=1"
# Without the first, a request's temperature is ignored. Without the second, a request with a
# repetition, presence or frequency penalty is rejected. The baseline serves both.
_SAMPLING_KEYS = ("allow_advanced_sampling", "enable_penalty")
_WHOLE_PROMPT = -1
_NOT_ASCII = re.compile(r"[^ -~]")
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


class TrtllmWriter(Writer):
    routing = (
        "Start the prefill and decode workers on GPUs of their own, each with a --host and --port"
        " that the others can reach. Send requests to trtllm-serve disaggregated, whose config"
        " lists them as context_servers and generation_servers."
    )
    prefill_always_speculates = True

    def find_transfer_error(
        self, prefill: Parallelism, decode: Parallelism, support: Support
    ) -> None:
        return None

    def get_multi_node_advice(self, server: Server) -> str:
        return "Start it under MPI or Slurm, through trtllm-llmapi-launch."

    def build_command(self, server: Server, speculation: Speculation | None) -> Command:
        options = _build_options(server)
        is_prefill = server.role == "prefill"
        file, baseline_file = PREFILL_FILES if is_prefill else (CONFIG_FILE, BASELINE_FILE)
        if speculation is None:
            return Command(
                _build_argv(server, baseline_file), None, {baseline_file: _format_yaml(options)}
            )
        config = _build_speculative_config(server, speculation)
        if not server.has_setting("speculative_model"):
            config = _convert_to_legacy_config(config, speculation)
            mechanism = MECHANISMS[speculation.method]
            if mechanism.is_standalone or mechanism.is_lookup:
                options["disable_overlap_scheduler"] = True
        files = {file: _format_yaml(options | {"speculative_config": config})}
        shares_cache = server.role != "both" and speculation.method in BLOCK_METHODS
        argv = prepend_environment([_SHARED_DRAFT_CACHE] * shares_cache, _build_argv(server, file))
        return Command(argv, config, files, tuple(_check_speculation(server, speculation)))


def _build_argv(server: Server, file: str) -> list[str]:
    could_be_subcommand = "/" not in server.model and server.model != UNNAMED_MODEL
    program = ["trtllm-serve", "serve"] if could_be_subcommand else ["trtllm-serve"]
    settings = build_flags(
        {
            "--tp_size": server.parallelism.gpus,
            "--ep_size": server.parallelism.expert_parallel if server.has_experts else None,
            "--max_seq_len": server.context_tokens,
            "--max_batch_size": server.requests,
            "--max_num_tokens": server.step_tokens,
            "--trust_remote_code": server.trust_remote_code or None,
            "--config" if server.has_setting("--config") else "--extra_llm_api_options": file,
        }
    )
    return [*program, escape_operand(server.model), *settings]


def _build_options(server: Server) -> Config:
    options: Config = {
        "enable_chunked_prefill": True,
        "cuda_graph_config": {"enable_padding": True, "max_batch_size": server.requests},
    }
    if server.parallelism.attention_data_parallel > 1:
        options["enable_attention_dp"] = True
        if server.has_experts and server.role == "both":
            options["attention_dp_config"] = {"enable_balance": True}
    if server.role != "both":
        transceiver: Config = {"backend": "DEFAULT", "max_tokens_in_buffer": server.context_tokens}
        options["cache_transceiver_config"] = transceiver
    if server.enforce_eager:
        options["cuda_graph_config"] = None
    if server.role == "prefill" or not server.overlap_scheduling:
        options["disable_overlap_scheduler"] = True
    if server.revision:
        options["revision"] = server.revision
    if server.convert_to:
        options["dtype"] = TORCH_DTYPES[server.convert_to]
    cache: Config = {"dtype": server.kv_dtype} if server.kv_dtype else {}
    if server.memory_fraction:
        cache["free_gpu_memory_fraction"] = server.memory_fraction
    if cache:
        options["kv_cache_config"] = cache
    return options | (server.config_overrides or {})


def _build_speculative_config(server: Server, speculation: Speculation) -> Config:
    spec = METHODS[speculation.method]
    config: Config = {
        "decoding_type": spec.name,
        **dict(spec.settings),
        "max_draft_len": speculation.draft_length,
    }
    if speculation.checkpoint:
        config["speculative_model"] = speculation.checkpoint
    if spec.has_fixed_block:
        config["block_size"] = speculation.draft_length
    if speculation.tiers:
        config["draft_len_schedule"] = _build_schedule(speculation)
    if spec.has_context_buffer and server.draft_attention_backend:
        config["attention_backend"] = server.draft_attention_backend
    if server.has_prefix_hits and _can_recompute(server, speculation.method):
        config["context_recompute_tail"] = _WHOLE_PROMPT
    return config | dict.fromkeys(filter(server.has_setting, _SAMPLING_KEYS), True)


def _convert_to_legacy_config(config: Config, speculation: Speculation) -> Config:
    """Convert `config` to the keys and decoding types of 1.1 and 1.2."""
    spec = METHODS[speculation.method]
    keys = {"speculative_model": "speculative_model_dir", "max_draft_len": spec.legacy_length_key}
    renamed = {keys.get(key, key): value for key, value in config.items()}
    return renamed | {"decoding_type": spec.legacy_name}


def _check_speculation(server: Server, speculation: Speculation) -> Iterator[ResponseWarning]:
    """Warn where the release needs the user's action, or does not run `speculation` in full."""
    method, checkpoint, engine = speculation.method, speculation.checkpoint, server.support.title
    spec, title = METHODS[method], MECHANISMS[method].title
    loads_hub_id = server.has_setting("speculative_model") and not spec.needs_local_directory
    if checkpoint and not (is_path(checkpoint) or loads_hub_id):
        message = (
            f"{engine} reads this drafter from a local directory. Download {checkpoint} into a"
            " directory of that name, under the working directory."
        )
        yield ResponseWarning(code="launch_needs_download", message=message)
    if is_greedy_only(server.support.version, method):
        message = (
            f"With {title}, {engine} may decode greedily whatever temperature a request sets. If"
            f" requests sample, use release {spec.samples_since} or later."
        )
        yield ResponseWarning(code="launch_greedy_only", message=message)
    if server.has_prefix_hits and method in BLOCK_METHODS and not _can_recompute(server, method):
        message = (
            f"In {engine}, {title} does not see the cached part of a prompt, so its acceptance"
            " will be lower than predicted. Measure it with your prefix hits."
        )
        yield ResponseWarning(code="launch_drafter_misses_prompt", message=message)
    if (
        server.role == "decode"
        and spec.has_context_buffer
        and server.draft_attention_backend != "TRTLLM"
    ):
        message = (
            f"On a decode worker, {title} receives the prompt's cache only with"
            " speculative_config.attention_backend TRTLLM on both sides, which needs SM100."
            " Without it, acceptance will be lower than predicted."
        )
        yield ResponseWarning(code="launch_drafter_misses_prompt", message=message)


def _can_recompute(server: Server, method: Method) -> bool:
    return METHODS[method].can_recompute_hits and server.has_setting("context_recompute_tail")


def _build_schedule(speculation: Speculation) -> Config:
    """Build `draft_len_schedule`. Keys are upper bounds, and speculation is off above the last.

    The first tier must have the longest D, as it does in a schedule that never rises.
    """
    tiers = list(speculation.tiers)
    while tiers[-1][1] == 0:
        tiers.pop()
    return {str(highest): length for highest, length in tiers}


def _format_yaml(mapping: Config, indent: str = "") -> str:
    """Format `mapping` as YAML. Keys are unquoted, so that a schedule's parse as numbers."""
    lines = []
    for key, value in mapping.items():
        if isinstance(value, dict):
            lines.append(f"{indent}{key}:\n{_format_yaml(value, indent + '  ')}")
        else:
            lines.append(
                f"{indent}{key}:"
                f" {_quote_yaml_string(value) if isinstance(value, str) else json.dumps(value)}\n"
            )
    return "".join(lines)


def _quote_yaml_string(text: str) -> str:
    """Quote `text` as JSON with YAML's escapes for non-ASCII characters.

    YAML does not join surrogate pairs, and folds Unicode line breaks.
    """
    return _NOT_ASCII.sub(lambda match: f"\\U{ord(match[0]):08x}", _encode_json(text))
