"""How the current command compares with the recommendation."""

from draftwise.core.planning.decision import Status
from draftwise.core.values import Value


class Assessment(Value):
    """The verdict on `command` as it stands."""

    status: Status
    """`optimal`: nothing gains 3% over it. `suboptimal`: the recommendation is better. `harmful`:
    it is slower than no speculation, rejects the workload's requests or ignores their temperature.
    `cannot_start`: the engine would refuse it. `unknown`: its speculation cannot be predicted.
    """
    speedup_over_current: float | None
    """The recommendation's gain over it. Null where it cannot start or is unknown."""
    reason: str
    """Why, in one sentence."""
