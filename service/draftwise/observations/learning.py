"""Apply a scope's observations to the acceptance and step times of one model."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import islice
from math import inf, log

import numpy as np

from draftwise.catalog.catalog import Catalog
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.names import get_model_key
from draftwise.core.planning.speedups import Corrector
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun, build_replica
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import Array, Engine, Method
from draftwise.observations.acceptance import estimate_posterior_acceptance
from draftwise.observations.acceptance_history import (
    DrafterPrior,
    build_acceptance_history,
    extract_acceptance_samples,
)
from draftwise.observations.head_transfer import (
    HeadResidual,
    apply_head_residuals,
    compute_head_residual,
    is_head,
)
from draftwise.observations.runs import compute_time_ratio, predict_runs, should_compare_tpot
from draftwise.observations.scope import (
    DrafterRuns,
    Runs,
    ShapeRuns,
    get_drafter_key,
    select_by_shape,
)
from draftwise.observations.step_features import extract_step_features, get_drafter_label
from draftwise.observations.timing import TimedStep, TimingRegression, pair_steps
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.observations import Observation

# This bounds the response time.
MAX_TRANSFERRED_HEADS = 4


class ObservedRuns:
    """The observations of `scope` that concern `model`, and a record of those that were used."""

    def __init__(
        self, scope: Sequence[Observation] | ShapeRuns, model: ArchitectureModel, catalog: Catalog
    ) -> None:
        self.relatives = tuple(catalog.list_models_with_shape(model.architecture))
        self.scope_is_empty = not scope
        self.used_ids: dict[str, None] = {}
        """The ids of the observations used so far, in order."""
        self._model, self._catalog = model, catalog
        self._same_shape = (
            scope if isinstance(scope, ShapeRuns) else select_by_shape(scope, model.architecture)
        )
        self._drafters = self._same_shape.drafters.get(get_model_key(model.name or ""), {})
        self._head_residuals = dict[Workload, list[HeadResidual]]()

    def list_drafters(self, method: Method, workload: Workload) -> list[DrafterConfig]:
        """Return the latest configuration of each observed drafter of `method`.

        The most recent comes first, and the rest are sorted by measured acceptance.
        """
        curve = self._catalog.priors.curves[method]
        drafters = [runs for runs in self._drafters.values() if runs.config.method == method]
        drafters[1:] = sorted(
            drafters[1:], key=lambda runs: -_compute_latest_level(runs, workload.domain, curve)
        )
        return [runs.config for runs in drafters]

    def estimate_acceptance(
        self,
        drafter: DrafterConfig,
        workload: Workload,
        draft_lengths: Array,
        trained_length: int | None,
        explicit: ExplicitAcceptance | None = None,
    ) -> AcceptanceEstimate:
        """Estimate AL from `explicit`, or else from observations, or else from published data."""
        prior = self._build_prior(drafter, trained_length)
        if explicit or not (runs := self._get_runs(drafter, workload.domain)):
            estimate = prior.estimate_acceptance(workload, draft_lengths, explicit)
            if explicit or not (self._drafters and is_head(drafter.method)):
                return estimate
            if not (heads := self._list_head_residuals(workload)):
                return estimate
            self.used_ids |= dict.fromkeys(run.id for head in heads for run in head.runs)
            return apply_head_residuals(estimate, prior, heads, workload, draft_lengths)
        history = build_acceptance_history(runs, prior)
        samples = history.weigh_samples(workload)
        self.used_ids |= dict.fromkeys(run.id for run in samples.runs)
        return estimate_posterior_acceptance(prior, history, samples, workload, draft_lengths)

    def _build_prior(self, drafter: DrafterConfig, trained_length: int | None) -> DrafterPrior:
        return DrafterPrior(
            self._catalog.priors,
            drafter.method,
            drafter.checkpoint,
            trained_length,
            self._model.name,
            self._model.base_model,
            self.relatives,
        )

    def _get_runs(self, drafter: DrafterConfig, domain: Domain) -> Runs:
        """Return the runs of `drafter`, or else those that are credited to it."""
        observed = self._drafters.get(get_drafter_key(drafter))
        if observed is None and self.has_credited_runs(drafter):
            observed = self._drafters[drafter.method, ""]
        return observed.get_runs(domain) if observed else ()

    def has_credited_runs(self, drafter: DrafterConfig) -> bool:
        """Return whether `drafter` is published, and has only runs that name no checkpoint.

        Such runs most likely used a published checkpoint, unless they give another shape.
        """
        method, unnamed = drafter.method, self._drafters.get((drafter.method, ""))
        if not (unnamed and drafter.checkpoint) or get_drafter_key(drafter) in self._drafters:
            return False
        entry = self._catalog.match_drafter(drafter.checkpoint)
        return (
            bool(entry and self._catalog.is_builtin(entry))
            and not (MECHANISMS[method].can_be_builtin and self._model.architecture.mtp)
            and (unnamed.config.head, unnamed.config.architecture) == (HeadShape(), None)
        )

    def _list_head_residuals(self, workload: Workload) -> list[HeadResidual]:
        """Return the residuals of the most recently run heads. An implied AL is left out."""
        if workload not in self._head_residuals:
            measured = (
                (observed.config, runs)
                for observed in self._drafters.values()
                if is_head(observed.config.method)
                and (runs := _select_measured_runs(observed.get_runs(workload.domain)))
            )
            self._head_residuals[workload] = [
                compute_head_residual(
                    self._build_prior(config, config.head.max_draft_length), runs, workload
                )
                for config, runs in islice(measured, MAX_TRANSFERRED_HEADS)
            ]
        return self._head_residuals[workload]

    def build_corrector(self, replica: Replica) -> Corrector | None:
        """Fit a step time correction to the runs of this model shape, GPU and engine, if any."""
        engine, is_random = replica.deployment.engine, replica.workload.domain == "random"
        if (replica.gpu.name, engine) not in self._same_shape.timed:
            return None
        regression, used_ids = _fit_timing_regression(
            self._same_shape,
            self._model,
            self._catalog,
            replica.timer,
            engine,
            is_random,
            _get_execution_mode(replica.deployment),
        )
        self.used_ids |= used_ids
        return partial(regression.predict_correction, replica) if regression else None

    def estimate_run_acceptance(self, run: Observation) -> AcceptanceEstimate | None:
        """Estimate the AL at the D and workload of `run`, or return None for a baseline."""
        if not (run.drafter and run.speculative and run.draft_length):
            return None
        lengths, block = np.array([float(run.draft_length)]), run.drafter.head.max_draft_length
        return self.estimate_acceptance(run.drafter, run.workload, lengths, block)

    def estimate_run_acceptance_length(self, run: Observation) -> float:
        """Return the measured or implied AL of `run`, or else an estimate."""
        if run.acceptance_length and not run.deployment.adaptive_verification:
            return run.acceptance_length
        estimate = self.estimate_run_acceptance(run)
        return float(estimate.lengths[0]) if estimate else 1.0


def _select_measured_runs(runs: Runs) -> Runs:
    return tuple(run for run in runs if run.speculative and run.speculative.acceptance_length)


@lru_cache(maxsize=1024)
def _compute_latest_level(observed: DrafterRuns, domain: Domain, curve: StretchedCurve) -> float:
    """Return the level of the latest run in `domain`, or else in any, or else -inf."""
    runs = observed.get_runs(domain)
    latest = ([run for run in runs if run.workload.domain == domain] or runs)[-1:]
    levels = (
        curve.compute_mean_level(extract_acceptance_samples(run)[0].lengths) for run in latest
    )
    return next(levels, -inf)


def _get_execution_mode(deployment: Deployment) -> tuple[bool, ...]:
    """Return the settings that change what bounds a step. Times do not transfer across them."""
    return (
        deployment.enforce_eager,
        deployment.overlap_scheduling,
        deployment.adaptive_verification,
        deployment.weight_dtype == "fp32",
    )


@lru_cache(maxsize=32)
def _fit_timing_regression(
    runs: ShapeRuns,
    model: ArchitectureModel,
    catalog: Catalog,
    timer: KernelTimer,
    engine: Engine,
    is_random: bool,
    execution_mode: tuple[bool, ...],
) -> tuple[TimingRegression | None, dict[str, None]]:
    """Return the regression on the times of `runs`, if any apply, and the ids that it used.

    `is_random` is whether the request's prompts are random tokens.
    """
    observed, steps = ObservedRuns(runs, model, catalog), list[TimedStep]()
    for run in runs.timed[timer.gpu.name, engine]:
        if _get_execution_mode(run.deployment) != execution_mode:
            continue
        length = observed.estimate_run_acceptance_length(run)
        profile = catalog.get_engine_profile(engine, run.deployment.engine_version)
        # Without a measured AL, the speculative run's time also depends on its acceptance.
        use_speculative = (run.workload.domain == "random") == is_random or bool(
            run.speculative and run.speculative.acceptance_length
        )
        run_steps = _compute_timed_steps(run, timer, profile, length, use_speculative)
        if run_steps is not None:
            steps += run_steps
            observed.used_ids[run.id] = None
    return TimingRegression(steps) if steps else None, observed.used_ids


@lru_cache(maxsize=1024)
def _compute_timed_steps(
    observation: Observation,
    timer: KernelTimer,
    engine: EngineProfile,
    acceptance_length: float,
    use_speculative: bool,
) -> list[TimedStep] | None:
    """Return the measured-to-predicted time ratios of `observation` under the current `timer`.

    Return None if the GPU's specifications have changed so that the model no longer fits.
    """
    model, by_tpot = observation.model.architecture, should_compare_tpot(observation)
    replica = build_replica(model, observation.deployment, observation.workload, timer, engine)
    if isinstance(replica, CannotRun):
        return None
    baseline, speculative = predict_runs(observation, replica, acceptance_length)
    steps = []
    ratio = compute_time_ratio(observation.baseline, baseline, by_tpot)
    if ratio and "baseline_time" in observation.teaches:
        steps.append(TimedStep(extract_step_features(replica, baseline), log(ratio)))
    ratio, drafter = (
        compute_time_ratio(observation.speculative, speculative, by_tpot),
        observation.drafter,
    )
    if ratio and drafter and use_speculative and "speculative_time" in observation.teaches:
        guessed = not observation.acceptance_length
        features = extract_step_features(
            replica, speculative, drafter.method, get_drafter_label(drafter), guessed
        )
        steps.append(TimedStep(features, log(ratio)))
    return pair_steps(*steps) if len(steps) == 2 else steps
