"""The body and answer of POST /simulate."""

from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.planning.candidates import Availability
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.values import Method, NotBoolean, ResponseWarning, Value
from draftwise.schema.answer import Summarized
from draftwise.schema.assessment import Assessment
from draftwise.schema.evidence import Evidence
from draftwise.schema.launch import Launch
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import Tier
from draftwise.schema.trace import Trace

LimitMs = Annotated[float, Field(ge=1e-3, le=1e9), NotBoolean]


class Limits(Value):
    """What 99 requests in 100 must stay within, at the upper end of the 80% interval."""

    ttft_p99_ms: LimitMs | None = None
    """Time to the first token, with any wait in the queue."""
    tpot_p99_ms: LimitMs | None = None
    """A request's mean time per output token."""


class SimulateRequest(RecommendRequest):
    """A `/recommend` body, and the requests to replay."""

    trace: Trace | None = None
    """Default: requests drawn from `workload`.

    With a trace, `workload.request_rate_per_s` rescales its arrivals, and `total_requests` keeps
    the first ones. A concurrency, burstiness or length that differs from the trace's is refused.
    """
    limits: Limits = Limits()
    """They rule settings out. Among the rest, the recommendation is the best by `objective`."""
    seed: Annotated[int, Field(ge=0, lt=2**63), NotBoolean] = 0
    """The same seed gives the same answer."""


class Latencies(Value):
    """Over the requests of one run, in milliseconds."""

    mean: float
    """The mean."""
    p50: float
    """The median."""
    p90: float
    """The 90th percentile."""
    p99: float
    """The 99th percentile."""


class SimulatedRun(Value):
    """What the requests saw under one setting."""

    ttft_ms: Latencies
    """Time to the first token, with any wait in the queue."""
    tpot_ms: Latencies
    """Each request's mean time per output token."""
    ttft_p99_interval_ms: tuple[float, float]
    """The 80% interval of `ttft_ms.p99`. A limit applies to its upper end."""
    tpot_p99_interval_ms: tuple[float, float]
    """The 80% interval of `tpot_ms.p99`. A limit applies to its upper end."""
    output_tokens_per_s: float
    """For the whole replica."""
    duration_s: float
    """The simulated time that the measured requests took."""
    prefix_cache_hit_rate: float
    """The share of prompt tokens that needed no prefill."""
    preempted_requests: int
    """Those that lost their cache to another request, and were computed again."""
    rejected_requests: int
    """Those too long for the context limit or for memory. The times leave them out."""
    peak_concurrency: int
    """The most requests that ran at once."""
    meets_limits: bool
    """The intervals' upper ends are within the limits, and it rejects under 1% of the requests."""


class SimulatedChoice(SimulatedRun):
    """A setting and its run."""

    method: Method | Literal["none"]
    """The mechanism, or `none` for the baseline."""
    checkpoint: str | None
    """The drafter's weights; null for a built-in head or a lookup."""
    draft_length: int
    """D. With a schedule, its longest."""
    schedule: list[Tier]
    """D by batch size. Empty for a fixed D."""
    speedup: float
    """The ratio against the baseline by `objective`, as in `/recommend`."""


class SimulatedCandidate(SimulatedChoice):
    """One drafter at one draft length, or on one schedule."""

    available: bool
    """False if someone must train it first, or the engine lacks it. It is then never chosen."""
    availability: Availability
    """`not_trained`: nobody has trained one. `not_loadable`: this engine cannot load it."""


class SimulatedRecommendation(SimulatedChoice, Summarized):
    """The best setting that meets the limits, or else the one that misses them by least."""


class SimulateAnswer(Value):
    """How the baseline and the best few settings serve these requests."""

    recommendation: SimulatedRecommendation
    """What to deploy."""
    warnings: list[ResponseWarning]
    """What to know before acting."""
    launch: Launch | None
    """How to start the engine. Null, with a warning, where the engine cannot express the set-up."""
    baseline: SimulatedRun
    """The same deployment without speculation."""
    current: SimulatedChoice | None = None
    """`command` as it stands. Null where it cannot start or cannot be simulated."""
    assessment: Assessment | None = None
    """With a `command`: whether it should change."""
    candidates: list[SimulatedCandidate]
    """Best first."""
    start_error: str | None = None
    """Why the engine would not start this set-up, even without a drafter. Null if it would."""
    requests: int
    """How many were measured in each run."""
    deployment: Deployment
    """As simulated, with its defaults filled in."""
    workload: Workload
    """As simulated. For a trace, its mean rate and lengths."""
    evidence: Evidence
    """What the timings rest on."""
