"""Resolve a requested drafter to checkpoints, with their shapes and availability."""

from collections.abc import Sequence
from typing import NamedTuple

from draftwise.advisor.drafters.shortlist import (
    MAX_USER_CHECKPOINTS,
    build_omission_warning,
    select_diverse_entries,
)
from draftwise.advisor.resolve import check_head_target, resolve_model
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import (
    InvalidInputError,
    find_similar_names,
    format_suggestions,
    prefix_error_field,
)
from draftwise.core.message_templates import build_phrase
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.names import get_exact_key, get_model_key
from draftwise.core.planning.candidates import Availability
from draftwise.core.speculation.checkpoints import DrafterEntry, HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import Method, ResponseWarning, build_warning
from draftwise.formats.draft_config import read_draft_config
from draftwise.schema.inputs import ArchitectureModel, ConfigModel
from draftwise.schema.request import DrafterRequest

_NAMED = "The request names it."


class DrafterOption(NamedTuple):
    """A drafter configuration, and whether compatible weights exist for the target."""

    config: DrafterConfig
    availability: Availability
    reason: str
    warnings: tuple[ResponseWarning, ...] = ()
    is_user_added: bool = False
    """Whether it comes from a user's observation or catalog entry."""

    @property
    def available(self) -> bool:
        return self.availability == "available"

    @property
    def is_incompatible(self) -> bool:
        return self.availability == "not_loadable"


def resolve_options(
    requested: DrafterRequest,
    target: ArchitectureModel,
    catalog: Catalog,
    field: str,
    observed: Sequence[DrafterConfig],
    *,
    listed: bool,
) -> list[DrafterOption]:
    """Return the checkpoint that `requested` names, or else the published and users' ones.

    `observed` lists the drafters of the scope's observations, best first. `listed` means that the
    request lists this drafter explicitly.
    """
    observed_options = {
        get_exact_key(config.checkpoint): DrafterOption(
            config, "available", "An observation in this scope ran it.", is_user_added=True
        )
        for config in observed
    }
    if requested.model is not None or requested.hf_config is not None:
        options = [_resolve_inline_config(requested, catalog, field)]
    elif requested.checkpoint and not _is_builtin_head(requested, target):
        named = _resolve_checkpoint(requested.method, requested.checkpoint, target, catalog, field)
        options = [observed_options.get(get_exact_key(requested.checkpoint), named)]
    elif (
        listed
        and "" in observed_options
        and (
            requested.draft_token_ms or not list_target_drafters(target, catalog, requested.method)
        )
    ):
        options = [observed_options[""]]
    else:
        options = _build_shortlist(requested.method, target, catalog, observed_options)
        if requested.acceptance:
            options = _warn_of_ambiguous_acceptance(options)
    return [
        _check_dimensions(target.architecture, _apply_draft_token_ms(requested, option))
        for option in options
    ]


def resolve_observed_config(
    requested: DrafterRequest, target: ArchitectureModel, catalog: Catalog, field: str
) -> DrafterConfig:
    """Return the drafter of an observed run. If `requested` names no checkpoint, assume none."""
    if not (requested.checkpoint or requested.model is not None or requested.hf_config is not None):
        return DrafterConfig(method=requested.method, draft_token_ms=requested.draft_token_ms)
    option = resolve_options(requested, target, catalog, field, (), listed=True)[0]
    if option.is_incompatible:
        raise InvalidInputError(
            f"This drafter cannot have run with this model. {option.reason}", field
        )
    check_head_target(requested, target.architecture, catalog, field)
    return option.config


def list_target_drafters(
    target: ArchitectureModel, catalog: Catalog, method: Method | None = None
) -> list[DrafterEntry]:
    """Return the catalog's drafters for `target`, followed by those for its base model.

    A head is omitted if only the name of `target` fits, and not its shape.
    """
    entries = (
        *catalog.list_drafters(target.name, method),
        *catalog.list_drafters(target.base_model, method),
    )
    return [
        entry
        for entry in {entry.name: entry for entry in entries}.values()
        if MECHANISMS[entry.method].is_standalone
        or not catalog.find_target_mismatch(entry, target.architecture)
    ]


def _warn_of_ambiguous_acceptance(options: list[DrafterOption]) -> list[DrafterOption]:
    """Add a warning if one explicit acceptance applies to several of `options`."""
    names = [
        option.config.checkpoint or "the built-in head" for option in options if option.available
    ]
    if len(names) < 2:
        return options
    warning = build_warning(
        "acceptance_names_no_checkpoint",
        "The stated acceptance is credited to whichever of these is fastest with it: {names}. If"
        " you measured one of them, name it in {drafters.checkpoint}.",
        names=", ".join(names),
    )
    return [option._replace(warnings=(*option.warnings, warning)) for option in options]


def _apply_draft_token_ms(requested: DrafterRequest, option: DrafterOption) -> DrafterOption:
    if option.config.draft_token_ms == requested.draft_token_ms:
        return option
    timed = option.config.model_copy(update={"draft_token_ms": requested.draft_token_ms})
    return option._replace(config=timed)


def _build_shortlist(
    method: Method,
    target: ArchitectureModel,
    catalog: Catalog,
    observed_options: dict[str, DrafterOption],
) -> list[DrafterOption]:
    """Return all built-in checkpoints, and a bounded number of observed and user-added ones."""
    entries = list_target_drafters(target, catalog, method)
    builtin = {get_exact_key(entry.name): entry for entry in entries if catalog.is_builtin(entry)}
    observed_user_keys = [key for key in observed_options if key and key not in builtin]
    unobserved = [
        entry
        for entry in entries
        if (key := get_exact_key(entry.name)) not in builtin and key not in observed_options
    ]
    kept = {
        key: option
        for key, option in observed_options.items()
        if key not in observed_user_keys[MAX_USER_CHECKPOINTS:]
    }
    chosen = select_diverse_entries(unobserved)
    known = {
        get_exact_key(option.config.checkpoint): option
        for option in _build_catalog_options(method, [*builtin.values(), *chosen], target, catalog)
        if option.available or not observed_options
    }
    omitted_count = len(observed_options) - len(kept) + len(unobserved) - len(chosen)
    warnings = (build_omission_warning(omitted_count, method),) if omitted_count else ()
    return [
        option._replace(warnings=option.warnings + warnings) for option in (known | kept).values()
    ]


def _build_catalog_options(
    method: Method, entries: Sequence[DrafterEntry], target: ArchitectureModel, catalog: Catalog
) -> list[DrafterOption]:
    """Return options for `entries` and a built-in head, or else one untrained typical shape."""
    training, typical = MECHANISMS[method].training_cost, DrafterConfig(method=method)
    if training is None:
        return [DrafterOption(typical, "available", "It needs no weights.")]
    options = [
        _build_option_for_target(entry, target, catalog)._replace(
            is_user_added=not catalog.is_builtin(entry)
        )
        for entry in entries
    ]
    if MECHANISMS[method].can_be_builtin and target.architecture.mtp:
        options.insert(0, DrafterOption(typical, "available", "The head ships with the model."))
    reason = f"No checkpoint is known for this model, so a typical shape is priced. {training}"
    return options or [DrafterOption(typical, "not_trained", reason)]


def _build_entry_option(entry: DrafterEntry, catalog: Catalog) -> DrafterOption:
    is_standalone = MECHANISMS[entry.method].is_standalone
    model = catalog.find_model(entry.name) if is_standalone else None
    config = DrafterConfig(
        method=entry.method,
        checkpoint=entry.name,
        head=entry.shape,
        architecture=model.architecture if model else None,
    )
    if is_standalone and model is None:
        message = (
            f"No model is named {entry.name}, so it is priced at a typical size. Add it to the"
            " catalog as a model."
        )
        unknown = ResponseWarning(code="unknown_checkpoint", message=message)
        return DrafterOption(config, "available", "It is in the catalog.", (unknown,))
    if model or entry.shape.intermediate_size:
        return DrafterOption(config, "available", "A published checkpoint.")
    return DrafterOption(config, "available", "A published checkpoint, priced at a typical shape.")


def _resolve_checkpoint(
    method: Method, checkpoint: str, target: ArchitectureModel, catalog: Catalog, field: str
) -> DrafterOption:
    """Look up `checkpoint` in `catalog`. An unknown one gets a typical shape and a warning."""
    if MECHANISMS[method].is_standalone and catalog.match_original(checkpoint):
        model = resolve_model(checkpoint, catalog, f"{field}.checkpoint")
        config = DrafterConfig(
            method=method, checkpoint=model.name, architecture=model.architecture
        )
        return DrafterOption(config, "available", _NAMED)
    entry = catalog.match_drafter(checkpoint)
    if entry is None:
        names = (published.name for published in list_target_drafters(target, catalog, method))
        message = (
            f"{checkpoint} is not in the catalog, so it is priced at its mechanism's typical"
            f" shape.{format_suggestions(find_similar_names(checkpoint, names))}"
        )
        unknown = ResponseWarning(code="unknown_checkpoint", message=message)
        config = DrafterConfig(method=method, checkpoint=checkpoint)
        return DrafterOption(config, "available", _NAMED, (unknown,))
    if entry.method != method:
        raise InvalidInputError(
            f"{entry.name} is a checkpoint for {entry.method}, not {method}.",
            f"{field}.checkpoint",
            remedy=build_phrase("Set {drafters.method} to {method}.", method=entry.method),
        )
    return _build_option_for_target(entry, target, catalog)


def _build_option_for_target(
    entry: DrafterEntry, target: ArchitectureModel, catalog: Catalog
) -> DrafterOption:
    """Return the option of `entry`, marked incompatible if its targets' dimensions differ."""
    option = _build_entry_option(entry, catalog)
    if (
        get_model_key(target.name or "") in map(get_model_key, entry.targets)
        or MECHANISMS[entry.method].is_standalone
    ):
        return option
    trained_targets = filter(None, map(catalog.find_model, entry.targets))
    dimensions = {_get_embedding_shape(model.architecture) for model in trained_targets}
    if dimensions and _get_embedding_shape(target.architecture) not in dimensions:
        return _mark_incompatible(
            option,
            f"{entry.name} was trained for {' and '.join(entry.targets)}, whose hidden size or"
            " vocabulary is not this model's.",
        )
    return option


def _get_embedding_shape(model: Architecture) -> tuple[int, int]:
    return model.hidden_size, model.vocab_size


def _resolve_inline_config(
    requested: DrafterRequest, catalog: Catalog, field: str
) -> DrafterOption:
    """Build the option of a drafter whose `model` or `hf_config` is in the request."""
    checkpoint, head, architecture = requested.checkpoint, HeadShape(), None
    if requested.model is not None:
        model = resolve_model(requested.model, catalog, f"{field}.model")
        checkpoint, architecture = checkpoint or model.name, model.architecture
    elif MECHANISMS[requested.method].is_standalone:
        pasted = ConfigModel(hf_config=requested.hf_config or {})
        architecture = resolve_model(pasted, catalog, field).architecture
    else:
        with prefix_error_field(f"{field}.hf_config"):
            head = read_draft_config(requested.hf_config or {}, requested.method)
    config = DrafterConfig(
        method=requested.method, checkpoint=checkpoint, head=head, architecture=architecture
    )
    if checkpoint:
        return DrafterOption(config, "available", _NAMED)
    reason = "The request gives a shape but no checkpoint; name one if it exists."
    return DrafterOption(
        config, "not_trained", f"{reason} {MECHANISMS[requested.method].training_cost}"
    )


def _check_dimensions(target: Architecture, option: DrafterOption) -> DrafterOption:
    """Return `option`, marked incompatible if its dimensions do not fit `target`."""
    head, draft_model = option.config.head, option.config.architecture
    if draft_model and draft_model.vocab_size != target.vocab_size:
        return _mark_incompatible(
            option,
            f"The draft model has {draft_model.vocab_size:,} tokens and the target"
            f" {target.vocab_size:,}, and the engines need their vocabularies to agree. Choose a"
            " draft model of the target's family.",
        )
    # An MTP checkpoint may have a smaller hidden size. Other heads reuse the target's embedding.
    other_width = head.hidden_size not in (None, target.hidden_size)
    if (other_width and not MECHANISMS[option.config.method].can_be_builtin) or (
        head.vocab_size or 0
    ) > target.vocab_size:
        return _mark_incompatible(
            option,
            f"The head's hidden size or vocabulary does not fit the target's {target.hidden_size:,}"
            f" and {target.vocab_size:,}. Use a head that was trained for this model.",
        )
    return option


def _mark_incompatible(option: DrafterOption, reason: str) -> DrafterOption:
    return DrafterOption(
        option.config,
        "not_loadable",
        reason,
        (ResponseWarning(code="incompatible_drafter", message=reason),),
    )


def _is_builtin_head(requested: DrafterRequest, target: ArchitectureModel) -> bool:
    has_head = MECHANISMS[requested.method].can_be_builtin and target.architecture.mtp is not None
    owners = {get_model_key(name) for name in (target.name, target.base_model) if name}
    return has_head and get_model_key(requested.checkpoint or "") in owners
