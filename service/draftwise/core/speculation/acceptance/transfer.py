"""Discounts for drafters without measurements: for this target, method or kind of prompt.

Subtracting 1 from the level reduces an AL of 2.8 at D = 3 to about 1.9.
"""

from draftwise.core.speculation.acceptance.evidence import NearestEvidence
from draftwise.core.speculation.acceptance.pool import UNKNOWN_SPREAD, Spread
from draftwise.core.speculation.drafters.base import AcceptanceProxy

# From the study of fine-tunes that docs/method/acceptance.md cites. The median derivative keeps all
# of its AL, and the drop of 2% keeps it below the base model. Reasoning distills keep as little as
# 58%, a drop in level of about 1, which the interval covers. Names do not predict the loss.
OTHER_MODEL_DROP = 0.05
OTHER_MODEL_WIDENING = Spread(down=0.9, up=0.05)
# Estimates from the 8 public studies with an AL on random prompts (MTP, EAGLE-3 and DSpark). Their
# levels lie from 1.9 below to 0.4 above the estimate for mixed text, with a mean of -0.33 and a
# standard deviation of 0.79, which includes that estimate's own error. None covers a lookup.
RANDOM_PROMPT_DROP = 0.3
RANDOM_PROMPT_SPREAD = Spread(down=1.1, up=1.1)


def apply_random_prompt_discount(evidence: NearestEvidence) -> NearestEvidence:
    """Lower and widen the `evidence` of mixed text for prompts of random tokens."""
    return evidence._replace(
        level=evidence.level - RANDOM_PROMPT_DROP,
        spread=evidence.spread.widen_to(RANDOM_PROMPT_SPREAD),
    )


def apply_target_mismatch_discount(evidence: NearestEvidence) -> NearestEvidence:
    """Lower and widen `evidence` for a drafter that serves a model it was not trained for."""
    down, up = evidence.spread
    return evidence._replace(
        basis="mechanism",
        level=evidence.level - OTHER_MODEL_DROP,
        spread=Spread(down + OTHER_MODEL_WIDENING.down, up + OTHER_MODEL_WIDENING.up),
        subject=f"Lowered by an estimate, since this is another model. {evidence.subject}",
    )


def apply_proxy_discount(evidence: NearestEvidence, proxy: AcceptanceProxy) -> NearestEvidence:
    """Lower and widen the `evidence` of `proxy.method` for the method that it substitutes for."""
    return evidence._replace(
        basis="mechanism",
        level=evidence.level - proxy.level_drop,
        spread=evidence.spread.widen_to(UNKNOWN_SPREAD),
        subject=f"Estimated to lie below {proxy.method} on other models",
    )
