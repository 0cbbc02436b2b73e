"""The time that an engine's API server adds to the time to the first token."""

from draftwise.core.serving.replica import Replica

REQUEST_S = 5e-3
"""An estimate for HTTP, the chat template, messages to and from the scheduler, and detokenizing."""
PROMPT_TOKEN_S = 3e-6
"""An estimate for tokenizing on one core. Tokens that hit the prefix cache are tokenized too."""


def estimate_front_end_s(replica: Replica, input_tokens: float) -> float:
    """Return the latency for a prompt of `input_tokens`. A decode worker's TTFT excludes it."""
    if replica.deployment.role == "decode":
        return 0.0
    return REQUEST_S + PROMPT_TOKEN_S * input_tokens
