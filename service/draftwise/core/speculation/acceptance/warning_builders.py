"""Warnings about an acceptance estimate."""

from draftwise.core.values import Method, ResponseWarning

RANDOM_PROMPTS_WARNING = ResponseWarning(
    code="random_prompts",
    message=(
        "Acceptance on random prompts depends on what the model generates from noise, and says"
        " nothing about real traffic. Benchmark real prompts to choose a drafter."
    ),
)


def build_past_trained_block_warning(drafter: str, block: int) -> ResponseWarning:
    return ResponseWarning(
        code="past_trained_block",
        message=(
            f"The trained block of {drafter} ends at D = {block}. Past it, an acceptance length"
            f" that was not stated is taken to stay flat, and it often falls. Keep D at {block} or"
            " less, or measure it."
        ),
    )


def build_al_decreases_with_length_warning(drafter: str) -> ResponseWarning:
    return ResponseWarning(
        code="acceptance_falls_with_length",
        message=(
            f"The measured AL of {drafter} is lower at a longer draft, which happens only past a"
            " trained block. Check that the figures come from the same prompts and settings."
        ),
    )


def build_unmeasured_context_warning(
    drafter: str, known_tokens: int, context_tokens: float, lowered: bool
) -> ResponseWarning:
    effect = (
        "its estimate is lowered by what similar ones lost"
        if lowered
        else "the interval is widened downward"
    )
    return ResponseWarning(
        code="context_beyond_evidence",
        message=(
            f"We know of no measurement of {drafter} past {known_tokens:,} tokens of context, and"
            f" this workload has {context_tokens:,.0f}. Some drafters collapse beyond the length"
            f" that they were trained at, so {effect}. Measure acceptance at this context."
        ),
    )


def build_al_decreases_with_context_warning(drafter: str, context_tokens: float) -> ResponseWarning:
    return ResponseWarning(
        code="acceptance_falls_with_context",
        message=(
            f"{drafter} was measured to lose acceptance at long context, and its estimate is"
            f" lowered for {context_tokens:,.0f} tokens. A drafter trained on long sequences may do"
            " better."
        ),
    )


def build_unmeasured_pair_warning(drafter: str) -> ResponseWarning:
    return ResponseWarning(
        code="external_pair_unmeasured",
        message=(
            f"We know of no measurement of {drafter} with this target. The estimate is borrowed"
            " from small models that draft for a larger one of their own family; a model of"
            " another family, or one tuned differently, will do worse. Measure it, and state the"
            " result as acceptance."
        ),
    )


def build_target_mismatch_warning(drafter: str, target: str) -> ResponseWarning:
    return ResponseWarning(
        code="drafter_for_another_model",
        message=(
            f"{drafter} is meant for {target}, and this is another model. Most fine-tunes cost a"
            " drafter little, but a reasoning distill can cost it 40% of its AL, so the interval is"
            " widened downward. Measure it before you rely on it."
        ),
    )


def build_estimated_repetition_warning(method: Method, repetition: str) -> ResponseWarning:
    return ResponseWarning(
        code="repetition_estimated",
        message=(
            f"The acceptance of {method} at {repetition} repetition is an estimate from a few runs"
            " on code editing, translation and multi-turn chat. It depends on the text far more"
            " than on the model: measure it, counting the steps without a match."
        ),
    )
