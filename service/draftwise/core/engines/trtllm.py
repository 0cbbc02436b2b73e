"""TensorRT-LLM's engine profile, with CUDA graphs padded and captured up to the concurrency."""

from math import inf

import numpy as np

from draftwise.core.engines.backends.trtllm import TrtllmBackends
from draftwise.core.engines.memory.trtllm import DEFAULT_REQUESTS, TrtllmMemory
from draftwise.core.engines.methods.trtllm import CONTEXT_BUFFER_METHODS, METHODS, TrtllmLookups
from draftwise.core.engines.profile import (
    EngineProfile,
    has_module_per_draft,
    pad_to_size,
)
from draftwise.core.engines.support.trtllm import TrtllmSupport
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Array, Mask, Method, Numbers

_GRAPH_REQUESTS = np.r_[1.0, 2, 4, 8:129:8, 192:2049:64]


class Trtllm(EngineProfile):
    title = "TensorRT-LLM"
    oldest_version = Version(1, 1)
    newest_version = Version(1, 4)  # Read at commit 028d35ae, about 1.4.0rc1.
    support_rules = TrtllmSupport
    backend_rules = TrtllmBackends
    lookup_rules = TrtllmLookups
    memory = TrtllmMemory
    mixes_prefill = True
    reserved_output_share = 1.0  # Its default policy is GUARANTEED_NO_EVICT.
    balances_attention_dp = True
    has_native_all_to_all = True
    copies_accepted_states = True
    accepts_full_memory_fraction = False
    timed_state_bytes = 2  # Its published times are below what fp32 would allow.
    graph_limit_setting = "cuda_graph_config.max_batch_size"
    draft_buffer_methods = CONTEXT_BUFFER_METHODS

    @property
    def hit_recomputing_methods(self) -> tuple[Method, ...]:
        if "context_recompute_tail" not in self.support.names["settings"]:
            return ()
        return tuple(method for method, spec in METHODS.items() if spec.can_recompute_hits)

    def accepts_draft_lengths(self, method: Method, draft_lengths: Array, drafter: Drafter) -> Mask:
        if METHODS[method].has_fixed_block and drafter.trained_length:
            return np.equal(draft_lengths, drafter.trained_length)
        return has_module_per_draft(draft_lengths, drafter.modules)

    def has_host_overlap(self, method: Method | None) -> bool:
        since = METHODS[method].overlaps_since if method else None
        return since is None or self.version >= since

    def needs_overlap_disabled(self, method: Method) -> bool:
        mechanism = MECHANISMS[method]
        is_legacy = "speculative_model" not in self.support.names["settings"]
        return is_legacy and (mechanism.is_standalone or mechanism.is_lookup)

    def is_python_lookup(self, method: Method) -> bool:
        since = METHODS[method].native_lookup_since
        return since is not None and self.version < since

    def get_max_request_limit(
        self, method: Method, draft_length: int, step_tokens: int, scheduled_tokens: float
    ) -> float:
        if METHODS[method].needs_full_batch_tokens:
            return step_tokens // DraftShape.count_verified_tokens(draft_length)
        return inf

    def get_default_step_tokens(self, gpu: Gpu) -> float:
        return 8192

    def get_default_request_limit(self, gpu: Gpu, groups: int, draft_length: int = 0) -> int:
        return DEFAULT_REQUESTS * groups

    def pad_to_graph(self, gpu: Gpu, requests: Numbers, query_tokens: Numbers) -> Array:
        return pad_to_size(_GRAPH_REQUESTS, requests)
