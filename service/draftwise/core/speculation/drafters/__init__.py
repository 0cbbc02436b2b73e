"""The speculation methods. To add one, write a module here and register it in `MECHANISMS`."""

from functools import lru_cache

from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.drafter_options import (
    HEAD_KERNEL_DTYPES,
    NO_OPTIONS,
    DrafterOptions,
)
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.block import BlockDrafter
from draftwise.core.speculation.drafters.dflash import DFLASH
from draftwise.core.speculation.drafters.dspark import DSPARK
from draftwise.core.speculation.drafters.eagle import EAGLE
from draftwise.core.speculation.drafters.eagle3 import EAGLE3
from draftwise.core.speculation.drafters.external import EXTERNAL
from draftwise.core.speculation.drafters.mtp import MTP
from draftwise.core.speculation.drafters.ngram import NGRAM
from draftwise.core.speculation.drafters.off_gpu import OffGpuDrafter
from draftwise.core.speculation.drafters.serial import SerialDrafter
from draftwise.core.speculation.drafters.suffix import SUFFIX
from draftwise.core.speculation.drafters.unknown_shape import build_max_shape, has_unknown_shape
from draftwise.core.values import Method

MECHANISMS: dict[Method, Mechanism] = {
    "external": EXTERNAL,
    "mtp": MTP,
    "eagle3": EAGLE3,
    "eagle": EAGLE,
    "dflash": DFLASH,
    "dspark": DSPARK,
    "ngram": NGRAM,
    "suffix": SUFFIX,
}
BLOCK_METHODS = {method for method, mechanism in MECHANISMS.items() if mechanism.head == "block"}


def build_drafter(
    config: DrafterConfig, target: ShardedModel, options: DrafterOptions = NO_OPTIONS
) -> Drafter:
    """Build the drafter of `config` for `target`, with the engine `options`.

    Checkpoints of one shape return the same object, so that it is evaluated once.
    """
    unknown_shape = bool(MECHANISMS[config.method].head) and has_unknown_shape(config)
    return _build_cached(
        config.model_copy(update={"checkpoint": None}), target, options, unknown_shape
    )


@lru_cache(maxsize=1024)
def _build_cached(
    config: DrafterConfig, target: ShardedModel, options: DrafterOptions, unknown_shape: bool
) -> Drafter:
    mechanism = MECHANISMS[config.method]
    drafter = mechanism.build(config, target)
    drafter.method = config.method
    if isinstance(drafter, SerialDrafter | BlockDrafter):
        _apply_options(drafter, options)
    if drafter.depth and mechanism.unshared_weights != "both":
        has_head = mechanism.unshared_weights == "output head"
        drafter.shared_weight_bytes = (
            target.embedding_bytes if has_head else target.vocabulary_bytes
        )
    if unknown_shape:
        max_shape = build_max_shape(
            config.head, target.architecture, is_serial=mechanism.head == "serial"
        )
        drafter.upper_bound = _build_cached(
            config.model_copy(update={"head": max_shape}), target, options, False
        )
    if config.draft_token_ms is None:
        return drafter
    return OffGpuDrafter(config.draft_token_ms / 1e3, drafter.trained_length)


def _apply_options(drafter: SerialDrafter | BlockDrafter, options: DrafterOptions) -> None:
    """Set `options` on `drafter`. A quantized or trimmed output head is a copy of the target's."""
    drafter.options = options
    if options.draft_head_dtype or options.draft_token_map:
        dtype = HEAD_KERNEL_DTYPES[options.draft_head_dtype] if options.draft_head_dtype else None
        head_tokens = options.count_head_tokens(drafter.stack.vocab_size)
        drafter.stack = drafter.stack.replace_head(head_tokens, dtype)
        if isinstance(drafter, SerialDrafter) and drafter.later_stack:
            drafter.later_stack = drafter.later_stack.replace_head(head_tokens, dtype)
        drafter.weight_bytes += drafter.stack.head.weight_bytes
