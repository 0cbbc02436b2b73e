"""One replica: a model on its GPUs, the engine that runs it, and the traffic that it serves."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

import numpy as np

from draftwise.core.engines.attention import resolve_backend_name
from draftwise.core.engines.backends.base import AUTO_BACKEND
from draftwise.core.engines.memory.base import DraftBuffer, EngineMemory
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.rounding import round_up
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.server_limits import ServerLimits
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, Method, Numbers

# The workload's lengths are means, so a server's context limit leaves room for longer requests.
CONTEXT_HEADROOM = 4
MIN_CONTEXT_TOKENS = 8192
ROUND_TOKENS = 1024
# Engines reject a limit above the model's maximum. If that is unknown, the limit is this multiple
# of the mean request length, and at least `UNKNOWN_MODEL_TOKENS`.
MIN_HEADROOM = 2
UNKNOWN_MODEL_TOKENS = 4096


@dataclass(frozen=True)
class Replica:
    target: ShardedModel
    engine: EngineProfile
    deployment: Deployment
    """As requested, with its parallelism and number formats filled in."""
    workload: Workload
    limits: ServerLimits
    """The effective limits: the deployment's, and those selected for the load."""

    def with_limits(self, **changes: Any) -> "Replica":
        return replace(self, limits=replace(self.limits, **changes))

    @property
    def timer(self) -> KernelTimer:
        return self.target.placement.timer

    @property
    def gpu(self) -> Gpu:
        return self.timer.gpu

    @property
    def parallelism(self) -> Parallelism:
        return self.target.placement.parallelism

    @property
    def attention_backend(self) -> str | None:
        """The name of the backend in effect. None for a default whose name is not known."""
        name = self.attention_backend_override or self._default_attention_backend
        return None if name == AUTO_BACKEND else name

    @property
    def attention_backend_override(self) -> str | None:
        """The backend that a command must select. None for the engine's default."""
        name = resolve_backend_name(self.engine, self.deployment.attention_backend)
        return None if name in (AUTO_BACKEND, self._default_attention_backend) else name

    @cached_property
    def _default_attention_backend(self) -> str:
        model, kv_dtype = self.target.architecture, self.target.placement.kv_dtype
        return self.engine.backends.get_default_name(self.gpu, model, kv_dtype)

    @property
    def overlaps_scheduling(self) -> bool:
        """Whether a step is scheduled during the previous one."""
        return self.deployment.overlap_scheduling and self.engine.overlaps_scheduling

    def build_drafter(self, config: DrafterConfig) -> Drafter:
        """Build the drafter of `config`, with the deployment's options that apply to it."""
        requested = self.deployment.drafter_options
        options = self.engine.select_drafter_options(requested, config, self.gpu)
        return build_drafter(config, self.target, options)

    @cached_property
    def default_chunk_tokens(self) -> float:
        tokens, groups = (
            self.engine.get_default_step_tokens(self.gpu),
            self.parallelism.attention_data_parallel,
        )
        return max(tokens // groups, 1) if self.engine.splits_chunk else tokens

    @property
    def chunk_tokens(self) -> float:
        """The token budget of one step of one data-parallel group (`max_num_batched_tokens`)."""
        return self.limits.max_step_tokens or self.default_chunk_tokens

    @property
    def graph_tokens(self) -> float:
        """The tokens of the largest CUDA graph, before a launch command raises that limit."""
        limits, groups = self.limits, self.parallelism.attention_data_parallel
        if limits.max_graph_tokens is not None:
            return limits.max_graph_tokens
        requests = limits.max_requests and limits.max_requests // groups
        return self.engine.get_default_graph_tokens(self.gpu, requests)

    def is_eager_step(self, group_requests: Numbers, draft: DraftShape) -> Mask:
        """Return whether a decode step of `group_requests` is too large for every CUDA graph."""
        limits, tokens = self.limits, group_requests * draft.verified_tokens
        planned = np.ceil(limits.planned_requests / self.parallelism.attention_data_parallel)
        is_raised = np.less_equal(group_requests, planned if limits.can_raise_graphs else 0)
        max_tokens = np.where(is_raised, self.engine.max_graph_tokens, 0)
        max_tokens = np.maximum(max_tokens, self.graph_tokens)
        return np.asarray(
            (tokens > max_tokens) | ((group_requests > limits.max_graph_requests) & ~is_raised)
        )

    @property
    def required_context_tokens(self) -> float:
        """The context limit that the workload needs, used if none is set."""
        return max(CONTEXT_HEADROOM * ceil(self.workload.full_tokens), self.workload.longest_tokens)

    @property
    def model_context_tokens(self) -> int | None:
        """The longest context that the model allows, with any extension by a command."""
        return self.limits.extended_context_tokens or self.target.architecture.max_context_tokens

    @property
    def planned_context_tokens(self) -> int:
        """The context limit of a launch command, unless memory or a draft model lowers it."""
        explicit_tokens, longest_tokens = (
            self.limits.max_context_tokens,
            self.limits.min_context_tokens,
        )
        workload_tokens = round_up(self.required_context_tokens, ROUND_TOKENS)
        headroom_tokens = MIN_HEADROOM * ceil(self.workload.full_tokens)
        return min(
            explicit_tokens or max(MIN_CONTEXT_TOKENS, workload_tokens, longest_tokens),
            self.model_context_tokens
            or explicit_tokens
            or max(UNKNOWN_MODEL_TOKENS, headroom_tokens, longest_tokens),
        )

    def can_run_draft_lengths(self, method: Method, draft_lengths: Array, drafter: Drafter) -> Mask:
        """Return, per D, whether the server starts. A fixed token budget must exceed one draft."""
        allowed = self.engine.accepts_draft_lengths(method, draft_lengths, drafter)
        if self.engine.mixes_prefill and not self.limits.can_raise_step_tokens:
            verified_tokens = DraftShape.count_verified_tokens(draft_lengths)
            draft_slots = self.engine.count_draft_slots(method, draft_lengths)
            return allowed & (verified_tokens + draft_slots < self.chunk_tokens)
        return allowed

    @cached_property
    def memory(self) -> EngineMemory:
        limits, groups = self.limits, self.parallelism.attention_data_parallel
        requests = None if limits.reserves_for_default_requests else limits.max_requests
        return _intern_memory(
            self.engine.memory(
                self.target,
                self.engine.version,
                fraction=limits.memory_fraction,
                step_tokens=self.chunk_tokens,
                requests=requests and requests // groups,
                context_tokens=limits.max_context_tokens or self.required_context_tokens,
                prefills=self.deployment.role == "both",
                draft_buffer=self._build_draft_buffer(),
                has_graphs=not self.deployment.enforce_eager,
            )
        )

    def _build_draft_buffer(self) -> DraftBuffer | None:
        limits, groups = self.limits, self.parallelism.attention_data_parallel
        if not self.engine.draft_buffer_methods or limits.draft_attention_backend:
            return None
        model_tokens = (
            limits.has_model_context_limit and self.target.architecture.max_context_tokens
        )
        requests = None if limits.planned_requests else limits.max_requests
        return DraftBuffer(
            model_tokens or self.planned_context_tokens, requests and requests // groups
        )

    @property
    def independent_groups(self) -> int:
        """The count of data-parallel groups that step independently. Lockstep groups are one."""
        return self.parallelism.attention_data_parallel // self.lockstep_groups

    @property
    def lockstep_groups(self) -> int:
        """The count of data-parallel groups that share a layer, and so synchronize every step."""
        has_shared_layer = self.target.stack.moes or self.engine.groups_share_mlp
        return self.parallelism.attention_data_parallel if has_shared_layer else 1

    @property
    def balanced_groups(self) -> int:
        """The count of groups that must all have a prompt before the scheduler starts prefill."""
        is_balanced = self.engine.balances_attention_dp and self.deployment.role == "both"
        return self.lockstep_groups if is_balanced else 1


@lru_cache(maxsize=256)
def _intern_memory(memory: EngineMemory) -> EngineMemory:
    """Return the first instance equal to `memory`, so that its cached properties are reused."""
    return memory
