"""Select the drafters that compete in a design space, and build them for one design."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from draftwise.advisor.codesign.designs import check_parameters_apply
from draftwise.advisor.drafters.options import DrafterOption
from draftwise.advisor.scenario import Scenario
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.codesign import DRAFTER_PARAMETERS
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.acceptance.head_size import apply_mtp_modules
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.heads import copy_target_layer
from draftwise.schema.codesign import CodesignRequest
from draftwise.schema.request import DrafterRequest


class DesignDrafter(NamedTuple):
    requested: DrafterRequest
    option: DrafterOption
    base: DrafterCandidate
    """Its candidate on the base model."""

    @property
    def is_builtin(self) -> bool:
        config = self.option.config
        return MECHANISMS[config.method].can_be_builtin and not config.checkpoint


def select_drafters(request: CodesignRequest, base: Scenario) -> list[DesignDrafter]:
    """Return the drafters that /recommend could deploy, and those that `request` implies training.

    A drafter's size is varied for heads, trained or not. A draft model is resized only if listed.
    """
    axes = request.design_space.axes
    varies_size = not axes.keys().isdisjoint(DRAFTER_PARAMETERS)

    def is_selected(drafter: DesignDrafter) -> bool:
        mechanism = MECHANISMS[drafter.option.config.method]
        if request.drafters or (drafter.is_builtin and "mtp_layers" in axes):
            return True
        if varies_size and (mechanism.head or mechanism.is_standalone):
            return bool(mechanism.head) and not mechanism.acceptance_proxy
        return drafter.option.available

    selected = list(filter(is_selected, _list_drafters(base)))
    check_parameters_apply(base, [drafter.base for drafter in selected], axes, "design_space")
    if "mtp_layers" in axes and not any(drafter.is_builtin for drafter in selected):
        raise InvalidInputError(
            "mtp_layers is varied, and no built-in MTP head is among the drafters.",
            "drafters",
            remedy="Add method mtp without a checkpoint.",
        )
    return selected


class CandidateBuilder:
    """Builds the candidates of `drafters` once for targets that differ only in layer counts."""

    def __init__(self, drafters: Sequence[DesignDrafter]) -> None:
        self._drafters = drafters
        self._candidates = dict[Hashable, list[DrafterCandidate]]()

    def build_candidates(
        self, scenario: Scenario, mtp_layers: int | None
    ) -> list[DrafterCandidate]:
        replica, prefill = scenario.replica, scenario.prefill
        model = replica.target.architecture
        key = (
            tuple(layer.model_copy(update={"count": 1}) for layer in model.layers),
            copy_target_layer(replica.target),
            model.mtp,
            replica.target.placement,
            replica.chunk_tokens,
            prefill.parallelism if isinstance(prefill, Replica) else None,
        )
        if key not in self._candidates:
            self._candidates[key] = [
                _build_candidate(scenario, drafter, mtp_layers) for drafter in self._drafters
            ]
        return self._candidates[key]


def _build_candidate(
    scenario: Scenario, drafter: DesignDrafter, mtp_layers: int | None
) -> DrafterCandidate:
    """Build the candidate of `drafter` on the design of `scenario`, assuming that it is trained."""
    option = drafter.option
    if option.availability == "not_trained":
        option = option._replace(availability="available")
    candidate = scenario.build_candidate(drafter.requested, option, drafter.base.group)
    if not drafter.is_builtin:
        return candidate
    if mtp_layers == 0:
        return replace(candidate, availability="not_trained")
    if not drafter.option.available:  # An engine's support for a new model's head is assumed.
        candidate = replace(candidate, availability="available")
    if mtp_layers and not candidate.has_published_acceptance and drafter.base.drafter.modules == 1:
        curve = scenario.catalog.priors.curves[option.config.method]
        estimate = apply_mtp_modules(
            candidate.acceptance, candidate.draft_lengths, curve, mtp_layers
        )
        return replace(candidate, acceptance=estimate)
    return candidate


def _list_drafters(base: Scenario) -> Iterator[DesignDrafter]:
    options = ((requested, option) for requested, group in base.options for option in group)
    for (requested, option), candidate in zip(options, base.candidates, strict=True):
        yield DesignDrafter(requested, option, candidate)
