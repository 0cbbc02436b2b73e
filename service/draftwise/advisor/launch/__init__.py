"""Render a `ServerConfig` as the engine's command."""

import shlex

from draftwise.advisor.command.drafter_loading import check_drafter_loading
from draftwise.advisor.launch.checkpoint import check_checkpoint
from draftwise.advisor.launch.context_limit import check_context_limit, find_request_length_error
from draftwise.advisor.launch.dispatch import check_expert_kernels, configure_dispatch
from draftwise.advisor.launch.prefill import add_prefill_commands
from draftwise.advisor.launch.server import build_server, check_server, find_kv_dtype_error
from draftwise.advisor.scenario import Scenario
from draftwise.core.engines.support.rules import find_incompatibility
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.server_config import ServerConfig, build_server_config
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.off_gpu import OffGpuDrafter
from draftwise.core.values import ResponseWarning
from draftwise.formats.launch import WRITERS
from draftwise.formats.launch.base import Server, Speculation
from draftwise.schema.launch import Launch

UNNAMED_DRAFTER = "DRAFTER"


def render_launch(
    scenario: Scenario, config: ServerConfig, *, keeps_current: bool = False
) -> tuple[Launch | None, list[ResponseWarning]]:
    """Return the commands that run `config`, and the scenario's command edited to run it.

    With `keeps_current`, `config` is what that command runs already.
    """
    if reason := _find_launch_error(scenario, config):
        message = f"There is no launch command. {reason}"
        return None, [ResponseWarning(code="launch_not_expressible", message=message)]
    if warning := check_checkpoint(scenario):
        return None, [warning]
    if keeps_current:
        groups = config.replica.parallelism.attention_data_parallel
        schedule = [(batch * groups, length) for batch, length in config.schedule]
        config = build_server_config(
            config.replica, config.candidate, config.draft_length, schedule
        )
    replica, candidate = config.replica, config.candidate
    writer, server = WRITERS[replica.deployment.engine], build_server(scenario, config)
    speculation = _build_speculation(scenario, config)
    command = baseline = writer.build_command(server, speculation)
    if speculation:
        baseline = writer.build_command(_build_baseline_server(scenario, server), None)
    launch = Launch(
        engine=replica.deployment.engine,
        engine_version=str(replica.engine.version),
        command=command.argv,
        baseline_command=baseline.argv,
        shell=shlex.join(command.argv),
        speculative_config=command.speculative_config,
        files=command.files | baseline.files,
    )
    launch, prefill_warnings = add_prefill_commands(
        launch, scenario, writer, server, candidate, speculation
    )
    warnings = [
        *command.warnings,
        *prefill_warnings,
        *check_expert_kernels(replica, writer, server),
        *check_server(scenario, writer, server),
        *check_context_limit(scenario.replica, server.context_tokens),
        *scenario.startup.list_warnings(candidate.config if candidate else None),
    ]
    if speculation and speculation.checkpoint == UNNAMED_DRAFTER:
        message = (
            f"The drafter was observed without a checkpoint. Replace {UNNAMED_DRAFTER} with"
            " its name."
        )
        warnings.append(ResponseWarning(code="launch_unnamed_drafter", message=message))
    if scenario.command:
        from draftwise.advisor.command.editing import edit_command  # It imports the parsers.

        launch, edit_warnings = edit_command(
            launch, scenario.command, config, keeps_current=keeps_current
        )
        warnings += edit_warnings
        if speculation and speculation.checkpoint:
            warnings += check_drafter_loading(scenario.command, speculation.checkpoint)
    return launch, warnings


def find_schedule_error(scenario: Scenario, candidate: DrafterCandidate) -> str | None:
    """Return why the engine cannot vary this drafter's D by batch size, if it cannot."""
    support, target = scenario.replica.engine.support, scenario.startup.target
    return find_incompatibility(
        support.check_schedule(candidate.config.method, candidate.drafter, target)
    )


def _find_launch_error(scenario: Scenario, config: ServerConfig) -> str | None:
    candidate = config.candidate
    reason = (
        scenario.startup.model_error
        or find_request_length_error(scenario)
        or find_kv_dtype_error(scenario)
    )
    if reason or candidate is None:
        return reason
    has_weights = MECHANISMS[candidate.config.method].training_cost is not None
    if has_weights and isinstance(candidate.drafter, OffGpuDrafter):
        return (
            f"{scenario.replica.engine.title} cannot call a drafter that runs elsewhere, which is"
            " what draft_token_ms describes."
        )
    return None


def _build_baseline_server(scenario: Scenario, server: Server) -> Server:
    """Return `server` without speculation, restoring a request limit that the drafter lowered."""
    replica, groups = scenario.replica, server.parallelism.attention_data_parallel
    requests = max(server.requests, (replica.limits.max_requests or 0) // groups)
    tokens = max(server.verified_tokens, requests)
    return configure_dispatch(
        server._replace(requests=requests, verified_tokens=tokens), replica, 0
    )


def _build_speculation(scenario: Scenario, config: ServerConfig) -> Speculation | None:
    if config.candidate is None:
        return None
    drafter = config.candidate.config
    is_built_in = scenario.startup.is_built_in(drafter)
    checkpoint = None if is_built_in else drafter.checkpoint
    if MECHANISMS[drafter.method].training_cost is not None and not (checkpoint or is_built_in):
        checkpoint = UNNAMED_DRAFTER
    return Speculation(
        drafter.method,
        checkpoint,
        config.draft_length,
        config.schedule,
        options=config.drafter.options,
    )
