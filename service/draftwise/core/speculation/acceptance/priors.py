"""AL(D) for a request, from its explicit acceptance or the nearest published measurements."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import get_args

from draftwise.core.grouping import group_by
from draftwise.core.model.names import get_exact_key, get_model_key
from draftwise.core.speculation.acceptance import warning_builders
from draftwise.core.speculation.acceptance.context import is_short_context
from draftwise.core.speculation.acceptance.context_prior import ContextPrior
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.acceptance.evidence import MechanismEvidence
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.interpolation import interpolate_acceptance
from draftwise.core.speculation.acceptance.levels import (
    MechanismPrior,
    compute_curves,
    compute_workload_levels,
    describe_source,
)
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.pool import (
    LOOKUP_TERMS,
    TRAINED_TERMS,
    PooledEffects,
    cross_validate_datasets,
    cross_validate_drafters,
)
from draftwise.core.speculation.acceptance.samples import (
    DrafterKey,
    build_samples,
    fit_curves,
    get_checkpoint_key,
)
from draftwise.core.speculation.acceptance.text import TextTraits
from draftwise.core.speculation.acceptance.transfer import (
    apply_proxy_discount,
    apply_random_prompt_discount,
    apply_target_mismatch_discount,
)
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Array, Method

# An estimate: the minimum drop of the interval's lower bound per doubling of context beyond the
# measurements.
MIN_DROP_PER_DOUBLING = 0.05


class AcceptancePriors:
    """Acceptance priors, fitted once to the published measurements."""

    def __init__(
        self, measurements: Sequence[AcceptanceMeasurement], drafters: Sequence[DrafterEntry]
    ) -> None:
        self._drafters = _index_by_name(drafters)
        self._distinct = _find_name_collisions(drafters)
        self._trained_lengths = {
            get_checkpoint_key(entry.name): length
            for entry in drafters
            if (length := entry.shape.max_draft_length)
        }
        self.curves = fit_curves(measurements, self._trained_lengths)
        self.samples = build_samples(measurements, self.curves, self._trained_lengths)
        short = [sample for sample in self.samples if is_short_context(sample)]
        trained = PooledEffects(
            [sample for sample in short if not MECHANISMS[sample.method].is_lookup],
            TRAINED_TERMS,
            cross_validate_drafters,
        )
        lookup = PooledEffects(
            [sample for sample in short if MECHANISMS[sample.method].is_lookup],
            LOOKUP_TERMS,
            cross_validate_datasets,
        )
        self._mechanisms = {
            method: self._build_mechanism_prior(
                method, lookup if MECHANISMS[method].is_lookup else trained
            )
            for method in get_args(Method)
        }
        self.context = ContextPrior(
            (measured.drafter, measured.context)
            for method, mechanism in self._mechanisms.items()
            if not MECHANISMS[method].is_lookup
            for measured in mechanism.evidence.measured
        )
        for method, traits in MECHANISMS.items():
            if proxy := traits.acceptance_proxy:
                self.curves[method] = self.curves[proxy.method]
                self._mechanisms[method] = self._mechanisms[proxy.method]

    def copy_with_drafters(self, drafters: Sequence[DrafterEntry]) -> "AcceptancePriors":
        """Return a copy whose catalog is `drafters`, which may include users' entries.

        No published measurement covers those, so nothing is refitted.
        """
        priors = copy(self)
        priors._drafters = _index_by_name(drafters)
        return priors

    def _build_mechanism_prior(self, method: Method, pool: PooledEffects) -> MechanismPrior:
        evidence = MechanismEvidence(
            method, [sample for sample in self.samples if sample.method == method], pool
        )
        max_drop_per_doubling = max(
            [
                MIN_DROP_PER_DOUBLING,
                *(measured.context.drop_per_doubling for measured in evidence.measured),
            ]
        )
        return MechanismPrior(
            self.curves[method],
            evidence,
            pool.get_temperature_slope(method),
            pool.get_repetition_slope(method),
            max_drop_per_doubling,
        )

    def estimate_acceptance(
        self,
        *,
        method: Method,
        checkpoint: str | None,
        model_name: str | None,
        relatives: Sequence[str],
        workload: TextTraits,
        draft_lengths: Array,
        trained_draft_length: int | None,
        explicit: ExplicitAcceptance | None,
        base_model: str | None = None,
    ) -> AcceptanceEstimate:
        """Estimate AL and its interval at each of `draft_lengths`.

        `relatives` are models of the target's shape, and `base_model` is the one it was fine-tuned
        from. For a method that can be built in, no `checkpoint` means the built-in head.
        """
        mechanism, traits = self._mechanisms[method], MECHANISMS[method]
        name = checkpoint or f"this {method} drafter"
        trained_length = trained_draft_length or self._trained_lengths.get(
            get_checkpoint_key(checkpoint)
        )
        if explicit:
            return interpolate_acceptance(
                explicit, mechanism.curve, draft_lengths, trained_length, name
            )
        trained_for = self._find_mismatched_target(method, checkpoint, model_name, base_model)
        model = get_model_key(trained_for or model_name or "")
        is_random = workload.domain == "random"
        domain = "mixed" if is_random else workload.domain
        if traits.acceptance_proxy:
            evidence = _find_nearest_cached(mechanism.evidence, None, "", (), domain)
            evidence = apply_proxy_discount(evidence, traits.acceptance_proxy)
        else:
            distinct = get_exact_key(checkpoint) in self._distinct
            evidence = _find_nearest_cached(
                mechanism.evidence, checkpoint, model, tuple(relatives), domain, distinct
            )
        unmeasured_pair = traits.is_standalone and evidence.basis != "checkpoint"
        if is_random:
            evidence = apply_random_prompt_discount(evidence)
        if trained_for:
            evidence = apply_target_mismatch_discount(evidence)
        drafter = DrafterKey(method, model, get_checkpoint_key(checkpoint))
        extra_drop = self.context.estimate_extra_drop(
            drafter, evidence.context, workload.context_tokens
        )
        levels, warnings = compute_workload_levels(
            method, mechanism, evidence, workload, name, extra_drop
        )
        if is_random:
            warnings.append(warning_builders.RANDOM_PROMPTS_WARNING)
        if unmeasured_pair:
            warnings.append(warning_builders.build_unmeasured_pair_warning(name))
        if trained_for:
            warnings.append(
                warning_builders.build_target_mismatch_warning(
                    checkpoint or "The built-in head", trained_for
                )
            )
        lengths, low, high = compute_curves(
            mechanism.curve, levels, draft_lengths.astype(float).tobytes(), trained_length
        )
        if trained_length and draft_lengths.max() > trained_length:
            warnings.append(warning_builders.build_past_trained_block_warning(name, trained_length))
        return AcceptanceEstimate(
            lengths,
            low,
            high,
            describe_source(method, evidence, workload, extra_drop),
            tuple(warnings),
        )

    def _find_mismatched_target(
        self, method: Method, checkpoint: str | None, model_name: str | None, base_model: str | None
    ) -> str | None:
        """Return the model that the drafter was trained for, if it is not the served model."""
        served, base = get_model_key(model_name or ""), get_model_key(base_model or "")
        if base and served == base:
            base = ""
        if MECHANISMS[method].can_be_builtin and not checkpoint:
            return base_model if base else None
        entry = self._drafters.get(get_exact_key(checkpoint))
        targets = {get_model_key(target): target for target in entry.targets} if entry else {}
        if served in targets or not (served or base):
            return None
        # A draft model reads only text, so it is not bound to the targets that it is listed for.
        default = None if MECHANISMS[method].is_standalone else next(iter(targets.values()), None)
        return targets.get(base, default)


_find_nearest_cached = lru_cache(maxsize=4096)(MechanismEvidence.find_nearest)


def _find_name_collisions(drafters: Sequence[DrafterEntry]) -> set[str]:
    """Return the keys of checkpoints that share a base name with one of a different shape."""
    groups = group_by(drafters, lambda entry: get_model_key(entry.name)).values()
    collisions = (group for group in groups if len({entry.shape for entry in group}) > 1)
    return {get_exact_key(entry.name) for group in collisions for entry in group}


def _index_by_name(drafters: Sequence[DrafterEntry]) -> dict[str, DrafterEntry]:
    return {get_exact_key(entry.name): entry for entry in drafters}
