"""Logged engine startups: the request that describes each, and its KV cache size."""

from dataclasses import replace
from pathlib import Path

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.catalog import Catalog
from draftwise.core.engines.memory.runtime import GIB, MemoryEstimates
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import Value
from draftwise.schema.inputs import ModelInput
from draftwise.schema.request import DrafterRequest, RecommendRequest

STARTUPS_FILE = Path(__file__).parent / "startups.jsonl"

# A count of tokens is predicted as whole requests of this length, which is shorter than a window.
PROBE_TOKENS = 256


class LoggedStartup(Value):
    """A startup with `kv_tokens` or `kv_cache_gib`. Token counts mean little with recurrent
    states.
    """

    source: str
    url: str
    model: ModelInput
    gpu: str
    deployment: Deployment
    drafter: DrafterRequest | None = None
    kv_tokens: int | None = None
    """Per data-parallel group."""
    kv_cache_gib: float | None = None


class StartupCase:
    """A resolved startup, whose KV cache size can be predicted under any estimates."""

    def __init__(self, startup: LoggedStartup, catalog: Catalog) -> None:
        request = RecommendRequest(
            model=startup.model,
            gpu=startup.gpu,
            deployment=startup.deployment,
            workload=Workload(input_tokens=PROBE_TOKENS - 1, output_tokens=1),
            drafters=[startup.drafter or DrafterRequest(method="ngram", draft_lengths=[1])],
        )
        scenario, ranking, _ = evaluate(request, catalog)
        self.startup, self._memory = startup, scenario.replica.memory
        self._drafter, self._draft_length = NO_DRAFTER, 0
        if startup.drafter:
            self._drafter = ranking.curves[0].candidate.drafter.memory_upper_bound
            self._draft_length = ranking.curves[0].best_length
        self._request_bytes = float(
            self._memory.compute_request_bytes(PROBE_TOKENS, self._drafter, self._draft_length)
        )

    def compute_ratio(self, estimates: MemoryEstimates) -> float:
        """Compute predicted / logged KV cache size under `estimates`."""
        memory = replace(self._memory, estimates=estimates)
        pool_bytes = max(float(memory.compute_pool_bytes(self._drafter, self._draft_length)), 0.0)
        if self.startup.kv_cache_gib:
            return pool_bytes / GIB / self.startup.kv_cache_gib
        return pool_bytes // self._request_bytes * PROBE_TOKENS / (self.startup.kv_tokens or 1)


def load_logged_startups() -> list[LoggedStartup]:
    return list(map(LoggedStartup.model_validate_json, STARTUPS_FILE.read_bytes().splitlines()))
