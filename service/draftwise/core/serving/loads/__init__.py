"""Selection of the load model for a workload."""

from typing import Protocol

from draftwise.core.serving.loads.long_tail import LongTailJob
from draftwise.core.serving.loads.open_load import OpenLoad
from draftwise.core.serving.loads.steady_load import build_steady_load
from draftwise.core.serving.prediction import Prediction, ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import NO_DRAFT, DraftShape
from draftwise.core.speculation.drafters.base import NO_DRAFTER, DrafterCostModel
from draftwise.core.values import Numbers


class Load(Protocol):
    """A load whose step times are computed once. `time_scale` multiplies them."""

    def compute_metrics(
        self, acceptance_length: Numbers, time_scale: Numbers = 1.0
    ) -> ServingMetrics: ...

    def predict(
        self, acceptance_length: Numbers = 1.0, time_scale: Numbers = 1.0
    ) -> Prediction: ...


def build_load(
    replica: Replica,
    concurrency: Numbers,
    drafter: DrafterCostModel = NO_DRAFTER,
    draft: DraftShape = NO_DRAFT,
) -> Load:
    """Build the load model for `replica.workload`. At an arrival rate, `concurrency` is ignored."""
    workload = replica.workload
    if workload.request_rate_per_s:
        return OpenLoad(replica, drafter, draft)
    if workload.total_requests and workload.output_tokens_sd:
        return LongTailJob(replica, concurrency, drafter, draft)
    return build_steady_load(replica, concurrency, drafter, draft)
