"""The warnings of POST /training."""

from collections.abc import Iterator, Mapping, Sequence

from draftwise.advisor.drafters.options import list_target_drafters
from draftwise.advisor.evaluation import Evaluation
from draftwise.advisor.training.runs import is_reused_head
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.schema.training import TrainingOption

# The range of the runs in tools/training/runs.jsonl.
_MIN_FITTED_SAMPLES, _MAX_FITTED_SAMPLES = 1000, 2_000_000
_MAX_FITTED_SAMPLE_TOKENS, _MAX_FITTED_EPOCHS = 10_000, 12


def list_training_warnings(
    existing: Evaluation,
    options: Sequence[TrainingOption],
    training_gpu: Gpu,
    prices: Mapping[str, float],
) -> Iterator[ResponseWarning]:
    yield from _check_existing_heads(existing)
    gpus = dict.fromkeys([training_gpu.name, existing.scenario.replica.gpu.name])
    unpriced = [name for name in gpus if name not in prices]
    if unpriced and (prices or len(gpus) > 1):
        conversion = " Payback compares the GPUs by their peak FLOPS." if len(gpus) > 1 else ""
        message = f"There is no price for {' or '.join(unpriced)}.{conversion}"
        yield ResponseWarning(code="gpu_without_price", message=message)
    if any(
        not _MIN_FITTED_SAMPLES <= option.samples <= _MAX_FITTED_SAMPLES
        or option.tokens_per_sample > _MAX_FITTED_SAMPLE_TOKENS
        or option.epochs > _MAX_FITTED_EPOCHS
        for option in options
    ):
        message = (
            f"The published runs have {_MIN_FITTED_SAMPLES:,} to {_MAX_FITTED_SAMPLES:,} samples of"
            f" up to {_MAX_FITTED_SAMPLE_TOKENS:,} tokens, for up to {_MAX_FITTED_EPOCHS} epochs."
            " Outside that range the errors may exceed the intervals."
        )
        yield ResponseWarning(code="training_extrapolated", message=message)


def _check_existing_heads(existing: Evaluation) -> Iterator[ResponseWarning]:
    scenario, curve = existing.scenario, existing.ranking.choice.curve
    if curve and curve.candidate.has_published_acceptance and is_reused_head(scenario, curve):
        yield build_warning(
            "training_baseline_unmeasured",
            "The gains assume that today's head keeps its acceptance on this model. If it does not,"
            " training gains more. Post an observation, or give"
            " {drafters.acceptance.length_by_draft_length}.",
        )
    if drafters := scenario.request.drafters:
        methods = {entry.method for entry in list_target_drafters(scenario.model, scenario.catalog)}
        if scenario.model.architecture.mtp:
            methods.add("mtp")
        if omitted := sorted(methods - {drafter.method for drafter in drafters}):
            yield build_warning(
                "training_baseline_restricted",
                "The gains are over the listed drafters only, and drafters of other methods exist:"
                " {titles}. Add them to {drafters} before you train.",
                titles=", ".join(MECHANISMS[method].title for method in omitted),
            )
