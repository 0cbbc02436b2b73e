"""How fast one setting is simulated, on requests of the size of Mooncake's conversations.

uv run python -m tests.benchmarks.simulation
"""

import json
import random
import resource
import time
from dataclasses import dataclass
from itertools import count, islice

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.simulation import simulate
from draftwise.core.serving.simulator.traffic import Arrival, Traffic
from draftwise.schema.request import RecommendRequest

REQUEST_COUNT, RATE_PER_S, BLOCK_TOKENS = 10_000, 1.5, 512
MAX_REQUESTS, MAX_STEP_TOKENS = 256, 8192
REQUEST = {
    "model": "meta-llama/Llama-3.1-8B-Instruct",
    "gpu": "h200-sxm",
    "deployment": {
        "tensor_parallel": 1,
        "max_requests": MAX_REQUESTS,
        "max_step_tokens": MAX_STEP_TOKENS,
    },
    "workload": {"input_tokens": 12_000, "output_tokens": 340, "request_rate_per_s": RATE_PER_S},
    "drafters": [{"method": "eagle3", "draft_lengths": [3]}],
}


def generate_conversations(seed):
    """Yield requests of about 12,000 input and 340 output tokens. 40% extend a recent prompt."""
    rng, ids, recent, now_s = random.Random(seed), count(), [()], 0.0
    while True:
        inputs = min(round(rng.lognormvariate(8.9, 1.0)) + 1, 120_000)
        blocks = rng.choice(recent) if rng.random() < 0.4 else ()
        block_count = -(-inputs // BLOCK_TOKENS)
        blocks = (*blocks[:block_count], *islice(ids, max(block_count - len(blocks), 0)))
        recent = [*recent[-20:], blocks]
        now_s += rng.expovariate(RATE_PER_S)
        yield Arrival(now_s, inputs, round(rng.lognormvariate(5.5, 0.8)) + 1, blocks)


@dataclass(frozen=True)
class Conversations(Traffic):
    """Traffic that is generated lazily, so that the measured memory is the simulator's."""

    def generate_arrivals(self, seed):
        return islice(generate_conversations(seed), self.measured.stop)


def write_trace(path, request_count):
    """Write the first `request_count` requests to `path`, in Mooncake's format."""
    names = ("timestamp", "input_length", "output_length", "hash_ids")
    rows = (
        (round(1e3 * arrival_s), *rest)
        for arrival_s, *rest in islice(generate_conversations(0), request_count)
    )
    path.write_text("".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows))


def build_settings():
    """Return the replica, and its settings by title."""
    scenario, ranking, _ = evaluate(
        RecommendRequest.model_validate(REQUEST), load_builtin_catalog()
    )
    drafting = Setting(ranking.leader.candidate.drafter, [(1, 3)], {3: 2.5})
    return scenario.replica, {"Baseline": Setting(), "EAGLE-3": drafting}


def measure_cpu_s(replica, setting, request_count=REQUEST_COUNT):
    traffic = Conversations(replica.workload, range(request_count), (), BLOCK_TOKENS)
    start_s = time.process_time()
    result = simulate(replica, setting, traffic)
    elapsed_s = time.process_time() - start_s
    assert len(result.ttft_s) == request_count, f"{result.rejected_requests} requests were rejected"
    return elapsed_s


def main():
    replica, settings = build_settings()
    for request_count in (REQUEST_COUNT, 10 * REQUEST_COUNT):
        for title, setting in settings.items():
            elapsed_s = measure_cpu_s(replica, setting, request_count)
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{title}, {request_count:,} requests: {elapsed_s:.1f} s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
