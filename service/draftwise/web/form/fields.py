"""The fields that several jobs share, each with its request path."""

from typing import get_args

from draftwise.core.dtypes import KvDtype, WeightDtype
from draftwise.core.engines import ENGINES
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.text import Domain, Repetition
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.schema.request import RecommendRequest
from draftwise.web.form.field import (
    Field,
    Group,
    Kind,
    build_input,
    build_select,
    build_switch,
    require,
    show_only_for,
)
from draftwise.web.form.model_fields import BASE_MODEL, GPU, MODEL_FIELDS
from draftwise.web.formatting import format_method


def _build_workload_field(name: str, label: str, kind: Kind = "number", hint: str = "") -> Field:
    return build_input(
        f"workload.{name}", label, kind, f"{Workload.model_fields[name].default:g}", hint
    )


def _build_options(values: object) -> dict[str, str]:
    """Return select options for the `Literal` type `values`, each labelled by itself."""
    return {value: value for value in get_args(values)}


def _build_prefill_field(name: str, label: str, placeholder: str) -> Field:
    return build_input(
        f"deployment.prefill.{name}", label, "count", placeholder, name=f"prefill_{name}"
    )


_ENGINES: dict[str, str] = {name: engine.title for name, engine in ENGINES.items()}
_RATE_PATH = "workload.request_rate_per_s"
_DEFAULT_MAX_DRAFT_LENGTH = str(RecommendRequest.model_fields["max_draft_length"].default)

METHODS: dict[str, str] = {name: format_method(name) for name in MECHANISMS}

(ENGINE,) = show_only_for(
    ["catalog", "config"], build_select("deployment.engine", "Engine", _ENGINES)
)
LOAD_FIELDS = (
    build_switch("load", "Load as"),
    *show_only_for(["concurrency"], _build_workload_field("concurrency", "Concurrency", "count")),
    *show_only_for(
        ["rate"],
        require(
            build_input(_RATE_PATH, "Requests a second", "number"),
            "Give the rate, or choose Concurrency.",
        ),
    ),
)
TPOT_LIMIT = build_input("tpot_limit_ms", "Limit, ms a token", "number", "none")
TENSOR_PARALLEL = build_input(
    "deployment.tensor_parallel", "GPUs per replica", "count", "automatic"
)
TEXT_FIELDS = (
    _build_workload_field("input_tokens", "Input tokens", "count"),
    _build_workload_field("output_tokens", "Output tokens", "count"),
    build_select("workload.domain", "Domain", _build_options(Domain)),
)
OBJECTIVE = build_select(
    "objective", "Objective", {"latency": "latency", "throughput": "throughput"}
)
SCOPE = build_input("scope", "Scope of stored observations", "text", "default", wide=True)
RECOMMEND_FIELDS = (
    *MODEL_FIELDS,
    GPU,
    ENGINE,
    *LOAD_FIELDS,
    TENSOR_PARALLEL,
    *TEXT_FIELDS,
    OBJECTIVE,
)
"""The main fields of a POST /recommend body."""

_SWITCH_OPTIONS = {"": "default", "true": "on", "false": "off"}
_SERVING = (
    build_input("deployment.engine_version", "Engine version", "text", "newest known"),
    build_select(
        "deployment.weight_dtype", "Weights", {"": "as published", **_build_options(WeightDtype)}
    ),
    build_select("deployment.kv_dtype", "KV cache", {"": "default", **_build_options(KvDtype)}),
    build_input("deployment.attention_backend", "Attention backend", "text", "automatic"),
    build_input("deployment.expert_parallel", "Expert parallel", "count", "1"),
    build_input("deployment.attention_data_parallel", "Attention data parallel", "count", "1"),
    build_select("deployment.enforce_eager", "Eager mode", _SWITCH_OPTIONS),
    build_select("deployment.overlap_scheduling", "Overlap scheduling", _SWITCH_OPTIONS),
    build_select("deployment.adaptive_verification", "Adaptive verification", _SWITCH_OPTIONS),
    build_select(
        "deployment.draft_head_dtype",
        "Draft output head",
        {"": "default", "fp8": "fp8", "nvfp4": "nvfp4"},
    ),
    build_input("deployment.draft_token_map", "Draft token map", "text", "none"),
    build_input("deployment.draft_vocab_size", "Tokens in the map", "count", "automatic"),
    build_select(
        "deployment.trust_remote_code", "Remote code", {"": "not allowed", "true": "allowed"}
    ),
)
_WORKERS = (
    build_select("deployment.role", "Role", {"": "prefill and decode", "decode": "decode worker"}),
    _build_prefill_field("tensor_parallel", "Prefill GPUs", "not priced"),
    _build_prefill_field("expert_parallel", "Prefill expert parallel", "1"),
    _build_prefill_field("attention_data_parallel", "Prefill data parallel", "1"),
)
_LIMITS = (
    build_input("deployment.memory_fraction", "Memory fraction", "number", "the engine's"),
    build_input("deployment.kv_cache_gib", "Logged cache, GiB", "number", "estimated"),
    build_input("deployment.max_context_tokens", "Context limit", "count", "none"),
    build_input("deployment.max_requests", "Request limit", "count", "none"),
    build_input("deployment.max_step_tokens", "Tokens per step", "count", "the engine's"),
)
_TRAFFIC = (
    _build_workload_field("temperature", "Temperature"),
    build_select("workload.repetition", "Repetition", _build_options(Repetition)),
    _build_workload_field("prefix_cache_hit_rate", "Prefix cache hit rate"),
    _build_workload_field("shared_prefix_tokens", "Shared prefix tokens", "count"),
    _build_workload_field("input_tokens_sd", "Input spread", "count", "Standard deviation."),
    _build_workload_field("output_tokens_sd", "Output spread", "count", "Standard deviation."),
    build_input("workload.total_requests", "Total requests", "count", "steady load"),
    _build_workload_field("burstiness", "Burstiness", hint="Under 1 is burstier."),
)
_DRAFTER = (
    require(
        build_select("drafters.0.method", "Mechanism", {"": "compare all", **METHODS}),
        checkpoint="Choose the mechanism of that checkpoint.",
        drafter_config="Choose the mechanism of that config.",
        acceptance_length="Choose the mechanism that was measured.",
    ),
    build_input("max_draft_length", "Longest D", "count", _DEFAULT_MAX_DRAFT_LENGTH),
    build_input(
        "drafters.0.checkpoint",
        "Checkpoint",
        "text",
        "the best one known",
        "Choose a mechanism to name its checkpoint or give an AL.",
        wide=True,
    ),
    build_input("drafters.0.hf_config", "Drafter's config.json", "json", name="drafter_config"),
    require(
        build_input(
            "drafters.0.acceptance",
            "Measured AL",
            "number",
            hint="From 1 to 1 + D.",
            name="acceptance_length",
        ),
        draft_length="Give the AL that was measured at that D.",
    ),
    require(
        build_input("drafters.0.acceptance.draft_length", "Measured at D", "count"),
        acceptance_length="Give the D at which the AL was measured.",
    ),
)
DEPLOYMENT_GROUPS = (
    Group("Formats and parallelism", _SERVING),
    Group("Memory and the server's limits", _LIMITS),
    Group("Disaggregated serving", _WORKERS, "The deployment above is then one decode worker."),
    Group("More about the traffic", _TRAFFIC),
)
RECOMMEND_GROUPS = (
    *DEPLOYMENT_GROUPS,
    Group("Drafter and acceptance", (*_DRAFTER, BASE_MODEL, SCOPE)),
)
"""The remaining fields of a POST /recommend body."""
