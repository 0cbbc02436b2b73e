"""Apply the limits that a command sets, or leaves at the engine's defaults."""

from math import inf

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.core.engines import ENGINES
from draftwise.core.serving.replica import Replica


def apply_command_limits(replica: Replica, command: ParsedLaunchCommand) -> Replica:
    """Return `replica` with the limits of `command` that a deployment has no field for."""
    start = command.server
    if start.engine != replica.deployment.engine:
        return replica
    replica = replica.with_limits(
        max_context_tokens=get_context_limit(replica, command),
        extended_context_tokens=_get_extended_context_limit(replica, command),
        has_model_context_limit=replica.deployment.max_context_tokens is None,
        draft_attention_backend=start.setup.draft_attention_backend,
    )
    if replica.deployment.enforce_eager:
        return replica
    graph_requests = start.setup.graph_requests
    return replica.with_limits(
        max_graph_tokens=start.setup.graph_tokens,
        max_graph_requests=inf if graph_requests is None else graph_requests,
        can_raise_graphs=not start.setup.has_fixed_graphs,
    )


def get_context_limit(replica: Replica, command: ParsedLaunchCommand) -> int | None:
    """Return the context limit that is set or, where a start depends on it, the model's."""
    start = command.server
    has_flag = any(map(start.settings.get, start.dialect.fields["max_context_tokens"]))
    if replica.engine.needs_cache_for_context_limit and not has_flag:
        return replica.deployment.max_context_tokens or get_default_context_limit(replica)
    return replica.deployment.max_context_tokens


def get_default_context_limit(replica: Replica) -> int | None:
    """Return the context limit that the engine derives from the model's config."""
    model = replica.target.architecture
    if replica.engine.ignores_yarn_factor:
        return model.declared_context_tokens
    return model.max_context_tokens


def _get_extended_context_limit(replica: Replica, command: ParsedLaunchCommand) -> int | None:
    """Return the limit past the model's that `command` allows by settings that can be copied."""
    server, limit = command.server, replica.deployment.max_context_tokens
    model_limit = replica.target.architecture.max_context_tokens
    if command.replaces_model or not (limit and model_limit and limit > model_limit):
        return None
    overrides = server.config_overrides
    if overrides is None:
        return None
    return limit if server.allows_longer_context or server.context_override_kind else None


def _may_exceed_default_limit(replica: Replica, command: ParsedLaunchCommand) -> bool:
    """Return whether `command` has, or may have, a setting that raises the engine's limit."""
    server = command.server
    if not server.extends_context:
        return False
    overrides = server.config_overrides
    has_variable = server.dialect.context_override_variable in server.invocation.scope.environment
    if overrides is None or has_variable or server.settings.unknown_words:
        return True
    kind = server.context_override_kind
    return kind == "limit" or (kind == "yarn" and not replica.engine.ignores_yarn_factor)


def find_context_limit_error(replica: Replica, command: ParsedLaunchCommand) -> str | None:
    """Return why the engine rejects the context limit of `command`, if it exceeds the model's."""
    limit = command.server.setup.max_context_tokens
    model_limit = (
        get_default_context_limit(replica)
        if command.server.engine == replica.deployment.engine
        else command.model_entry.architecture.max_context_tokens
    )
    engine = ENGINES[command.server.engine]
    if not (limit and model_limit and limit > model_limit):
        return None
    if not engine.rejects_context_past_model_limit or _may_exceed_default_limit(replica, command):
        return None
    return f"{engine.title} rejects a limit of {limit:,} tokens, past the model's {model_limit:,}."


def find_default_context_error(replica: Replica, command: ParsedLaunchCommand) -> str | None:
    """Return why `command` rejects the mean request, if it sets no limit and YaRN is ignored."""
    server, tokens = command.server, replica.workload.full_tokens
    if server.extends_context or any(
        map(server.settings.get, server.dialect.fields["max_context_tokens"])
    ):
        return None
    limit = get_default_context_limit(replica) or inf
    if not limit < tokens <= (replica.target.architecture.max_context_tokens or inf):
        return None
    return f"its default context limit of {limit:,} rejects a request of {tokens:,.0f} tokens."


def freeze_command_limits(replica: Replica, draft_length: int) -> Replica:
    """Return `replica` as its command runs unedited, with the defaults for `draft_length`."""
    deployment, groups = replica.deployment, replica.parallelism.attention_data_parallel
    default = replica.engine.get_default_request_limit(replica.gpu, groups, draft_length)
    return replica.with_limits(
        max_requests=deployment.max_requests or default,
        reserves_for_default_requests=deployment.max_requests is None,
        max_step_tokens=deployment.max_step_tokens,
        memory_fraction=deployment.memory_fraction,
        planned_requests=0,
        can_raise_step_tokens=False,
    )
