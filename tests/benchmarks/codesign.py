"""The CPU time of 250 to 1,000 designs, in `/recommend` calls. The target is 500 for 1,000.

uv run python -m tests.benchmarks.codesign
"""

import time
from itertools import islice

from draftwise.advisor.codesign.answer import codesign
from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.codesign import CodesignRequest
from draftwise.schema.request import RecommendRequest
from tests.benchmarks.speed import generate_bodies

MODEL, GPU, GPU_COUNT = "Qwen/Qwen3-32B", "h200-sxm", 2
CALL_COUNT = 100
# Each has 50 combinations, which are crossed with depths of the target.
SPACES = {
    "target and drafter": {
        "kv_heads": [2, 8],
        "drafter_layers": [1, 2, 3, 5, 8],
        "drafter_vocab_size": [16_000, 32_000, 64_000, 96_000, 151_936],
    },
    "target only": {
        "kv_heads": [1, 2, 4, 8, 16],
        "head_dim": [64, 96, 128, 192, 256],
        "tensor_parallel": [2, 4],
    },
}


def measure_cpu_s(handler, requests):
    catalog, start = load_builtin_catalog(), time.process_time()
    for request in requests:
        handler(request, catalog).model_dump_json()
    return time.process_time() - start


def main():
    bodies = generate_bodies(0, [(MODEL, GPU, GPU_COUNT)])
    requests = map(RecommendRequest.model_validate_json, bodies)
    measure_cpu_s(recommend, islice(requests, 10))
    call_s = measure_cpu_s(recommend, islice(requests, CALL_COUNT)) / CALL_COUNT
    print(f"/recommend: {1e3 * call_s:.1f} ms")
    for title, space in SPACES.items():
        for depths in (range(20, 25), range(25, 35), range(35, 55)):
            request = CodesignRequest(
                model=MODEL,
                gpu=GPU,
                deployment={"tensor_parallel": GPU_COUNT},
                design_space=space | {"layers": list(depths)},
            )
            cpu_s, count = measure_cpu_s(codesign, [request]), request.design_space.design_count
            print(f"{title}: {count} designs in {cpu_s:.1f} s, or {cpu_s / call_s:.0f} calls")


if __name__ == "__main__":
    main()
