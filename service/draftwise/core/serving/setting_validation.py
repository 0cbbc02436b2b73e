"""Checks of a deployment's drafter options and float32 formats."""

from draftwise.core.engines.profile import EngineProfile
from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.deployment import Deployment
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import DrafterConfig


def find_setting_error(
    deployment: Deployment, engine: EngineProfile, gpu: Gpu
) -> InvalidInputError | None:
    """Return the error of a field of `deployment` that `engine` cannot apply on `gpu`, if any."""
    if deployment.kv_dtype not in (None, "fp8") and (deployment.kv_dtype == "fp32") != (
        deployment.weight_dtype == "fp32"
    ):
        return InvalidInputError(
            "An unquantized KV cache is fp32 if and only if the weights are.",
            "deployment.kv_dtype",
            remedy=build_phrase("Remove {deployment.kv_dtype}."),
        )
    requested = deployment.drafter_options
    if not any(requested):
        return None
    if requested.draft_vocab_size and not requested.draft_token_map:
        return InvalidInputError(
            "It is the size of a token map, and none is set.",
            "deployment.draft_vocab_size",
            remedy=build_phrase("Set {deployment.draft_token_map}, or remove it."),
        )
    if requested.adaptive_verification and deployment.enforce_eager:
        return InvalidInputError(
            "The engine does not start with adaptive verification in eager mode.",
            "deployment.adaptive_verification",
            remedy=build_phrase("Turn it or {deployment.enforce_eager} off."),
        )
    applied = [
        engine.select_drafter_options(requested, DrafterConfig(method=method), gpu)
        for method in MECHANISMS
    ]
    for name, value in requested._asdict().items():
        if value and not any(getattr(options, name) for options in applied):
            return InvalidInputError(
                f"This value is priced for no drafter of {engine.support.title} on {gpu.name}.",
                f"deployment.{name}",
                remedy="Remove it.",
            )
    return None
