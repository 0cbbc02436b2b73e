"""Selection of the published measurements nearest to a drafter, and the level they imply."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, get_args

from draftwise.core.grouping import group_by
from draftwise.core.model.names import get_model_key
from draftwise.core.speculation.acceptance.context import (
    UNMEASURED,
    ContextProfile,
    build_context_profile,
    is_short_context,
)
from draftwise.core.speculation.acceptance.estimate import MAX_URLS, Basis
from draftwise.core.speculation.acceptance.measurements import REFERENCE_DATASET
from draftwise.core.speculation.acceptance.pool import UNKNOWN_SPREAD, PooledEffects, Spread
from draftwise.core.speculation.acceptance.samples import (
    DrafterKey,
    LevelSample,
    get_checkpoint_key,
    get_publisher,
)
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Mechanism
from draftwise.core.values import Method

# Estimates: the fraction of a model's effect that transfers to another of the same shape, and the
# margin (about 2% of AL) between an unmeasured checkpoint and the best measured one on its model.
RELATED_MODEL_WEIGHT = 0.8
UNMEASURED_MARGIN = 0.05
MAX_CITED_DATASETS = 3


class Citation(NamedTuple):
    datasets: str
    urls: tuple[str, ...]


class MeasuredDrafter(NamedTuple):
    """A drafter that has published measurements."""

    drafter: DrafterKey
    name: str
    model_name: str
    levels: dict[Domain, float]
    context: ContextProfile
    citation: Citation
    domains: frozenset[Domain]
    on_reference_dataset: bool


class NearestEvidence(NamedTuple):
    """A level at temperature 0 and short context, with its provenance.

    `subject` is the start of the sentence that describes what was measured.
    """

    basis: Basis
    level: float
    spread: Spread
    subject: str
    citation: Citation
    context: ContextProfile = UNMEASURED


class MechanismEvidence:
    """The published measurements of one method, indexed by model and checkpoint."""

    def __init__(self, method: Method, samples: Sequence[LevelSample], pool: PooledEffects) -> None:
        self._method, self._pool = method, pool
        pooled = [
            self._summarize_drafter(group)
            for group in group_by(samples, lambda sample: sample.drafter).values()
        ]
        self.measured = [_cap_unmeasured_domains(measured, pooled) for measured in pooled]
        self._by_model = group_by(self.measured, lambda measured: measured.drafter.model)
        self._by_checkpoint = group_by(self.measured, lambda measured: measured.drafter.checkpoint)
        self._keys_by_name = group_by(self._by_checkpoint, get_model_key)
        self._model_citations = {
            model: _build_citation(group)
            for model, group in group_by(samples, lambda sample: sample.model).items()
        }
        self._citation = _build_citation(samples)

    @property
    def _traits(self) -> Mechanism:
        """Not stored, since a `Mechanism` can hold a lambda and the priors must be picklable."""
        return MECHANISMS[self._method]

    def _summarize_drafter(self, samples: Sequence[LevelSample]) -> MeasuredDrafter:
        """Pool one drafter's `samples` into per-domain levels and a context profile."""
        first = samples[0]
        levels = {
            d: self._pool.get_drafter_level(first.drafter, first.publisher, d)
            for d in get_args(Domain)
        }
        slope = self._pool.get_temperature_slope(self._method)
        context = build_context_profile(samples, lambda s: levels[s.domain] + slope * s.temperature)
        name = first.measurement.checkpoint or "the built-in head"
        domains = frozenset(sample.domain for sample in samples)
        on_reference = any(sample.measurement.on_reference_dataset for sample in samples)
        return MeasuredDrafter(
            first.drafter,
            name,
            first.measurement.model,
            levels,
            context,
            _build_citation(samples),
            domains,
            on_reference,
        )

    def find_nearest(
        self,
        checkpoint: str | None,
        model: str,
        relatives: Sequence[str],
        domain: Domain,
        distinct: bool = False,
    ) -> NearestEvidence:
        """Return the most specific evidence: by checkpoint, model, same-shape model, then method.

        `model` is a model key, or "" for an unnamed target. `distinct` means that `checkpoint` is
        known not to be a mirror of another with the same base name.
        """
        related_models = [
            key for key in dict.fromkeys(map(get_model_key, relatives)) if key in self._by_model
        ]
        if self._traits.can_be_builtin and get_model_key(checkpoint or "") == model:
            checkpoint = None
        if checkpoint or self._traits.can_be_builtin:
            evidence = self._find_checkpoint_evidence(
                self._find_checkpoint_runs(checkpoint, distinct), model, related_models, domain
            )
            if evidence:
                return evidence
        publisher = get_publisher(checkpoint, model or next(map(get_model_key, relatives), ""))
        level = self._pool.get_mechanism_level(self._method, publisher, domain)
        if model in self._by_model:
            return self._pool_model_evidence(level, [model], 1.0, self._pool.spreads.model, domain)
        if related_models:
            return self._pool_model_evidence(
                level, related_models, RELATED_MODEL_WEIGHT, self._pool.spreads.mechanism, domain
            )
        level += self._pool.get_model_effect(self._method, model)
        subject = f"Borrowed from {self._method} on other models"
        spread = self._pool.spreads.mechanism
        if not self.measured:
            subject, spread = "Borrowed from other mechanisms", spread.widen_to(UNKNOWN_SPREAD)
        return NearestEvidence("mechanism", level, spread, subject, self._citation)

    def _find_checkpoint_runs(
        self, checkpoint: str | None, distinct: bool
    ) -> Sequence[MeasuredDrafter]:
        """Return the measurements of `checkpoint`.

        A unique base name also matches a mirror or path.
        """
        key = get_checkpoint_key(checkpoint)
        if key in self._by_checkpoint or not checkpoint or distinct:
            return self._by_checkpoint.get(key, ())
        matching_keys = self._keys_by_name.get(get_model_key(checkpoint), ())
        return self._by_checkpoint[matching_keys[0]] if len(matching_keys) == 1 else ()

    def _find_checkpoint_evidence(
        self,
        runs: Sequence[MeasuredDrafter],
        model: str,
        related_models: Sequence[str],
        domain: Domain,
    ) -> NearestEvidence | None:
        """Return the evidence of `runs` on `model`, else weaker evidence from another target."""
        for measured in runs:
            if measured.drafter.model == model:
                return self._build_evidence(
                    measured, "checkpoint", measured.levels[domain], exact=True
                )
        is_head = not self._traits.is_standalone
        related_runs = [
            run
            for run in runs
            if run.drafter.model in related_models or (is_head and run.drafter.checkpoint)
        ]
        if not related_runs:
            return None
        level = fmean(measured.levels[domain] for measured in related_runs) - UNMEASURED_MARGIN
        return self._build_evidence(
            related_runs[0],
            "checkpoint" if related_runs[0].drafter.checkpoint else "model",
            level,
            exact=False,
        )

    def _build_evidence(
        self, measured: MeasuredDrafter, basis: Basis, level: float, *, exact: bool
    ) -> NearestEvidence:
        spread = self._pool.spreads.checkpoint if exact else self._pool.spreads.model
        subject = f"Measured for {measured.name} on {measured.model_name}"
        return NearestEvidence(basis, level, spread, subject, measured.citation, measured.context)

    def _pool_model_evidence(
        self, level: float, models: Sequence[str], weight: float, spread: Spread, domain: Domain
    ) -> NearestEvidence:
        """Estimate from the method's other drafters on `models`, capped below the best of them."""
        siblings = [measured for model in models for measured in self._by_model[model]]
        level += (
            weight
            * sum(self._pool.get_model_effect(self._method, model) for model in models)
            / len(models)
        )
        if not self._traits.is_lookup:
            capped = min(level, _compute_level_cap(siblings, domain))
            level, spread = capped, Spread(spread.down, spread.up + level - capped)
        subject = f"Pooled from {self._method} on {siblings[0].model_name}"
        return NearestEvidence("model", level, spread, subject, self._model_citations[models[0]])


def _cap_unmeasured_domains(
    measured: MeasuredDrafter, others: Sequence[MeasuredDrafter]
) -> MeasuredDrafter:
    """Cap levels in unmeasured domains below the model's best drafter on SPEED-Bench."""
    references = [
        other
        for other in others
        if other.on_reference_dataset and other.drafter.model == measured.drafter.model
    ]
    if measured.on_reference_dataset or not references:
        return measured
    levels = {
        domain: level
        if domain in measured.domains
        else min(level, _compute_level_cap(references, domain))
        for domain, level in measured.levels.items()
    }
    return measured._replace(levels=levels)


def _compute_level_cap(drafters: Sequence[MeasuredDrafter], domain: Domain) -> float:
    """Return the best level of `drafters` less a margin, preferring named checkpoints."""
    named = [measured for measured in drafters if measured.drafter.checkpoint] or drafters
    return max(measured.levels[domain] for measured in named) - UNMEASURED_MARGIN


def _build_citation(samples: Sequence[LevelSample]) -> Citation:
    """List the datasets and URLs of `samples`: SPEED-Bench first, then by measurement count."""
    cited = [sample.measurement for sample in samples if is_short_context(sample)] or [
        sample.measurement for sample in samples
    ]
    reference = [measurement for measurement in cited if measurement.on_reference_dataset]
    others = Counter(
        measurement.dataset for measurement in cited if not measurement.on_reference_dataset
    )
    names = [REFERENCE_DATASET] * bool(reference) + [name for name, _ in others.most_common()]
    if len(names) > MAX_CITED_DATASETS + 1:
        names[MAX_CITED_DATASETS:] = [f"{len(names) - MAX_CITED_DATASETS} other datasets"]
    by_count = (
        url
        for group in (reference, cited)
        for url, _ in Counter(measurement.url for measurement in group).most_common()
    )
    urls = dict.fromkeys([*by_count, *(sample.measurement.url for sample in samples)])
    datasets = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return Citation(datasets or "no dataset", tuple(urls)[:MAX_URLS])
