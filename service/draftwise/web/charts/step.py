"""Tabulate step time by kind of work, with and without speculation."""

from typing import NamedTuple

from draftwise.schema.answer import Recommendation

_KINDS = {
    "linear_ms": "Linear layers",
    "experts_ms": "Experts",
    "attention_ms": "Attention",
    "communication_ms": "Communication",
    "head_and_sampling_ms": "Head, sampling",
    "drafting_ms": "Drafting",
    "host_ms": "Host",
}


class Row(NamedTuple):
    kind: str
    baseline_ms: float
    speculative_ms: float


def build_step_rows(chosen: Recommendation) -> list[Row]:
    before, after = dict(chosen.baseline_breakdown), dict(chosen.breakdown)
    return [
        Row(kind, before[key], after[key])
        for key, kind in _KINDS.items()
        if before[key] or after[key]
    ]
