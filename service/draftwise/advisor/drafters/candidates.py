"""Build a drafter's candidate on a replica: its draft lengths, acceptance and availability."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from draftwise.advisor.drafters.options import DrafterOption
from draftwise.advisor.drafters.startup import Startup
from draftwise.core.engines.drafts import build_draft_shape
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.acceptance.head_size import apply_mtp_modules, apply_vocabulary_size
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, ResponseWarning
from draftwise.observations.learning import ObservedRuns
from draftwise.schema.request import DrafterRequest


def build_drafter_candidate(
    requested: DrafterRequest,
    option: DrafterOption,
    startup: Startup,
    observed: ObservedRuns,
    max_draft_length: int,
    group: int,
) -> DrafterCandidate:
    config, replica = option.config, startup.replica
    engine = replica.engine
    drafter = replica.build_drafter(config)
    lengths, allowed = _select_draft_lengths(requested, drafter, replica, max_draft_length)
    error = startup.find_drafter_error(config)
    not_loaded = [ResponseWarning(code="drafter_not_loaded", message=error)] if error else []
    if error is None and not allowed.any():
        error = (
            f"{engine.title} accepts none of these draft lengths for this checkpoint and server."
        )
    acceptance = observed.estimate_acceptance(
        config, replica.workload, lengths, drafter.trained_length, requested.acceptance
    )
    if drafter.options.draft_token_map and acceptance.source.basis not in (
        "request",
        "observations",
    ):
        vocab_size = replica.target.architecture.vocab_size
        head_tokens = drafter.options.count_head_tokens(vocab_size)
        acceptance = apply_vocabulary_size(acceptance, lengths, head_tokens, vocab_size)
    if drafter.modules > 1 and acceptance.source.basis not in ("request", "observations"):
        curve = startup.catalog.priors.curves[config.method]
        acceptance = apply_mtp_modules(acceptance, lengths, curve, drafter.modules)
    length_warnings = _build_length_warnings(config, engine, lengths[~allowed].tolist())
    return DrafterCandidate(
        config=config,
        drafter=drafter,
        draft_lengths=lengths,
        draft=build_draft_shape(engine, config.method, drafter, lengths, acceptance.lengths),
        engine_allows=allowed,
        acceptance=acceptance,
        availability="not_loadable" if error else option.availability,
        reason=error or option.reason,
        warnings=(*option.warnings, *not_loaded, *acceptance.warnings, *length_warnings),
        group=group,
    )


def replace_unnamed_drafters(
    candidates: Sequence[DrafterCandidate], startup: Startup, observed: ObservedRuns
) -> list[DrafterCandidate]:
    """Rule out drafters observed without a checkpoint, where one of their method has a name.

    No command can load them. The published checkpoints that get their runs carry a warning.
    """
    named = {item.config.method for item in candidates if item.available and item.config.checkpoint}
    replaced = []
    for candidate in candidates:
        config = candidate.config
        is_unnamed = config.method in named and not (
            config.checkpoint or config.draft_token_ms or startup.is_built_in(config)
        )
        if is_unnamed and candidate.available:
            reason = "It was observed without a checkpoint, so no command can load it."
            replaced.append(replace(candidate, availability="not_trained", reason=reason))
        elif observed.has_credited_runs(config):
            message = (
                f"Runs of {config.method} that name no checkpoint are credited to"
                f" {config.checkpoint}. If they ran another, post them again with its name."
            )
            warning = ResponseWarning(code="acceptance_names_no_checkpoint", message=message)
            replaced.append(replace(candidate, warnings=(*candidate.warnings, warning)))
        else:
            replaced.append(candidate)
    return replaced


def _select_draft_lengths(
    requested: DrafterRequest, drafter: Drafter, replica: Replica, max_length: int
) -> tuple[Array, Mask]:
    """Return the draft lengths to evaluate, and a mask of those that the engine accepts.

    All of `requested.draft_lengths` are evaluated, even if the engine rejects them.
    """
    all_lengths = range(1, min(max_length, drafter.trained_length or max_length) + 1)
    lengths = np.array(sorted(set(requested.draft_lengths or all_lengths)), dtype=float)
    allowed = replica.can_run_draft_lengths(requested.method, lengths, drafter)
    if requested.draft_lengths or not allowed.any():
        return lengths, allowed
    return lengths[allowed], allowed[allowed]


def _build_length_warnings(
    config: DrafterConfig, engine: EngineProfile, rejected_lengths: Sequence[float]
) -> list[ResponseWarning]:
    if not rejected_lengths:
        return []
    name = config.checkpoint or MECHANISMS[config.method].title
    listed = ", ".join(f"{length:.0f}" for length in rejected_lengths)
    message = f"{engine.title} does not accept D = {listed} for {name}, so it is not recommended."
    return [ResponseWarning(code="draft_length_not_allowed", message=message)]
