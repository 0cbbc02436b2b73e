"""Derive the scenario and the drafters of one design from those of a base model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from draftwise.advisor.command.limits import apply_command_limits
from draftwise.advisor.scenario import Scenario
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.model.architecture import Architecture
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.codesign import (
    DRAFTER_PARAMETERS,
    LAYER_PARAMETERS,
    DesignParameter,
    Parameters,
    build_drafter_variant,
    get_head_size,
    list_layer_values,
)
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.sizing import CannotRun, build_replica
from draftwise.core.speculation.acceptance.head_size import apply_head_size
from draftwise.core.speculation.drafters import BLOCK_METHODS
from draftwise.core.values import ResponseWarning

FIXED_ACCEPTANCE_WARNING = ResponseWarning(
    code="acceptance_held_fixed",
    message=(
        "Model quality is not predicted, and a change to the target is assumed to keep its"
        " drafter's acceptance. Acceptance follows only the drafter's depth and vocabulary, and the"
        " number of MTP layers."
    ),
)


def check_parameters_apply(
    scenario: Scenario,
    candidates: Sequence[DrafterCandidate],
    names: Iterable[DesignParameter],
    field: str,
) -> None:
    """Raise if one of `names`, which the request's `field` varies, would change nothing."""
    for name in names:
        if name in LAYER_PARAMETERS and not list_layer_values(scenario.model.architecture, name):
            raise InvalidInputError(
                build_phrase(
                    "No layer of this model has {varied}.",
                    varied=build_field_part(f"{field}.{name}"),
                ),
                f"{field}.{name}",
                remedy="Vary something else.",
            )
        if name in DRAFTER_PARAMETERS and not any(item.drafter.depth for item in candidates):
            raise InvalidInputError(
                "None of the drafters has layers on the GPU to vary. Add one that does.", "drafters"
            )


def build_design_scenario(
    base: Scenario, model: Architecture, deployment: Deployment
) -> Scenario | CannotRun:
    """Return `base` with the target `model`. Its acceptance evidence stays that of `base`."""
    before = base.replica
    replica = build_replica(model, deployment, before.workload, before.timer, before.engine)
    if isinstance(replica, CannotRun):
        return replica
    return replace(
        base,
        model=base.model.model_copy(update={"architecture": model}),
        replica=apply_command_limits(replica, base.command) if base.command else replica,
    )


def resize_candidate(
    scenario: Scenario, candidate: DrafterCandidate, parameters: Parameters
) -> DrafterCandidate:
    """Return `candidate` at the drafter size in `parameters`, with the acceptance of that size."""
    reference = get_head_size(candidate.drafter)
    if reference is None or parameters.keys().isdisjoint(DRAFTER_PARAMETERS):
        return candidate
    config = build_drafter_variant(candidate.config, scenario.model.architecture, parameters)
    drafter = scenario.replica.build_drafter(config)
    acceptance = apply_head_size(
        candidate.acceptance,
        candidate.draft_lengths,
        scenario.catalog.priors.curves[config.method],
        get_head_size(drafter) or reference,
        reference,
        is_block=config.method in BLOCK_METHODS,
    )
    return replace(candidate, config=config, drafter=drafter, acceptance=acceptance)
