"""A request with its names resolved, its candidates built and its server limits selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from draftwise.advisor.command.drafter_loading import check_cache_layout
from draftwise.advisor.command.limits import apply_command_limits
from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.drafters.candidates import build_drafter_candidate, replace_unnamed_drafters
from draftwise.advisor.drafters.options import DrafterOption, resolve_options
from draftwise.advisor.drafters.pd_transfer import check_pd_transfer
from draftwise.advisor.drafters.startup import Startup
from draftwise.advisor.resolve import check_head_target, resolve_model, resolve_replica
from draftwise.advisor.startup_log_defaults import apply_log_defaults
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import DraftwiseError
from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.optimizer import Ranking, optimize
from draftwise.core.planning.speedups import Corrector
from draftwise.core.serving.limit_selection import (
    estimate_peak_requests,
    keep_default_limits,
    select_limits,
)
from draftwise.core.serving.prefill_worker import build_prefill_worker
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.formats.launch import WRITERS
from draftwise.observations.learning import ObservedRuns
from draftwise.observations.logged_setup import LoggedValue
from draftwise.observations.scope import select_by_deployment
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.observations import Observation
from draftwise.schema.request import DrafterRequest, RecommendRequest

_ALL_METHODS = [DrafterRequest(method=method) for method in MECHANISMS]
# Each point has a covariance with every observed step, so this bounds a sweep's memory.
_MAX_BATCH_POINTS = 40_000


@dataclass(frozen=True)
class Scenario:
    request: RecommendRequest
    """The request, with its command's model and deployment merged in."""
    catalog: Catalog
    scope: Sequence[Observation]
    command: ParsedLaunchCommand | None
    model: ArchitectureModel
    """The checkpoint in its stored format. `replica` has the requested weight dtype."""
    replica: Replica
    observed: ObservedRuns
    options: Sequence[tuple[DrafterRequest, Sequence[DrafterOption]]]
    """Each requested drafter, with its matching checkpoints."""
    logged: Sequence[LoggedValue]
    """The deployment fields that came from the scope's startup logs."""
    candidates: Sequence[DrafterCandidate] = ()

    @cached_property
    def prefill(self) -> Replica | CannotRun | None:
        """The worker that prefills for a decode worker."""
        return (
            build_prefill_worker(self.replica) if self.replica.deployment.role == "decode" else None
        )

    @cached_property
    def startup(self) -> Startup:
        return Startup(self.model, self.replica, self.catalog)

    @cached_property
    def prefill_error(self) -> str | None:
        """Why the prefill worker would not start, or could not send its cache."""
        if not isinstance(worker := self.prefill, Replica):
            return None if worker is None else str(worker.error)
        writer, decode = WRITERS[self.replica.deployment.engine], self.replica
        return replace(self.startup, replica=worker).model_error or writer.find_transfer_error(
            worker.parallelism, decode.parallelism, decode.engine.support
        )

    @property
    def start_error(self) -> str | None:
        """Why the server or its prefill worker would not start, even without a drafter.

        A command's own prefill workers are not known, unless `deployment.prefill` describes them.
        """
        is_prefill_known = self.command is None or self.request.deployment.prefill is not None
        prefill_error = self.prefill_error if is_prefill_known else None
        return self.startup.model_error or (
            prefill_error and f"The prefill worker cannot run. {prefill_error}"
        )

    @cached_property
    def corrector(self) -> Corrector | None:
        return self.observed.build_corrector(self.replica)

    def build_candidate(
        self, drafter: DrafterRequest, option: DrafterOption, group: int
    ) -> DrafterCandidate:
        max_length = self.request.max_draft_length
        candidate = build_drafter_candidate(
            drafter, option, self.startup, self.observed, max_length, group
        )
        if self.command:
            candidate = check_cache_layout(candidate, self.command)
        if isinstance(self.prefill, Replica):
            prefill = replace(self.startup, replica=self.prefill)
            return check_pd_transfer(candidate, self.replica, prefill)
        return candidate

    def plan_for_load(
        self, workload: Workload | None = None, peak_requests: int | None = None
    ) -> "Scenario":
        """Return the scenario with limits for `peak_requests`, by default those of `workload`.

        `workload` may differ from the scenario's in its load alone.
        """
        replica = replace(self.replica, workload=workload or self.replica.workload)
        replica = replica.with_limits(max_step_tokens=replica.deployment.max_step_tokens)
        seeks_max_rate = self.request.objective == "throughput"
        peak = peak_requests or estimate_peak_requests(replica, seeks_max_rate=seeks_max_rate)
        if self.command:
            return replace(self, replica=keep_default_limits(replica, peak))
        drafts = (
            (candidate.drafter, int(candidate.draft_lengths[-1])) for candidate in self.candidates
        )
        return replace(self, replica=select_limits(replica, peak, drafts))

    def drop_unavailable(self) -> "Scenario":
        """Return the scenario without the drafters that cannot be chosen and were not requested."""
        available = [candidate for candidate in self.candidates if candidate.available]
        if self.request.drafters or not available:
            return self
        return replace(self, candidates=available)

    def rank(
        self, concurrencies: Sequence[int], candidates: Sequence[DrafterCandidate] = ()
    ) -> list[Ranking]:
        """Return a ranking for each of `concurrencies`, by default of every candidate."""
        competing = candidates or self.candidates
        points_per_load = sum(len(candidate.draft_lengths) for candidate in competing)
        batch_size = max(1, _MAX_BATCH_POINTS // points_per_load)
        return [
            ranking
            for first in range(0, len(concurrencies), batch_size)
            for ranking in optimize(
                self.replica,
                competing,
                self.request.objective,
                concurrencies[first : first + batch_size],
                self.corrector,
            )
        ]


def build_scenario(
    request: RecommendRequest,
    catalog: Catalog,
    scope: Sequence[Observation] = (),
    command: ParsedLaunchCommand | None = None,
) -> Scenario | CannotRun:
    """Resolve `request`, which has no command. `scope` holds the observations of its scope."""
    if command:
        command.check_prefix_cache(request.workload)
    model = resolve_model(request.model, catalog, "model")
    observed = ObservedRuns(select_by_deployment(scope, request.deployment_name), model, catalog)
    request, logged = apply_log_defaults(request, model.architecture, catalog, scope)
    observed.used_ids |= dict.fromkeys(entry.observation_id for entry in logged)
    options, is_listed = [], bool(request.drafters)
    for index, drafter in enumerate(request.drafters or _ALL_METHODS):
        observed_drafters, field = (
            observed.list_drafters(drafter.method, request.workload),
            f"drafters.{index}",
        )
        check_head_target(drafter, model.architecture, catalog, field)
        options.append(
            (
                drafter,
                resolve_options(
                    drafter, model, catalog, field, observed_drafters, listed=is_listed
                ),
            )
        )
    replica = resolve_replica(request, model.architecture, catalog)
    if isinstance(replica, CannotRun):
        return replica
    replica = apply_command_limits(replica, command) if command else replica
    scenario = Scenario(request, catalog, scope, command, model, replica, observed, options, logged)
    if request.deployment.prefill and isinstance(scenario.prefill, CannotRun):
        return scenario.prefill
    if command and command.drafter and not is_listed:
        scenario = _add_drafter(scenario, command.drafter)
    return replace(scenario, candidates=_build_candidates(scenario)).plan_for_load()


def require_scenario(
    request: RecommendRequest,
    catalog: Catalog,
    scope: Sequence[Observation] = (),
    command: ParsedLaunchCommand | None = None,
) -> Scenario:
    """Like `build_scenario`, but raise the error of a set-up that cannot run."""
    scenario = build_scenario(request, catalog, scope, command)
    if isinstance(scenario, CannotRun):
        raise scenario.error
    return scenario


def find_option(
    scenario: Scenario, drafter: DrafterRequest
) -> tuple[int, DrafterRequest, DrafterOption]:
    """Return the group, request and option of `drafter`. A new one gets the next free group."""
    key = drafter.method, get_exact_key(drafter.checkpoint)
    groups = (candidate.group for candidate in scenario.candidates)
    for requested, options in scenario.options:
        for option in options:
            group = next(groups, 0)
            if (option.config.method, get_exact_key(option.config.checkpoint)) == key:
                return group, requested, option
    observed_drafters = scenario.observed.list_drafters(drafter.method, scenario.request.workload)
    model, catalog = scenario.model, scenario.catalog
    options = resolve_options(drafter, model, catalog, "command", observed_drafters, listed=True)
    if options[0].available:  # An engine may load a head that was trained for another depth.
        check_head_target(drafter, model.architecture, catalog, "command")
    return len(scenario.candidates), drafter, options[0]


def _add_drafter(scenario: Scenario, drafter: DrafterRequest) -> Scenario:
    """Add the command's `drafter` to the options, so that it competes at other draft lengths."""
    try:
        _, _, option = find_option(scenario, drafter)
    except DraftwiseError:
        return scenario  # The assessment gives the cause.
    known = (other.config for _, options in scenario.options for other in options)
    if not option.available or option.config in known:
        return scenario
    return replace(scenario, options=[*scenario.options, (drafter, [option])])


def _build_candidates(scenario: Scenario) -> list[DrafterCandidate]:
    """Build one candidate per option. The options of a listed drafter share one group."""
    candidates: list[DrafterCandidate] = []
    for index, (drafter, options) in enumerate(scenario.options):
        for option in options:
            group = index if scenario.request.drafters else len(candidates)
            candidates.append(scenario.build_candidate(drafter, option, group))
    return replace_unnamed_drafters(candidates, scenario.startup, scenario.observed)
