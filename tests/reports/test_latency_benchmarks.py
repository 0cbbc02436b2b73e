"""LLMPerf and `vllm bench latency`, which report whole requests' latencies and no TPOT."""

import json
from pathlib import Path

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.model_names import find_model_name
from tests.reports.synthetic import read_baseline
from tests.request_builders import build_request

LLMPERF = Path(__file__).with_name("llmperf-summary.json").read_text()
LATENCY = Path(__file__).with_name("vllm-bench-latency.txt").read_text()


@pytest.mark.parametrize("text", [LLMPERF, "\ufeff" + LLMPERF.replace("\n", "\r\n")])
def test_llmperf_tpot_excludes_first_token(text):
    run = read_baseline(text)
    assert run.tpot_ms == pytest.approx((1184 - 253.8) / 98.4)
    assert (run.output_tokens_per_s, run.concurrency, run.input_tokens) == (335.4, 5, 259.8)
    assert (run.random_prompts, find_model_name(text)) == (True, "Qwen/Qwen3-8B")


def test_llmperf_without_completed_requests_is_rejected():
    with pytest.raises(InvalidInputError):
        read_baseline(json.dumps(json.loads(LLMPERF) | {"results_num_completed_requests": 0}))


@pytest.mark.parametrize(
    ("text", "tokens", "load"),
    [
        (LATENCY, 8 * 128, (None, None, None)),
        ('{"avg_latency": 0.894, "latencies": [0.894]}', 8 * 128, (None, None, None)),
        (f"$ vllm bench latency --batch-size 2\n{LATENCY}", 2 * 128, (2, 32, 128)),
        (f"$ vllm bench latency --batch-size $N\n{LATENCY}", 8 * 128, (None, 32, 128)),
        (f"Namespace(input_len=9, output_len=64, batch_size=4)\n{LATENCY}", 4 * 64, (4, 9, 64)),
    ],
)
def test_batch_latency_is_converted_to_throughput(text, tokens, load):
    run = read_baseline(text)
    assert run.output_tokens_per_s == pytest.approx(tokens / 0.894)
    assert (run.concurrency, run.input_tokens, run.output_tokens) == load


def test_two_batch_latencies_are_ambiguous():
    with pytest.raises(InvalidInputError):
        read_baseline(LATENCY + LATENCY.replace("0.894", "1.578"))


@pytest.mark.parametrize(
    ("load", "tokens"),
    [({}, 8 * 128), ({"concurrency": 4, "input_tokens": 32, "output_tokens": 100}, 400)],
)
def test_step_time_is_learned_only_at_known_load(isolated_client, load, tokens):
    body = build_request(
        "Qwen/Qwen3-8B",
        drafter={"method": "ngram"},
        draft_length=2,
        baseline={"reports": [LATENCY]},
        speculative={"reports": [LATENCY.replace("0.894", "1.578")]},
        **load,
    )
    answer = isolated_client.post("/observations", json=body).json()
    assert answer["baseline"]["output_tokens_per_s"] == pytest.approx(tokens / 0.894)
    assert answer["diagnosis"]["speedup"]["measured"] == pytest.approx(0.894 / 1.578)
    assert ("baseline_time" in answer["teaches"]) == bool(load)
