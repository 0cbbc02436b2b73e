"""Build and evaluate the currently deployed configuration, so that it competes in the decision."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from draftwise.advisor.command.limits import (
    find_context_limit_error,
    find_default_context_error,
    freeze_command_limits,
)
from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.command.prefill_drafter import has_prefill_mismatch
from draftwise.advisor.scenario import Scenario, find_option
from draftwise.core.arrays import select_cases
from draftwise.core.errors import DraftwiseError
from draftwise.core.planning.context_limit import MEMORY_MARGIN
from draftwise.core.planning.decision import Decision, Outcome
from draftwise.core.planning.optimizer import PricedSetting, Ranking, optimize
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.planning.speedups import compute_speedup
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.memory import (
    can_fit_context,
    compute_capacity,
    compute_pool_bytes,
    compute_request_bytes,
)
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.values import MAX_DRAFT_LENGTH
from draftwise.schema.request import DrafterRequest


class CurrentSetting(NamedTuple):
    config: ServerConfig | None
    """None if its speculation settings cannot be evaluated."""
    start_error: str | None = None
    """Why the engine would not start it."""
    unknown_reason: str | None = None
    """Why no prediction holds for it."""
    rejects_workload: bool = False
    """It starts, but rejects the workload's requests or ignores their temperature."""
    has_prefill_mismatch: bool = False
    """A prefill worker lacks its drafter, or runs another."""


def resolve_current(scenario: Scenario) -> CurrentSetting | None:
    """Return the unmodified configuration of `scenario.command`, or None without a command."""
    if (command := scenario.command) is None:
        return None
    running = command.server.setup.drafter
    longest_length = (running.draft_length or MAX_DRAFT_LENGTH) if running else 0
    replica = freeze_command_limits(scenario.replica, longest_length)
    as_written = replace(scenario, replica=replica)
    if running is None:
        return _check_start(as_written, ServerConfig(replica))
    drafter, length = command.drafter, command.draft_length
    if drafter is None or length is None or length > MAX_DRAFT_LENGTH:
        return CurrentSetting(
            None, scenario.startup.model_error, _explain_unknown_speculation(command)
        )
    current = build_current(as_written, drafter, length, running.schedule)
    if running.tree_depth and not (current.start_error or current.rejects_workload):
        reason = "it drafts a tree, which is not modelled, and `current` prices one chain of it."
        return current._replace(unknown_reason=reason)
    return current


def build_current(
    scenario: Scenario, drafter: DrafterRequest, draft_length: int, schedule: Tiers = ()
) -> CurrentSetting:
    """Return `drafter` at `draft_length`, or on `schedule`, under the scenario's own limits."""
    try:
        group, requested, option = find_option(scenario, drafter)
    except DraftwiseError as error:
        return CurrentSetting(None, unknown_reason=str(error))
    if option.availability == "not_trained":
        return CurrentSetting(None, unknown_reason="no weights are known for its drafter.")
    default_lengths = scenario.build_candidate(requested, option, group).draft_lengths.astype(int)
    current_lengths = {length for _, length in schedule if length} or {draft_length}
    lengths = sorted({*default_lengths.tolist(), *current_lengths})
    requested = requested.model_copy(update={"draft_lengths": lengths})
    candidate = scenario.build_candidate(requested, option, group)
    config = ServerConfig(scenario.replica, candidate, max(current_lengths), schedule)
    return _check_start(scenario, config)


def price_current(scenario: Scenario, ranking: Ranking, current: CurrentSetting) -> Ranking:
    """Return `ranking` with `current` as a candidate, evaluated against the same baseline."""
    if (config := current.config) is None:
        return ranking
    replica, baseline = config.replica, ranking.baseline
    setting, load = PricedSetting(replica, baseline), replica.workload.concurrency
    if current.start_error:
        return replace(ranking, current=Outcome(setting, 0.0, can_start=False))
    if config.candidate is None:
        loads = np.array([[float(load)]])
        prediction = select_cases(
            build_load(replica, loads).predict(time_scale=baseline.time_scale), (0, 0)
        )
        speedup = float(compute_speedup(prediction.metrics, baseline.metrics, ranking.by_latency))
        outcome = Outcome(PricedSetting(replica, prediction), speedup, speculates=False)
        return replace(ranking, current=outcome)
    group_requests = float(baseline.requests) / replica.parallelism.attention_data_parallel
    if not (draft_length := config.get_draft_length(group_requests)):
        return ranking
    objective, corrector = scenario.request.objective, scenario.observed.build_corrector(replica)
    (single_ranking,) = optimize(
        replica, [config.candidate], objective, [load], corrector, ranking.replica
    )
    curve = single_ranking.all_curves[0].select_length(draft_length)
    overloads = baseline.max_rate_per_s and baseline.fits and not curve.best.fits
    outcome = Outcome(
        setting._replace(curve=curve), curve.best_speedup, limit_ratio=inf if overloads else 0.0
    )
    return replace(ranking, current=outcome)


def decide_draft_length(ranking: Ranking) -> Decision[PricedSetting]:
    """Decide again with the running drafter as the only candidate."""
    running = ranking.current and ranking.current.setting.curve
    # A drafter that was observed without a checkpoint is not available to other servers.
    curves = [
        replace(
            curve, candidate=replace(curve.candidate, availability=running.candidate.availability)
        )
        for curve in ranking.all_curves
        if running and curve.candidate.config == running.candidate.config
    ]
    return replace(ranking, all_curves=curves).decision


def _check_start(scenario: Scenario, config: ServerConfig) -> CurrentSetting:
    """Return `config` as the current setting, unless it starts but cannot serve the workload."""
    command, candidate, startup = scenario.command, config.candidate, scenario.startup
    drafter_error = startup.find_workload_error(candidate.config) if candidate else None
    start_error = (
        startup.model_error
        or (find_context_limit_error(config.replica, command) if command else None)
        or (candidate.reason if candidate and not (candidate.available or drafter_error) else None)
        or _find_start_error(config)
    )
    if start_error:
        return CurrentSetting(config, start_error)
    # An observed run has no command, and stays the current setting.
    reason = None
    if command:
        reason = drafter_error or find_default_context_error(config.replica, command)
    if not compute_capacity(config.replica, config.drafter, config.draft_length):
        tokens = config.replica.workload.reserved_tokens
        reason = f"its KV cache does not hold one request of {tokens:,.0f} tokens."
    if reason:
        return CurrentSetting(None, unknown_reason=reason, rejects_workload=True)
    # The edit adds a missing sampling key, so the drafter still competes.
    reason = _find_sampling_error(config, command) if command else None
    return CurrentSetting(
        config,
        unknown_reason=reason,
        rejects_workload=bool(reason),
        has_prefill_mismatch=bool(
            command and has_prefill_mismatch(command, config.replica, candidate)
        ),
    )


def _find_sampling_error(config: ServerConfig, command: ParsedLaunchCommand) -> str | None:
    """Return why `command` decodes greedily, if it lacks the key that a temperature needs."""
    replica, key = config.replica, command.server.dialect.sampling_key
    if not (key and config.candidate and replica.workload.temperature):
        return None
    setting, method = command.server.settings.get(key), config.candidate.config.method
    if (setting and setting.value) or not replica.engine.support.needs_sampling_key(method):
        return None
    return f"without {key} it decodes greedily, and the workload has a temperature."


def _find_start_error(config: ServerConfig) -> str | None:
    """Return why the engine would fail to start `config`, or None. The workload plays no part.

    The estimated KV cache must be too small by `MEMORY_MARGIN` to count as a failure.
    """
    replica, candidate, length = config.replica, config.candidate, config.draft_length
    title = replica.engine.title
    if candidate and not candidate.engine_allows[candidate.draft_lengths == length].all():
        return f"{title} does not accept D = {length} for {candidate.title}."
    if compute_pool_bytes(replica, config.drafter, length) < compute_request_bytes(
        replica, 1, config.drafter, length
    ):
        return "Its memory settings leave no room for the cache of one request."
    tokens = replica.engine.needs_cache_for_context_limit and replica.limits.max_context_tokens
    if tokens and not can_fit_context(replica, tokens / MEMORY_MARGIN, config.drafter, length):
        return f"{title} needs the cache to hold one request of its limit of {tokens:,} tokens."
    return None


def _explain_unknown_speculation(command: ParsedLaunchCommand) -> str:
    if source := command.server.unknown_fields.get("drafter"):
        return f"its speculation depends on {source}, whose value cannot be known."
    if command.drafter is None:
        return "its speculative method is not modelled."
    if command.draft_length is None:
        return "it leaves D to the engine or the checkpoint."
    return f"its D is above {MAX_DRAFT_LENGTH}."
