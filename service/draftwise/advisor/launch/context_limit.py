"""Check a command's context limit against the model and the workload."""

from collections.abc import Iterator

from draftwise.advisor.scenario import Scenario
from draftwise.core.serving.replica import MIN_HEADROOM, UNKNOWN_MODEL_TOKENS, Replica
from draftwise.core.values import ResponseWarning, build_warning


def find_request_length_error(scenario: Scenario) -> str | None:
    """Return why a command would reject the mean request, if it exceeds the model's limit."""
    tokens = scenario.replica.workload.full_tokens
    model_limit = scenario.model.architecture.max_context_tokens
    is_extended = scenario.command is not None and scenario.command.server.extends_context
    if model_limit is None or tokens <= model_limit or is_extended:
        return None
    return (
        f"A request of {tokens:,.0f} tokens is past the {model_limit:,} that the model's config"
        " allows, so the engine would reject it. The prediction assumes an extended context: send"
        " the config that extends it to get a command."
    )


def check_context_limit(replica: Replica, limit: int) -> Iterator[ResponseWarning]:
    mean, model_limit = replica.workload.full_tokens, replica.model_context_tokens
    explicit = replica.limits.max_context_tokens
    if model_limit is None and explicit is None and limit > UNKNOWN_MODEL_TOKENS:
        yield build_warning(
            "launch_may_not_start",
            "The model's context limit is not known, and an engine refuses the command's"
            " {limit:,} tokens if that is past it. State {deployment.max_context_tokens} to settle"
            " it.",
            limit=limit,
        )
    if limit >= (explicit or MIN_HEADROOM * mean):
        return
    cause = (
        "That is the model's limit."
        if limit == model_limit
        else "Memory, or a draft model's limit, allows no more."
    )
    message = (
        f"The command rejects requests of over {limit:,} tokens, and the mean request has"
        f" {mean:,.0f}. {cause}"
    )
    yield ResponseWarning(code="launch_context_limit", message=message)
