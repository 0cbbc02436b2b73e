"""The answer of POST /observations."""

from draftwise.core.values import ResponseWarning, Value
from draftwise.schema.answer import Recommendation
from draftwise.schema.observations import Observation


class Comparison(Value):
    """One figure, as predicted without any observation and as measured."""

    predicted: float | None
    """Null where there is no such run."""
    measured: float | None
    """Null where it was not given."""


class Cause(Value):
    """A likely reason for a disappointing run."""

    code: str
    """A stable name for it."""
    message: str
    """What points to it."""
    remedy: str
    """What to try."""


class Diagnosis(Value):
    """How the run compares with the prediction, and what to do next."""

    summary: str
    """The diagnosis in one paragraph."""
    headline: str
    """The better setting if there is one, else how the run went, in one short sentence."""
    causes: list[Cause]
    """Most likely first. Empty if nothing looks wrong."""
    speedup: Comparison
    """In time per token where both runs have it and no requests waited, else in throughput."""
    acceptance_length: Comparison
    """AL."""
    baseline_tpot_ms: Comparison
    """Time per token without speculation."""
    speculative_tpot_ms: Comparison
    """Time per token with it."""
    baseline_output_tokens_per_s: Comparison
    """Throughput without speculation."""
    speculative_output_tokens_per_s: Comparison
    """Throughput with it."""
    acceptance_factor: float | None
    """What the measured AL multiplies the predicted speedup by."""
    step_cost_factor: float | None
    """The rest of the gap: the two factors times the predicted speedup give the measured one."""
    recommendation: Recommendation
    """The new answer for this set-up, with everything in the scope."""
    next_measurement: str
    """The one measurement that would narrow that answer most."""


class _Diagnosed(Value):
    diagnosis: Diagnosis
    """The run beside the prediction."""
    warnings: tuple[ResponseWarning, ...] = ()
    """What to know about how the request was read. They are not stored."""


# The last base's fields come first.
class ObservationAnswer(Observation, _Diagnosed):
    """What was read and stored, and what it means."""

    repeat: bool
    """Nothing has changed: it was stored before, or it has the warning `observation_expired`."""
