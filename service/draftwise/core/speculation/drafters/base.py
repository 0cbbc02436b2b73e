"""A drafter's configuration, its cost model and its method's traits."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from draftwise.core.model.architecture import Architecture
from draftwise.core.model.kernel_times import ZERO_KERNEL_TIMES, KernelTimes
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafter_options import NO_OPTIONS
from draftwise.core.values import Array, Method, Numbers, Value


class DrafterConfig(Value):
    """A drafter's method, checkpoint and known shape."""

    method: Method
    """Its mechanism."""
    checkpoint: str | None = None
    """Its weights, if they were named."""
    head: HeadShape = HeadShape()
    """What is known of a head's shape."""
    architecture: Architecture | None = None
    """The shape of an external draft model."""
    draft_token_ms: float | None = None
    """Drafting time per token, if it runs on other hardware."""


class DrafterCostModel(Hashable, Protocol):
    """A drafter's time and memory costs, per GPU.

    A `Drafter` returns scalars. A batch of drafters returns arrays, and is evaluated in one call.
    """

    @property
    def method(self) -> str | Array:
        """Its `Method`. Empty if it does not run on the target's GPUs."""

    @property
    def weight_bytes(self) -> Numbers: ...

    @property
    def shared_weight_bytes(self) -> Numbers:
        """The bytes of the target's embedding and output head that the drafter shares."""

    @property
    def memory_upper_bound(self) -> "DrafterCostModel":
        """The drafter to reserve memory for: itself, or its upper bound if its shape is unknown."""

    @property
    def depth(self) -> Numbers:
        """Transformer layers in one pass."""

    @property
    def off_gpu_token_s(self) -> Numbers:
        """The time per drafted token that is spent outside the target's GPUs."""

    @property
    def reads_hidden_states(self) -> Numbers:
        """1 if its input is the target's hidden states, else 0."""

    def compute_request_bytes(self, context_tokens: float) -> Numbers:
        """Return the size of the drafter's KV cache and state for one request."""

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        """Return the kernel times of all draft passes in one step."""

    def estimate_prefill_times(self, new_tokens: float, prompt_tokens: float) -> KernelTimes:
        """Return the kernel times of the drafter's prefill of a prompt's last `new_tokens`."""


class Drafter:
    """The base class of drafters. It uses no GPU time or memory."""

    method = ""
    weight_bytes = 0.0
    shared_weight_bytes = 0.0
    upper_bound: "Drafter | None" = None
    """The upper bound on its size, if its shape is unknown and a typical one is timed."""
    depth = 0.0
    off_gpu_token_s = 0.0
    reads_hidden_states = False
    is_serial = False
    """Whether it runs one forward pass per drafted token."""
    trained_length: int | None = None
    """The maximum draft length that it was trained for, if it has one."""
    modules = 1
    """The number of MTP modules, which are used in rotation."""
    options = NO_OPTIONS
    """The engine options that it runs with."""

    @property
    def memory_upper_bound(self) -> "Drafter":
        return self.upper_bound or self

    def get_draft_shape(self, draft_length: Numbers) -> DraftShape:
        return DraftShape.from_length(draft_length, self.count_passes(draft_length))

    def count_passes(self, draft_length: Numbers) -> Numbers:
        """Return the forward passes needed to draft `draft_length` tokens."""
        return 0.0

    def compute_request_bytes(self, context_tokens: float) -> float:
        return 0.0

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        return ZERO_KERNEL_TIMES

    def estimate_prefill_times(self, new_tokens: float, prompt_tokens: float) -> KernelTimes:
        return ZERO_KERNEL_TIMES


NO_DRAFTER = Drafter()


class AcceptanceProxy(NamedTuple):
    """The method whose acceptance priors are used for a method without published measurements."""

    method: Method
    level_drop: float
    """The amount subtracted from that method's acceptance level."""


@dataclass(frozen=True)
class Mechanism:
    """A speculation method's traits. Callers read these instead of comparing method names."""

    title: str
    build: Callable[[DrafterConfig, ShardedModel], Drafter]
    training_cost: str | None
    """The cost of training weights for a new target, or None if the method has no weights."""
    head: Literal["serial", "block"] | None = None
    """The drafting mode, if it is a head that is trained separately from its target."""
    unshared_weights: Literal["nothing", "output head", "both"] = "nothing"
    """Which of the embedding and the output head it does not share with the target."""
    is_lookup: bool = False
    """Whether it copies drafts from earlier text."""
    is_standalone: bool = False
    """Whether it is a whole model that reads only tokens, and so is not tied to one target."""
    can_be_builtin: bool = False
    """Whether its weights can ship in the target's checkpoint, so that none need be named."""
    can_be_bundled: bool = False
    """Whether the target's checkpoint can hold it, and must then be named as the drafter too."""
    acceptance_proxy: AcceptanceProxy | None = None
