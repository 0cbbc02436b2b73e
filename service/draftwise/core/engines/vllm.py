"""vLLM's engine profile."""

from math import inf

import numpy as np

from draftwise.core.engines.backends.vllm import VllmBackends
from draftwise.core.engines.memory.vllm import VllmMemory, get_default_max_requests
from draftwise.core.engines.methods.vllm import (
    ASYNC_SCHEDULING_SINCE,
    METHODS,
    VllmLookups,
    count_draft_slots,
    has_slot_reservation,
)
from draftwise.core.engines.profile import EngineProfile, pad_to_size
from draftwise.core.engines.support.vllm import VllmSupport
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, Method, Numbers

_GRAPH_TOKENS = np.r_[1.0, 2, 4, 8:256:8, 256:513:16]
_SM100_GRAPH_REQUESTS = np.r_[1.0:7, 8:16:2, 16:48:4, 48:128:8, 128:352:16, 352:1025:32]
MAX_SHARED_GRAPH_TOKENS = 8192
"""Above this, one graph per 16 tokens is too many, and graphs must be sized in requests."""
_SM100_PIECEWISE_TOKENS = 1024


class Vllm(EngineProfile):
    title = "vLLM"
    oldest_version = Version(0, 11)
    newest_version = Version(0, 36)
    support_rules = VllmSupport
    backend_rules = VllmBackends
    lookup_rules = VllmLookups
    memory = VllmMemory
    mixes_prefill = True
    plans_states = True
    needs_cache_for_context_limit = True
    rejects_context_past_model_limit = True
    deepep_roles = ("decode",)
    graph_limit_setting = "--max-cudagraph-capture-size"

    @property
    def ignores_yarn_factor(self) -> bool:
        # 0.11 applies the factor and 0.35 does not. The releases between are assumed to apply it.
        return self.version >= (0, 35)

    @property
    def overlaps_scheduling(self) -> bool:
        return self.version >= ASYNC_SCHEDULING_SINCE

    @property
    def drops_last_cached_block(self) -> bool:
        """From 0.35 a block's hash covers the next token, and no block is dropped."""
        return self.version < (0, 35)

    def accepts_draft_lengths(self, method: Method, draft_lengths: Array, drafter: Drafter) -> Mask:
        """Accept a D up to the checkpoint's MTP module count, or a multiple of that count."""
        return (draft_lengths <= drafter.modules) | np.equal(draft_lengths % drafter.modules, 0)

    def has_prefill_graph(self, gpu: Gpu, tokens: float) -> bool:
        return tokens <= min(self.get_default_graph_tokens(gpu), _SM100_PIECEWISE_TOKENS)

    def has_host_overlap(self, method: Method | None) -> bool:
        if method is None:
            return self.overlaps_scheduling
        is_async = self.version >= METHODS[method].async_scheduling_since
        return is_async and not self.is_host_lookup(method)

    def select_drafter_options(
        self, requested: DrafterOptions, drafter: DrafterConfig, gpu: Gpu
    ) -> DrafterOptions:
        """Quantize only an output head that is shared with the target.

        Gemma 4's MTP head, which reads the target's cache, has its own. Of the DSpark heads, only
        DeepSeek-V4's, which are built like their target, take the option.
        """
        settings, method, head = self.support.names["settings"], drafter.method, drafter.head
        shares_head = (method in ("mtp", "eagle") and not head.reads_target_kv) or (
            method == "dspark" and head.like_target
        )
        can_quantize = shares_head and "draft_lm_head_quantization" in settings
        can_adapt = method == "dspark" and "enable_adaptive_verification" in settings
        return DrafterOptions(
            draft_head_dtype=requested.draft_head_dtype if can_quantize else None,
            adaptive_verification=requested.adaptive_verification and can_adapt,
        )

    def is_host_lookup(self, method: Method) -> bool:
        on_gpu_since = METHODS[method].on_gpu_since
        return on_gpu_since is not None and self.version < on_gpu_since

    def count_draft_slots(self, method: Method, draft_length: Numbers) -> Numbers:
        return count_draft_slots(self.version, method, draft_length)

    @property
    def reserves_draft_slots(self) -> bool:
        return has_slot_reservation(self.version)

    def get_default_step_tokens(self, gpu: Gpu) -> float:
        if gpu.memory_gib >= 160:
            return 16384
        a100_or_gb10 = gpu.compute_capability in (80, 121)
        return 8192 if gpu.memory_gib >= 70 and not a100_or_gb10 else 2048

    def get_default_request_limit(self, gpu: Gpu, groups: int, draft_length: int = 0) -> int:
        return get_default_max_requests(gpu) * groups

    def get_default_graph_tokens(self, gpu: Gpu, max_requests: int | None = None) -> float:
        """Return the default graph limit. Early releases cap it at `2 * max_requests`."""
        if self._has_request_sized_graphs(gpu):
            return MAX_SHARED_GRAPH_TOKENS
        if max_requests and not self.support.has_feature("graphs_count_drafts"):
            return min(2 * max_requests, float(_GRAPH_TOKENS[-1]))
        larger = gpu.capability_family == 100 and self.version >= (0, 28)
        return _SM100_PIECEWISE_TOKENS if larger else float(_GRAPH_TOKENS[-1])

    @property
    def max_graph_tokens(self) -> float:
        sizes_by_request = "max_decode_cudagraph_capture_requests" in self.support.names["settings"]
        return inf if sizes_by_request else MAX_SHARED_GRAPH_TOKENS

    def pad_to_graph(self, gpu: Gpu, requests: Numbers, query_tokens: Numbers) -> Array:
        """Pad `requests` to a captured graph, rounded up to whole requests."""
        if self._has_request_sized_graphs(gpu):
            return pad_to_size(_SM100_GRAPH_REQUESTS, requests)
        size = pad_to_size(_GRAPH_TOKENS, (requests - 1) * query_tokens + 1)
        return np.maximum(np.ceil(size / query_tokens), requests)

    def _has_request_sized_graphs(self, gpu: Gpu) -> bool:
        """Return whether decode graphs on `gpu` are sized in requests instead of tokens."""
        return gpu.capability_family == 100 and self.version >= (0, 34)
