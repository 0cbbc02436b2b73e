"""Drafters that propose a whole block in one pass."""

from draftwise.core.dtypes import BYTES_PER_VALUE
from draftwise.core.model.forward import estimate_forward_pass
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.model.layers.base import Matrix, sum_cache_bytes
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.model.stack import build_stack
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.speculation.drafters.heads import build_fusion_matrix, build_head_layers
from draftwise.core.values import Numbers

TYPICAL_LAYERS = 5
TYPICAL_FEATURE_TAPS = 5


class BlockDrafter(Drafter):
    """A drafter that proposes a block in one pass.

    Prompt and verified tokens skip its layers: their fused hidden states are projected directly to
    every layer's KV.
    """

    reads_hidden_states = True

    def __init__(
        self, shape: HeadShape, target: ShardedModel, *, typical_length: int, anchor_tokens: int
    ) -> None:
        model, placement = target.architecture, target.placement
        hidden_size = shape.hidden_size or model.hidden_size
        layers = build_head_layers(shape, target, TYPICAL_LAYERS)
        kv_bytes = sum_cache_bytes(layers, placement.parallelism.attention_tp_size, "bf16", 1)
        context_kv = Matrix(kv_bytes / BYTES_PER_VALUE["bf16"], hidden_size, "bf16")
        self.stack = build_stack(
            tuple(layers),
            placement,
            hidden_size=hidden_size,
            vocab_size=shape.vocab_size or model.vocab_size,
            head_dtype=model.head_dtype,
            fusion=(build_fusion_matrix(shape, target, TYPICAL_FEATURE_TAPS), context_kv),
        )
        has_output_head = self.stack.vocab_size != model.vocab_size
        # The context is projected by the layers' own K and V matrices, which are held once.
        self.weight_bytes = (
            self.stack.weight_bytes
            - context_kv.weight_bytes * (1 + placement.is_float32)
            + has_output_head * self.stack.head.weight_bytes
        )
        self.depth = self.stack.blocks / 2
        self.trained_length = shape.max_draft_length or typical_length
        self.anchor_tokens = anchor_tokens

    def count_passes(self, draft_length: Numbers) -> Numbers:
        return 1.0

    def compute_request_bytes(self, context_tokens: float) -> float:
        return self.stack.compute_cache_bytes(context_tokens)

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        return estimate_forward_pass(
            self.stack,
            requests,
            context_tokens,
            query_tokens=self.anchor_tokens + draft.drafted_tokens,
            head_tokens=draft.drafted_tokens,
            fused_tokens=draft.verified_tokens,
        )

    def estimate_prefill_times(self, new_tokens: float, prompt_tokens: float) -> KernelTimes:
        fusion_s, _ = self.stack.linear.estimate_time_s(
            0.0, fused_tokens=new_tokens, head_tokens=0.0
        )
        return KernelTimes(linear_s=fusion_s)
