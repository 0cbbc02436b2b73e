"""SGLang's engine profile."""

import numpy as np

from draftwise.core.engines.backends.sglang import SglangBackends
from draftwise.core.engines.memory.sglang import SglangMemory
from draftwise.core.engines.methods.sglang import SglangLookups
from draftwise.core.engines.profile import EngineProfile, has_module_per_draft, pad_to_size
from draftwise.core.engines.support.sglang import SglangSupport
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafter_options import NO_OPTIONS, DrafterOptions
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, Method, Numbers

_GRAPH_REQUESTS = np.r_[1.0:9, 10:33:2, 40:65:4, 72:257:8, 272:4097:16]
# The defaults of --max-running-requests. The first is the minimum of a cache-dependent value.
_DEFAULT_REQUESTS, _SPECULATIVE_REQUESTS = 2048, 48
# From 1.0.2, a large GPU runs as many speculative requests as verify 512 tokens, in multiples of 8.
_VERIFIED_TOKEN_BUDGET, _REQUEST_MULTIPLE, _LARGE_GPU_GIB = 512, 8, 60
MAX_SPECULATIVE_REQUESTS = 128


class Sglang(EngineProfile):
    title = "SGLang"
    oldest_version = Version(0, 5, 5)
    newest_version = Version(1, 0, 2)
    support_rules = SglangSupport
    backend_rules = SglangBackends
    lookup_rules = SglangLookups
    memory = SglangMemory
    mixes_prefill = False
    reserved_output_share = 0.7 * 0.14  # The final value of its `new_token_ratio`.
    retracts_requests = True
    groups_share_mlp = True
    splits_chunk = True
    copies_accepted_states = True
    deepep_roles = ("both", "decode")
    graph_limit_setting = "--cuda-graph-max-bs-decode"
    prefers_fp8_sparse_cache = True
    rejects_context_past_model_limit = True

    @property
    def ignores_yarn_factor(self) -> bool:
        return True

    def accepts_draft_lengths(self, method: Method, draft_lengths: Array, drafter: Drafter) -> Mask:
        return has_module_per_draft(draft_lengths, drafter.modules)

    def has_prefill_graph(self, gpu: Gpu, tokens: float) -> bool:
        return self.version >= (0, 5, 10) and gpu.platform.has_prefill_graphs

    def has_host_overlap(self, method: Method | None) -> bool:
        return method is None or self.version >= (0, 5, 11)

    def select_drafter_options(
        self, requested: DrafterOptions, drafter: DrafterConfig, gpu: Gpu
    ) -> DrafterOptions:
        """Apply a token map to heads that share the target's, and an 8-bit head to DSpark."""
        if drafter.method in ("mtp", "eagle") and not drafter.head.reads_target_kv:
            return requested._replace(draft_head_dtype=None, adaptive_verification=False)
        has_setting = "--speculative-dspark-lm-head-dtype" in self.support.names["settings"]
        if drafter.method == "dspark" and requested.draft_head_dtype == "fp8" and has_setting:
            if gpu.capability_family == 100:
                return DrafterOptions(draft_head_dtype="mxfp8")
            if (gpu.architecture or "").startswith("gfx95"):
                return DrafterOptions(draft_head_dtype="fp8")
        return NO_OPTIONS

    def get_default_step_tokens(self, gpu: Gpu) -> float:
        tiers = ((160, 16384), (60, 8192), (20, 4096))
        return next((tokens for gib, tokens in tiers if gpu.memory_gib >= gib), 2048)

    def get_default_request_limit(self, gpu: Gpu, groups: int, draft_length: int = 0) -> int:
        if not draft_length:
            return _DEFAULT_REQUESTS * groups
        if self.version < (1, 0, 2) or gpu.memory_gib < _LARGE_GPU_GIB:
            return max(_SPECULATIVE_REQUESTS, groups)
        requests = _VERIFIED_TOKEN_BUDGET // DraftShape.count_verified_tokens(draft_length)
        requests = min(requests - requests % _REQUEST_MULTIPLE, MAX_SPECULATIVE_REQUESTS)
        return max(requests, _SPECULATIVE_REQUESTS, groups)

    def pad_to_graph(self, gpu: Gpu, requests: Numbers, query_tokens: Numbers) -> Array:
        return pad_to_size(_GRAPH_REQUESTS, requests)
