"""The base class of an engine's traits: scheduling, defaults, memory and supported models."""

from math import inf

import numpy as np

from draftwise.core.engines.backends.base import BackendRules
from draftwise.core.engines.memory.base import EngineMemory
from draftwise.core.engines.methods.base import LookupRules
from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.engines.support.registry import Registry
from draftwise.core.engines.support.rules import Support
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.speculation.drafter_options import NO_OPTIONS, DrafterOptions
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.values import Array, Mask, Method, Numbers


class EngineProfile:
    title: str
    oldest_version: Version
    newest_version: Version
    """The range of releases whose rules are known."""
    support_rules: type[Support]
    """The rules for the models and drafters that it loads."""
    backend_rules: type[BackendRules]
    """Its attention backends."""
    lookup_rules: type[LookupRules]
    memory: type[EngineMemory]
    mixes_prefill: bool
    """Whether prefill chunks run in the same steps as decoding."""
    groups_share_mlp: bool = False
    """With data-parallel attention, dense feed-forward blocks still span all the GPUs."""
    splits_chunk: bool = False
    """Data-parallel groups divide a step's prompt tokens between them."""
    balances_attention_dp: bool = False
    """Whether it delays a prefill until the other data-parallel groups also have one."""
    reserved_output_share = 0.0
    """The share of its requests' future cache that must be free before it admits another."""
    retracts_requests: bool = False
    """Whether it adapts that share, and preempts the request with the fewest output tokens."""
    deepep_roles: tuple[str, ...] = ()
    """The worker roles in which it can run DeepEP, and then overlap two micro-batches."""
    plans_states: bool = False
    """Whether the host assigns each drafted token's linear-attention state in a step."""
    copies_accepted_states: bool = False
    """Whether it verifies into scratch recurrent states, and then copies the accepted one back."""
    rejects_context_past_model_limit: bool = False
    """It does not start with a context limit above the config's, unless that is overridden."""
    needs_cache_for_context_limit: bool = False
    """It does not start unless its cache holds one request at its context limit."""
    draft_buffer_methods: tuple[Method, ...] = ()
    """The methods whose cache it preallocates, for its request limit at its context limit."""
    graph_limit_setting: str
    """The setting that raises the size of the largest CUDA graph."""
    prefers_fp8_sparse_cache: bool = False
    """Whether it may default to an fp8 KV cache for sparse latent attention."""
    has_native_all_to_all: bool = False
    """Whether it dispatches tokens with NVLink kernels of its own, at any expert-parallel size."""
    accepts_full_memory_fraction: bool = True
    """Whether it starts with a memory fraction of 1."""
    timed_state_bytes: int = 4
    """The size of one value of a recurrent state in its published kernel timings."""

    def __init__(
        self, overheads: EngineOverheads, registry: Registry, version: Version | None = None
    ) -> None:
        """Clamp `version` to the known range. None selects the newest release."""
        requested = version or self.newest_version
        self.version = min(max(requested, self.oldest_version), self.newest_version)
        self.overheads = overheads
        self.support = self.support_rules(registry, self.title, self.version)
        self.backends = self.backend_rules(self.version)
        self.lookups = self.lookup_rules(self.version)

    @property
    def overlaps_scheduling(self) -> bool:
        """Whether it schedules a step during the previous one, so new requests wait a step."""
        return True

    @property
    def drops_last_cached_block(self) -> bool:
        """Whether a draft head makes it recompute the last block of each prefix cache hit."""
        return False

    @property
    def hit_recomputing_methods(self) -> tuple[Method, ...]:
        """The methods for which a launch command recomputes all of each prefix cache hit."""
        return ()

    def accepts_draft_lengths(self, method: Method, draft_lengths: Array, drafter: Drafter) -> Mask:
        """Return whether the engine accepts each of `draft_lengths` for `drafter`."""
        return draft_lengths > 0

    def count_draft_slots(self, method: Method, draft_length: Numbers) -> Numbers:
        """Return the tokens of a step's limit that one request's drafting uses.

        They are in addition to its verified tokens.
        """
        return 0.0

    @property
    def reserves_draft_slots(self) -> bool:
        """Whether every request up to the request limit takes its draft slots, running or not."""
        return False

    def get_max_request_limit(
        self, method: Method, draft_length: int, step_tokens: int, scheduled_tokens: float
    ) -> float:
        """Return one group's highest request limit under a step limit of `step_tokens`.

        At that limit the engine starts, and can schedule `scheduled_tokens` in a step.
        """
        slots = float(self.count_draft_slots(method, draft_length))
        if slots and self.reserves_draft_slots:
            return (step_tokens - scheduled_tokens) // slots
        return inf

    def has_prefill_graph(self, gpu: Gpu, tokens: float) -> bool:
        """Return whether a prefill chunk of `tokens` runs in piecewise CUDA graphs by default."""
        return False

    def has_host_overlap(self, method: Method | None) -> bool:
        """Return whether the host prepares a step while the GPU runs the previous one.

        A `method` of None means decoding without speculation.
        """
        return True

    def needs_overlap_disabled(self, method: Method) -> bool:
        """Return whether a command for `method` must turn overlapped scheduling off itself."""
        return False

    def select_drafter_options(
        self, requested: DrafterOptions, drafter: DrafterConfig, gpu: Gpu
    ) -> DrafterOptions:
        """Return those of the `requested` options that the engine applies to `drafter` on `gpu`."""
        return NO_OPTIONS

    def is_host_lookup(self, method: Method) -> bool:
        """Return whether `method` is a lookup on the host, of which only matches are verified."""
        return False

    def is_python_lookup(self, method: Method) -> bool:
        """Return whether `method` is a lookup whose pool the host maintains in Python."""
        return False

    @property
    def ignores_yarn_factor(self) -> bool:
        """Whether it takes `max_position_embeddings` as the model's limit despite YaRN scaling."""
        return False

    def get_default_step_tokens(self, gpu: Gpu) -> float:
        """Return the default limit on the prompt tokens of one step."""
        raise NotImplementedError

    def get_default_request_limit(self, gpu: Gpu, groups: int, draft_length: int = 0) -> int:
        """Return the limit on a replica of `groups` data-parallel groups where none is set.

        It does not rise with `draft_length`, which is 0 without speculation.
        """
        raise NotImplementedError

    def get_default_graph_tokens(self, gpu: Gpu, max_requests: int | None = None) -> float:
        """Return the default token limit of a decode graph, or `inf` if graphs count requests."""
        return inf

    @property
    def max_graph_tokens(self) -> float:
        """The highest graph token limit that a launch command sets."""
        return inf

    def pad_to_graph(self, gpu: Gpu, requests: Numbers, query_tokens: Numbers) -> Array:
        """Return `requests` after padding to a captured CUDA graph."""
        raise NotImplementedError


def has_module_per_draft(draft_lengths: Array, modules: int) -> Mask:
    """Return whether each of `draft_lengths` is at most `modules`. A single module is reused."""
    return (draft_lengths <= modules) | (modules == 1)


def pad_to_size(sizes: Array, size: Numbers) -> Array:
    """Return the smallest of the ascending `sizes` that is at least `size`, or else `size`."""
    return np.maximum(sizes[np.minimum(np.searchsorted(sizes, size), len(sizes) - 1)], size)
