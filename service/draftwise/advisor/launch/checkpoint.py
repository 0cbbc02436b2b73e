"""Select the checkpoint that a launch command loads, and check that it is the one priced."""

from typing import NamedTuple

from draftwise.advisor.scenario import Scenario
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.names import get_model_key
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.formats.launch.base import UNNAMED_MODEL


class Checkpoint(NamedTuple):
    name: str
    revision: str | None = None
    quantization: str | None = None
    """The user's `--quantization`, where it selects the weight format that was priced."""
    has_priced_format: bool = True


def select_checkpoint(scenario: Scenario) -> Checkpoint:
    """Return the priced model, or the user's checkpoint if only that has the priced format."""
    startup, command = scenario.startup, scenario.command
    name = scenario.model.name or UNNAMED_MODEL
    has_priced_format = not startup.weight_change or startup.conversion is not None
    if command is None or command.replaces_model:
        return Checkpoint(name, has_priced_format=has_priced_format)
    setup = command.server.setup
    if setup.model and not has_priced_format and command.loads_priced_format:
        return Checkpoint(setup.model, setup.revision, setup.quantization)
    is_served = command.requested_model is None or setup.model == name
    return Checkpoint(name, setup.revision if is_served else None, None, has_priced_format)


def check_checkpoint(scenario: Scenario) -> ResponseWarning | None:
    """Return an error if the checkpoint's format or config differs from the one priced."""
    checkpoint, change = select_checkpoint(scenario), scenario.startup.weight_change
    published = scenario.catalog.find_model(checkpoint.name)
    if change and not checkpoint.has_priced_format:
        return build_warning(
            "launch_needs_checkpoint",
            "There is no launch command. {requested} weights were priced, and {engine} cannot make"
            " them from this {stored} checkpoint. Set {model} to a checkpoint in {requested}"
            "{example}.",
            stored=change[0],
            requested=change[1],
            engine=scenario.replica.engine.title,
            example=_suggest_checkpoint(scenario, checkpoint.name),
        )
    if published and not _is_same_checkpoint(published.architecture, scenario.model.architecture):
        return build_warning(
            "launch_needs_checkpoint",
            "There is no launch command. The config that was priced is not that of {name}. Set"
            " {model.name} to your checkpoint.",
            name=checkpoint.name,
        )
    return None


def _suggest_checkpoint(scenario: Scenario, name: str) -> str:
    """Return the end of a sentence, with the catalog's copy of `name` in the priced format."""
    dtype, key = scenario.replica.deployment.weight_dtype, get_model_key(name)
    copies = (
        f", such as {entry.name}"
        for entry in scenario.catalog.models
        if get_model_key(entry.name) == key and entry.architecture.weight_dtype == dtype
    )
    return next(copies, ", or send its config")


def _is_same_checkpoint(first: Architecture, second: Architecture) -> bool:
    return first is second or (
        first.has_same_shape(second) and first.weight_dtype == second.weight_dtype
    )
