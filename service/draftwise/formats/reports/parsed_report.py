"""The content of one parsed report, and helpers for reading its values."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.values import Engine, Method

Document = Mapping[str, object]

# The methods that engines and benchmarks call by the same name as Draftwise does.
_COMMON_METHODS: tuple[Method, ...] = ("mtp", "eagle3", "dflash", "dspark", "ngram")


class MetricScope(IntEnum):
    """The traffic that a metric covers. Lower values are more trusted."""

    RUN = 0
    BETWEEN_SCRAPES = 1
    SERVER_LIFE = 2
    INTERVALS = 3


@dataclass(frozen=True)
class SpeedMetrics:
    """Latency, throughput and load, with the field names of `Measurement`."""

    scope: MetricScope = MetricScope.RUN
    tpot_ms: float | None = None
    ttft_ms: float | None = None
    output_tokens_per_s: float | None = None
    concurrency: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    batch_latency_s: float | None = None
    """The time for one whole batch. It is converted to `output_tokens_per_s`, and not stored."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AcceptanceMetrics:
    scope: MetricScope
    length: float
    steps: float | None = None
    per_position: tuple[float, ...] = ()
    by_domain: Mapping[Domain, float] = field(default_factory=dict)
    drafts_per_step: float | None = None
    may_skip_misses: bool = False
    """Whether the engine may have left out the steps in which it had nothing to draft."""
    decoded_tokens: float | None = None
    """The tokens emitted within `scope`, excluding each request's first."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SpeculationSetup:
    """The server's speculation settings. An empty field means that the report does not say."""

    speculative: bool | None = None
    methods: tuple[Method, ...] = ()
    """The methods that the engine's algorithm name can mean."""
    draft_lengths: tuple[int, ...] = ()
    """The values of D that are consistent with the report."""
    forced: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ServerState:
    """The server's version, KV cache and queue, with the field names of `Measurement`."""

    engine_version: str | None = None
    kv_cache_gib: float | None = None
    kv_cache_tokens: int | None = None
    settings: Mapping[str, bool | str] | None = None
    kv_cache_usage: float | None = None
    waiting_requests: float | None = None


@dataclass(frozen=True)
class ParsedReport:
    format: str
    speed: SpeedMetrics = SpeedMetrics()
    acceptance: AcceptanceMetrics | None = None
    setup: SpeculationSetup = SpeculationSetup()
    is_rounded: bool = False
    """Console output. A file with the same metrics is more precise."""
    completed: float | None = None
    engine: Engine | None = None
    """Set only if the report identifies the server: a benchmark client can load any engine."""
    tp_size: float | None = None
    server: ServerState = ServerState()
    is_sweep_point: bool = False
    """The run is one load level of a sweep on one server, so it can represent its file."""
    has_random_prompts: bool | None = None
    """None if the run's own fields do not name its dataset."""


def parse_number(value: object, name: str) -> float | None:
    """Parse a non-negative count, time or rate. Return None if `value` is None or NaN.

    The error message contains `name`, which must be trusted text, and never `value`.
    """
    if value is None:
        return None
    try:
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            raise ValueError
        parsed = float(value)
        if parsed < 0 or parsed > 1e18:
            raise ValueError
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f'Its "{name}" is not a plain number of zero or more. Send the report as the engine'
            " wrote it."
        ) from None
    return None if math.isnan(parsed) else round(parsed, 12)


def get_number(document: Document, *path: str) -> float | None:
    """Return the number at the key `path` in `document`, or None if it is absent."""
    for key in path[:-1]:
        document = get_section(document, key)
    return parse_number(document.get(path[-1]), ".".join(path))


def get_section(document: Document, key: str) -> Document:
    """Return the object at `key`, or an empty one."""
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def divide_if_positive(numerator: float | None, denominator: float | None) -> float | None:
    """Return `numerator / denominator`, or None unless both are positive."""
    return (
        numerator / denominator
        if numerator and denominator and numerator > 0 and denominator > 0
        else None
    )


def parse_release(text: object) -> str | None:
    """Return the x.y.z version that `text` starts with.

    Return None for 0.1.dev and 0.0.0, which a source build without tags reports.
    """
    match = re.match(r"v?(\d{1,9}\.\d{1,9}\.\d{1,9})", str(text), re.ASCII)
    return match[1] if match and match[1] != "0.0.0" else None


def resolve_methods(name: object, aliases: Mapping[str, tuple[Method, ...]]) -> tuple[Method, ...]:
    """Return the methods that the algorithm `name` can mean, given the engine's `aliases`."""
    key = name.lower() if isinstance(name, str) else ""
    return aliases.get(key) or tuple(method for method in _COMMON_METHODS if method == key)


def make_truncated_error(evidence: str) -> InvalidInputError:
    return InvalidInputError(f"It is cut off or damaged: {evidence}. Send the whole report.")


def make_multiple_runs_error(evidence: str) -> InvalidInputError:
    return InvalidInputError(
        f"It holds several runs ({evidence}), and which is meant is ambiguous. Send only the part"
        " for one run."
    )
