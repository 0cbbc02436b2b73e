"""Rules that several request bodies share, for inputs that would have no effect."""

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.workload import Workload


def require_rate_for_burstiness(workload: Workload) -> None:
    """Raise if `workload.burstiness` is set for a closed loop, which has no arrival process.

    `Workload` does not check this itself, because stored observations may have that combination.
    """
    if workload.burstiness != Workload().burstiness and not workload.request_rate_per_s:
        raise InvalidValueError(
            build_phrase("{workload.burstiness} has no effect without an arrival rate."),
            remedy=build_phrase(
                "Set {workload.request_rate_per_s}, or remove {workload.burstiness}."
            ),
        )
