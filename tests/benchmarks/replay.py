"""CPU seconds to replay each lookup at D = 1 to 16, on texts chosen to be hard for it.

Run: python -m tests.benchmarks.replay [TOKENS ...]
"""

import resource
import sys
import time

import numpy as np

from draftwise.advisor.replay import Replayer
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.speculation.lookup.token_buffer import Completion
from draftwise.schema.replay import ReplaySettings

CATALOG = load_builtin_catalog()
REQUEST_TOKENS = 1000
PROMPT_TOKENS = 10
LOOKUPS = {
    "vLLM n-gram": ReplaySettings(methods=["ngram"]),
    "vLLM suffix": ReplaySettings(methods=["suffix"]),
    "vLLM suffix, Arctic's": ReplaySettings(methods=["suffix"], engine_version="0.33.0"),
    "SGLang n-gram": ReplaySettings(engine="sglang"),
    "TensorRT-LLM n-gram": ReplaySettings(engine="trtllm", methods=["ngram"]),
    "TensorRT-LLM suffix": ReplaySettings(engine="trtllm", methods=["suffix"]),
}


def split_into_requests(tokens, length=REQUEST_TOKENS):
    """Split `tokens` into requests that are nearly all output, which costs more than a prompt."""
    pieces = (tokens[start : start + length].tolist() for start in range(0, len(tokens), length))
    return [Completion(piece[:PROMPT_TOKENS], piece[PROMPT_TOKENS:]) for piece in pieces]


def generate_logs(size):
    random = np.random.default_rng(0)
    template = np.resize(random.integers(50_000, size=REQUEST_TOKENS), size)
    filled_in = np.where(random.random(size) < 0.03, random.integers(50_000, size=size), template)
    return {
        "Random words": split_into_requests(random.zipf(1.3, size) % 100_000),
        "One form, filled in": split_into_requests(filled_in),
        "Two tokens at random": split_into_requests(random.integers(2, size=size)),
        "One long loop": split_into_requests(np.resize(np.arange(50), size), size),
        "One token repeated": split_into_requests(np.full(size, 7), size),
    }


def measure_cpu_s(settings, requests):
    start = time.process_time()
    Replayer(settings, CATALOG).replay(requests)
    return time.process_time() - start


def main(sizes):
    for size in sizes:
        logs = generate_logs(size)
        print(f"| {size:,} tokens | {' | '.join(logs)} |")
        for name, settings in LOOKUPS.items():
            times = " | ".join(f"{measure_cpu_s(settings, log):.1f}" for log in logs.values())
            print(f"| {name} | {times} |", flush=True)
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB\n")


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [100_000, 1_000_000])
