"""The properties of a workload's text that affect acceptance."""

from typing import Literal, Protocol

Domain = Literal[
    "mixed",
    "coding",
    "math",
    "reasoning",
    "qa",
    "rag",
    "summarization",
    "writing",
    "roleplay",
    "multilingual",
    "stem",
    "humanities",
    "chat",
    "agentic",
    "random",
]
Repetition = Literal["low", "medium", "high"]


class TextTraits(Protocol):
    """The fields of `Workload` that the acceptance priors read."""

    @property
    def domain(self) -> Domain: ...

    @property
    def repetition(self) -> Repetition: ...

    @property
    def temperature(self) -> float: ...

    @property
    def context_tokens(self) -> float: ...
