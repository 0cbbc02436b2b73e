"""The GPU memory that any engine uses in addition to the weights and the caches.

docs/appendix/memory.md has the evidence for each term.
"""

from dataclasses import dataclass

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.model.layers import Mlp, Moe
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.model.stack import LOGIT_BYTES
from draftwise.core.values import Numbers

MIB = 2.0**20
GIB = 2.0**30

# Memory that `nvidia-smi` counts and CUDA does not: 0.46 GiB of an H100 and 0.71 of a B200.
DRIVER_BYTES = 0.47 * GIB
DRIVER_SHARE = 0.0042
RESIDUAL_COPIES = 4
INDEX_LOGIT_BYTES = 512 * MIB
"""vLLM's limit on the scores that a sparse index computes at once."""

_UNIFIED_MEMORY_CAPABILITY = 121


@dataclass(frozen=True)
class MemoryEstimates:
    """Sizes that no engine source gives. `python -m tools.accuracy.capacity` tests each of them."""

    context_bytes: float = 0.5 * GIB
    kernel_bytes: float = 0.2 * GIB
    """Kernels and library handles that load on first use."""
    nvlink_communicator_bytes: float = 1.5 * GIB
    mesh_communicator_bytes: float = 6.5 * GIB
    fused_all_reduce_bytes: float = 1.9 * GIB
    host_bytes: float = 1.5 * GIB
    """The engine's host processes, on a GPU with unified memory."""
    graph_layer_bytes: float = 23 * MIB
    """For a full set of CUDA graphs."""
    encoder_token_bytes: float = 160 * 2**10
    """A vision tower's activations, for each token of a step that images fill."""
    sampler_copies: float = 3.8
    """The sampler's copies of a full batch's logits. The next two fields have the same unit."""
    sorting_sampler_copies: float = 9.7
    rejection_sampler_copies: float = 4.0


class RuntimeMemory:
    def __init__(
        self, target: ShardedModel, step_tokens: float, estimates: MemoryEstimates
    ) -> None:
        model, parallelism = target.architecture, target.placement.parallelism
        gpu = target.placement.timer.gpu
        self.is_unified = gpu.compute_capability == _UNIFIED_MEMORY_CAPABILITY
        driver_bytes = max(DRIVER_BYTES, DRIVER_SHARE * gpu.memory_bytes)
        has_driver_reserve = gpu.platform.driver_reserves_memory and not self.is_unified
        self.total_bytes = gpu.memory_bytes - (driver_bytes if has_driver_reserve else 0)
        communicator_bytes = (parallelism.gpus > 1) * {
            "nvlink": estimates.nvlink_communicator_bytes,
            "mesh": estimates.mesh_communicator_bytes,
        }.get(gpu.link, estimates.context_bytes)
        self.free_bytes = self.total_bytes - estimates.context_bytes - communicator_bytes
        """The free memory before the weights are loaded."""

        fuses = parallelism.attention_tp_size > 1 and gpu.capability_family in (90, 100)
        self.fused_all_reduce_bytes = estimates.fused_all_reduce_bytes * fuses
        moes = target.stack.moes
        expert_values = max((_count_moe_workspace_values(moe, target) for moe in moes), default=0.0)
        self.persistent_bytes = (
            estimates.kernel_bytes
            + estimates.host_bytes * self.is_unified
            + step_tokens * expert_values * ACTIVATION_BYTES
        )
        """The memory that stays allocated after the first pass, with the MoE workspace."""

        widths = (layer.intermediate_size for layer in model.layers if isinstance(layer, Mlp))
        residual = RESIDUAL_COPIES * model.hidden_size * model.residual_streams
        token_bytes = (
            residual + 3 * max(widths, default=0) / parallelism.attention_tp_size
        ) * ACTIVATION_BYTES
        encoder_token_bytes = estimates.encoder_token_bytes if model.tower_parameters else 0.0
        is_sparse = any(getattr(layer, "sparse", None) for layer in model.layers)
        self.forward_bytes = max(
            step_tokens * token_bytes + is_sparse * INDEX_LOGIT_BYTES,
            step_tokens * encoder_token_bytes,
        )
        """The peak of a pass over a full step of prompts."""
        self.logit_bytes = model.vocab_size * LOGIT_BYTES
        """One copy of one token's logits."""
        self._depth, self._graph_layer_bytes = model.depth, estimates.graph_layer_bytes

    def compute_graph_bytes(self, drafter_depth: Numbers) -> Numbers:
        """Return the size of a full set of CUDA graphs, with `drafter_depth` draft layers."""
        return (self._depth + drafter_depth) * self._graph_layer_bytes


def _count_moe_workspace_values(moe: Moe, target: ShardedModel) -> float:
    """Return the workspace values per token: two buffers for the GEMMs of each routed expert."""
    hidden = moe.latent_size or target.stack.hidden_size
    width = moe.intermediate_size / target.placement.parallelism.moe_tp_size
    return moe.experts_per_token * (max(hidden, (1 + moe.gated) * width) + max(hidden, width))
