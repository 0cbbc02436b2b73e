"""Build a launch command's server settings, and warn where they need the user's action."""

from collections.abc import Iterator
from math import inf

from draftwise.advisor.launch.checkpoint import select_checkpoint
from draftwise.advisor.launch.dispatch import configure_dispatch
from draftwise.advisor.scenario import Scenario
from draftwise.core.dtypes import KvDtype
from draftwise.core.model.layers import LatentAttention
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.serving.sizing import NODE_GPUS
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import ResponseWarning
from draftwise.formats.launch import WRITERS
from draftwise.formats.launch.base import Config, Server, Writer


def build_server(scenario: Scenario, config: ServerConfig) -> Server:
    replica, limits = config.replica, config.replica.limits
    engine, parallelism = replica.engine, replica.parallelism
    requests = (limits.max_requests or 1) // parallelism.attention_data_parallel
    kv_dtype, writer = _select_kv_dtype(scenario), WRITERS[replica.deployment.engine]
    checkpoint = select_checkpoint(scenario)
    server = Server(
        model=checkpoint.name,
        revision=checkpoint.revision,
        quantization=checkpoint.quantization,
        parallelism=parallelism,
        has_experts=bool(replica.target.stack.moes),
        convert_to=scenario.startup.conversion,
        kv_dtype=kv_dtype if kv_dtype in writer.kv_dtypes else None,
        context_tokens=limits.max_context_tokens or 0,
        requests=requests,
        step_tokens=int(replica.chunk_tokens),
        default_step_tokens=int(engine.get_default_step_tokens(replica.gpu)),
        verified_tokens=requests * DraftShape.count_verified_tokens(config.draft_length),
        graph_tokens=replica.graph_tokens,
        default_graph_tokens=engine.get_default_graph_tokens(replica.gpu, requests),
        trust_remote_code=replica.deployment.trust_remote_code,
        support=engine.support,
        memory_fraction=replica.memory.select_launch_fraction(
            config.drafter.memory_upper_bound, config.draft_length
        ),
        prompt_tokens=replica.deployment.max_step_tokens,
        attention_backend=replica.attention_backend_override,
        draft_attention_backend=limits.draft_attention_backend,
        has_prefix_hits=replica.workload.cached_tokens > 0,
        role=replica.deployment.role,
        has_states=bool(replica.target.stack.recurrent_layers),
        enforce_eager=replica.deployment.enforce_eager,
        overlap_scheduling=replica.deployment.overlap_scheduling,
        config_overrides=_select_config_overrides(scenario),
        exceeds_declared_context=(limits.max_context_tokens or 0)
        > (replica.target.architecture.declared_context_tokens or inf),
    )
    return configure_dispatch(server, replica, config.draft_length)


def _select_config_overrides(scenario: Scenario) -> Config | None:
    """Return the overrides of the user's command, if the launch has its engine and its model."""
    command, engine = scenario.command, scenario.replica.deployment.engine
    if command is None or command.replaces_model or command.server.engine != engine:
        return None
    return command.server.config_overrides


def _select_kv_dtype(scenario: Scenario) -> KvDtype | None:
    """Return the KV cache dtype that the command must set, or None for the engine's default.

    A 16-bit cache follows the activations, unless the checkpoint or sparse attention makes the
    engine default to fp8.
    """
    target = scenario.replica.target
    if target.placement.kv_dtype == "fp8":
        return "fp8"
    if target.placement.is_float32:
        return None
    if scenario.model.architecture.kv_dtype == "fp8":
        return "fp16" if scenario.request.deployment.weight_dtype == "fp16" else "bf16"
    sparse = any(
        isinstance(layer, LatentAttention) and layer.sparse for layer in target.stack.mixers
    )
    return "bf16" if sparse and scenario.replica.engine.prefers_fp8_sparse_cache else None


def find_kv_dtype_error(scenario: Scenario) -> str | None:
    """Return why no command overrides the checkpoint's fp8 KV cache, where 16 bits were priced."""
    dtype, replica = _select_kv_dtype(scenario), scenario.replica
    writer = WRITERS[replica.deployment.engine]
    if scenario.model.architecture.kv_dtype != "fp8" or dtype in writer.kv_dtypes:
        return None
    if scenario.startup.weight_change and not scenario.startup.conversion:
        return None  # The priced weights come from another checkpoint.
    return (
        f"The checkpoint selects an fp8 KV cache, and {replica.engine.title} has no setting for the"
        f" {dtype} cache that was priced."
    )


def check_server(scenario: Scenario, writer: Writer, server: Server) -> Iterator[ResponseWarning]:
    if server.parallelism.gpus > min(scenario.replica.gpu.gpus_per_node, NODE_GPUS):
        yield ResponseWarning(
            code="launch_spans_nodes",
            message=f"The replica spans nodes. {writer.get_multi_node_advice(server)}",
        )
