"""The answer of POST /recommend."""

from typing import Literal

from draftwise.core.planning.candidates import Availability
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.estimate import AcceptanceSource
from draftwise.core.values import Method, Objective, ResponseWarning, Value
from draftwise.schema.assessment import Assessment
from draftwise.schema.disaggregation import Disaggregation
from draftwise.schema.evidence import Evidence
from draftwise.schema.guideline import Guideline
from draftwise.schema.launch import Launch


class Performance(Value):
    tpot_ms: float
    """Mean time per output token, with the stalls for other requests' prompts."""
    ttft_ms: float
    """Mean time to the first token, with any wait for memory.

    On a decode worker it leaves out prefill.
    """
    output_tokens_per_s: float
    """For the whole replica."""
    max_concurrency: int
    """Requests that memory holds at their full length."""
    kv_cache_gib: float
    """One GPU's pool for KV caches and recurrent states, the drafter's included."""
    concurrency: float
    """The mean requests in flight. At an arrival rate, a faster point has fewer."""
    max_request_rate_per_s: float | None = None
    """Only at an arrival rate: the highest that this point sustains under the command's limits."""


class Baseline(Performance):
    """The deployment without speculation."""

    step_ms: float
    """One decode step."""


class Point(Performance):
    """One drafter at one draft length."""

    draft_length: int
    """D: drafted tokens a step, so the target verifies 1 + D."""
    acceptance_length: float
    """AL: tokens emitted a step, the target's own included."""
    verify_ms: float
    """The target's part of a step, host time included."""
    draft_ms: float
    """The drafter's part of a step, host time included."""
    decode_speedup: float
    """`baseline.step_ms × acceptance_length / (verify_ms + draft_ms)`, where the point fits."""
    speedup: float
    """The ratio against the baseline, prefill included, by the answer's `objective`.

    For `latency` it compares time per output token, with any wait in the queue spread over them.
    """
    speedup_interval: tuple[float, float]
    """Low and high, meant to hold the measured speedup 80% of the time."""
    break_even_acceptance_length: float | None
    """The AL at which `speedup` is 1. Above 1 + D it cannot be reached; null if no AL would do."""
    fits: bool
    """Memory and the server's limits hold the concurrency, or the point sustains the rate.

    If not, the point is priced at the requests that run, with the rest queued.
    """


class Breakdown(Value):
    """One step's time by kind of work."""

    linear_ms: float
    """Dense matrices, with their norms and activations."""
    attention_ms: float
    """Attention and recurrent state."""
    experts_ms: float
    """Routed experts."""
    communication_ms: float
    """Collectives between GPUs."""
    head_and_sampling_ms: float
    """The output head and the choice of tokens."""
    drafting_ms: float
    """All of the drafter's time."""
    host_ms: float
    """The GPU waiting for the engine."""


class Choice(Point):
    """The best drafter and draft length at one load, or none."""

    method: Method | Literal["none"]
    """The mechanism, or `none` where no available drafter gains 3%."""
    checkpoint: str | None
    """The drafter's weights; null for a built-in head or a lookup."""


class Summarized(Value):
    """As a class's last base, it puts the summary before every other field."""

    summary: str
    """The answer in one paragraph."""
    headline: str
    """What to do, in one short sentence."""


class Recommendation(Choice, Summarized):
    """What to deploy, and why.

    For `none` it is the baseline, with the break-even AL of the first candidate.
    """

    close_draft_lengths: list[int]
    """This drafter's other draft lengths that are too close to tell apart from the chosen one."""
    breakdown: Breakdown
    """Where this step's time goes."""
    baseline_breakdown: Breakdown
    """Where the baseline step's time goes."""


class Candidate(Value):
    """One drafter at every draft length."""

    method: Method
    """Its mechanism."""
    checkpoint: str | None
    """Its weights, if it has published or named ones."""
    available: bool
    """False if someone must train it first, or the engine lacks it.

    It is then never recommended.
    """
    availability: Availability
    """`not_trained`: nobody has trained one. `not_loadable`: this engine cannot load it."""
    reason: str
    """Why it is or is not available, and what training would cost."""
    acceptance_source: AcceptanceSource
    """Where its acceptance comes from."""
    weight_bytes: int
    """What its weights take on each GPU."""
    best_draft_length: int
    """Its best D among those that the engine and memory allow."""
    curve: list[Point]
    """A point for each D."""


class ModelSummary(Value):
    """The model as it was read."""

    name: str | None
    """Its name, if it has one."""
    total_parameters: int
    """Without vision towers and MTP heads."""
    active_parameters: int
    """Those that one token passes through, embeddings included."""
    group_size: int | None
    """G: query heads per KV head as one GPU sees them, in the layers that read the most KV."""
    kv_bytes_per_token: float
    """For the whole model, before any copies across GPUs, as a mean over one request's full length.
    """


class NextRun(Value):
    """The benchmark that would most improve the choice. Run it at the request's workload."""

    method: Method
    """The drafter's mechanism."""
    checkpoint: str | None
    """Its weights; null for a built-in head or a lookup."""
    draft_length: int
    """The D to run it at, which need not be its best one."""
    reason: str
    """What the run would settle."""


class Alternative(Value):
    """A change of `deployment` on the same GPUs that is not made unasked."""

    deployment: Deployment
    """The whole deployment, to send in place of the request's."""
    method: Method | Literal["none"]
    """The mechanism that it would run."""
    checkpoint: str | None
    """Its weights; null for a built-in head or a lookup."""
    draft_length: int
    """Its D."""
    speedup_over_recommendation: float
    """By the answer's `objective`. It is at least 1.1."""
    max_concurrency: int
    """Requests that memory would hold."""


class RecommendAnswer(Value):
    """Which drafter, which draft length, and how much faster."""

    recommendation: Recommendation
    """What to deploy."""
    warnings: list[ResponseWarning]
    """What to know before acting."""
    baseline: Baseline
    """The same deployment without speculation."""
    current: Choice | None = None
    """The drafter and D that `command` runs, under its own limits and the engine's defaults.

    Null where it does not speculate, cannot start or cannot be priced.
    """
    assessment: Assessment | None = None
    """With a `command`: whether it should change."""
    alternatives: list[Alternative]
    """Other deployments on the same GPUs that gain 10% or more, best first."""
    start_error: str | None = None
    """Why the engine would not start this set-up, even without a drafter. Null if it would."""
    disaggregation: Disaggregation | None = None
    """With `deployment.prefill`: the prefill workers that are needed, and output over all GPUs."""
    next_run: NextRun | None = None
    """What to measure next, among what the request allows. Null if no run is worth a restart."""
    launch: Launch | None
    """How to start the engine. Null, with a warning, where the engine cannot express the set-up."""
    guidelines: list[Guideline]
    """The five co-design guidelines, in order."""
    model: ModelSummary
    """The target's size and attention shape."""
    gpu: str
    """The GPU's name."""
    deployment: Deployment
    """As evaluated, with every default filled in."""
    workload: Workload
    """As evaluated, with every default filled in."""
    objective: Objective
    """What was compared: `throughput` whenever requests queue without speculation."""
    evidence: Evidence
    """What the timings rest on."""
    candidates: list[Candidate]
    """Best first, and those that can be deployed before those that cannot."""


def get_best_point(candidate: Candidate) -> Point:
    return next(
        point for point in candidate.curve if point.draft_length == candidate.best_draft_length
    )
