"""Index a scope's observations by model shape, drafter and hardware."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Self

from draftwise.core.grouping import group_by
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.names import get_exact_key, get_model_key
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import Engine, Method
from draftwise.observations.plausibility import is_misconfigured
from draftwise.schema.observations import Observation

# These bound the response time. The first covers a week of hourly runs.
MAX_ACCEPTANCE_RUNS = 200
MAX_TIMED_RUNS = 64

Runs = tuple[Observation, ...]
DrafterKey = tuple[Method, str]


@dataclass(frozen=True, eq=False)
class DrafterRuns:
    """The observations of one drafter on one model."""

    config: DrafterConfig
    """The configuration of the newest run."""
    real_text: Runs
    """The runs with a usable AL, oldest first, except those on random prompts."""
    random_prompts: Runs

    def get_runs(self, domain: Domain) -> Runs:
        """Return the runs whose AL applies to `domain`."""
        return self.random_prompts if domain == "random" else self.real_text


class ShapeRuns:
    """The observations of one model shape, oldest first. The indexes are built on first use."""

    def __init__(self, runs: Sequence[Observation]) -> None:
        self._runs = runs

    @cached_property
    def logged(self) -> Runs:
        """The runs that have values from a startup log."""
        return tuple(run for run in self._runs if run.is_logged)

    @cached_property
    def timed(self) -> dict[tuple[str, Engine], Runs]:
        """The recent runs with a usable time, by GPU name and engine."""
        timed = (run for run in self._runs if set(run.teaches) - {"acceptance"})
        groups = group_by(timed, lambda run: (run.gpu.name, run.deployment.engine))
        return {key: _select_recent(runs, MAX_TIMED_RUNS) for key, runs in groups.items()}

    @cached_property
    def drafters(self) -> dict[str, dict[DrafterKey, DrafterRuns]]:
        """The drafters by model key, the most recently run first."""
        by_model = group_by(reversed(self._runs), lambda run: get_model_key(run.model.name or ""))
        return {model: _index_drafters(runs) for model, runs in by_model.items()}


class IndexedScope(tuple[Observation, ...]):
    """A scope's observations, sorted by `observed_at`. Ties keep their order."""

    def __new__(cls, observations: Iterable[Observation]) -> Self:
        return super().__new__(cls, sorted(observations, key=attrgetter("observed_at")))

    def __getstate__(self) -> None:
        """Omit the indexes from a pickle."""

    @cached_property
    def by_shape(self) -> dict[tuple[int, ...], ShapeRuns]:
        groups = group_by(self, lambda run: run.model.architecture.shape)
        return {shape: ShapeRuns(runs) for shape, runs in groups.items()}

    @cached_property
    def by_deployment(self) -> dict[str, "IndexedScope | None"]:
        """A key for every deployment name. `select_by_deployment` fills in the values."""
        return {run.deployment_name: None for run in self if run.deployment_name}


_NO_RUNS = ShapeRuns(())


def select_by_shape(scope: Sequence[Observation], model: Architecture) -> ShapeRuns:
    """Return the observations whose model has the shape of `model`, in any dtype."""
    indexed = scope if isinstance(scope, IndexedScope) else IndexedScope(scope)
    return indexed.by_shape.get(model.shape, _NO_RUNS)


def select_by_deployment(scope: Sequence[Observation], name: str | None) -> Sequence[Observation]:
    """Return `scope` without the runs of other deployments, if it has runs of `name`.

    Otherwise a healthy deployment would hide a collapse in another with the same drafter.
    """
    indexed = scope if isinstance(scope, IndexedScope) else IndexedScope(scope)
    if name is None or name not in indexed.by_deployment:
        return scope
    selected = indexed.by_deployment[name] or IndexedScope(
        run for run in indexed if run.deployment_name in (None, name)
    )
    indexed.by_deployment[name] = selected
    return selected


def get_drafter_key(drafter: DrafterConfig) -> DrafterKey:
    return drafter.method, get_exact_key(drafter.checkpoint)


def get_series_key(run: Observation) -> Hashable:
    """Return the key that repeated measurements of one deployment share, at any load."""
    return (
        run.scope,
        run.deployment_name,
        run.model.name,
        run.gpu.name,
        run.drafter and get_drafter_key(run.drafter),
        run.draft_length,
        run.workload.domain,
        run.is_pair,
        run.has_explicit_time,
        run.is_logged,
    )


def _index_drafters(newest_first: Sequence[Observation]) -> dict[DrafterKey, DrafterRuns]:
    """Index the speculative runs of one model, omitting drafters without a usable run."""
    by_drafter = group_by(newest_first, lambda run: run.drafter and get_drafter_key(run.drafter))
    drafters = {}
    for key, runs in by_drafter.items():
        configs = (run.drafter for run in runs if run.teaches or run.deployment_name)
        if key and (config := next(configs, None)):
            is_random = group_by(reversed(runs), lambda run: run.workload.domain == "random")
            drafters[key] = DrafterRuns(
                config,
                real_text=_select_acceptance_runs(is_random.get(False, ())),
                random_prompts=_select_acceptance_runs(is_random.get(True, ())),
            )
    return drafters


def _select_acceptance_runs(runs: Sequence[Observation]) -> Runs:
    """Return the recent `runs` of one drafter that have a usable AL.

    An AL near 1 normally means a misconfigured run. If the drafter worked before and its two newest
    runs or more have such an AL, it has collapsed, and those runs are used. So are such runs of a
    named deployment, since they are what production gets.
    """
    usable = [run for run in runs if "acceptance" in run.teaches]
    named = [run for run in runs if run.deployment_name]
    newer = runs[runs.index(usable[-1]) + 1 :] if usable else named
    collapsed = [
        run
        for run in newer
        if is_misconfigured(run) and run.speculative and not run.speculative.forced_acceptance
    ]
    return _select_recent(usable + (collapsed if len(collapsed) > 1 else []), MAX_ACCEPTANCE_RUNS)


def _select_recent(runs: Sequence[Observation], limit: int) -> Runs:
    """Select `limit` of `runs`, oldest first, taking the newest of every series in turn.

    An hourly series therefore does not displace a single benchmark.
    """
    if len(runs) <= limit:
        return tuple(runs)
    counts, ranks = Counter[Hashable](), {}
    for index in reversed(range(len(runs))):
        key = get_series_key(runs[index])
        counts[key] += 1
        ranks[index] = counts[key]
    return tuple(runs[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:limit]))
