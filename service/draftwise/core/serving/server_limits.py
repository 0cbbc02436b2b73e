"""The limits that a server runs with. Predictions read these, and launch commands set them."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class ServerLimits:
    """A server's limits. None means the engine's default."""

    max_requests: int | None = None
    """For the whole replica."""
    keeps_default_requests: bool = False
    """Whether `max_requests` is only a minimum, and a higher default of the engine applies."""
    max_step_tokens: int | None = None
    """Per data-parallel group, as are the two CUDA graph limits."""
    max_graph_tokens: float | None = None
    max_graph_requests: float = inf
    max_context_tokens: int | None = None
    extended_context_tokens: int | None = None
    """The limit to which an existing command extends the model's context."""
    has_model_context_limit: bool = False
    """Whether an existing command sets no context limit, and so runs with the model's."""
    draft_attention_backend: str | None = None
    """The paged backend that a command selects for a drafter, in place of a preallocated cache."""
    min_context_tokens: int = 0
    """The longest request to be served. A default context limit must admit it."""
    memory_fraction: float | None = None
    planned_requests: float = inf
    """The replica's load for which a launch command raises the token budget and the CUDA graph
    sizes, as far as the draft length needs. At 0 it raises neither.
    """
    can_raise_step_tokens: bool = True
    can_raise_graphs: bool = True
    reserves_for_default_requests: bool = False
    """Whether the KV cache is sized for the engine's default `max_requests`. Memory is then not the
    binding limit, and the reported capacity still holds after the limit is raised.
    """
