"""A load in words."""

from draftwise.core.serving.workload import Workload
from draftwise.core.text_formatting import format_quantity


def describe_load(workload: Workload) -> str:
    if rate := workload.request_rate_per_s:
        return f"at {describe_rate(rate)}"
    return f"at concurrency {workload.batch}"


def describe_rate(rate: float) -> str:
    return f"{format_quantity(rate, 'request', 'g')} a second"
