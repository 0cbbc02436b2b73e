"""Third-party reports, which are not in the repository, against their recorded values."""

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports import read_reports
from tests.published_data import PUBLISHED_DATA

REPORT_DIRECTORY = PUBLISHED_DATA / "engine-output"
pytestmark = pytest.mark.published_data("engine-output", "misread")


def load_misread_text(name):
    return (REPORT_DIRECTORY.with_name("misread") / name).read_text(errors="replace")


def read_published(*names, method=None, draft_length=None):
    texts = [next(REPORT_DIRECTORY.glob(f"*/{name}")).read_bytes().decode() for name in names]
    return read_reports(texts, method=method, draft_length=draft_length)


@pytest.mark.parametrize(
    ("concurrency", "expected"), [(8, [722, 828, 785, 660]), (128, [1647, 1870, 1805, 1534])]
)
def test_gpt_oss_throughput_by_draft_length(concurrency, expected):
    runs = [read_published(f"gptoss120b_h200_base_c{concurrency}.json")] + [
        read_published(
            f"gptoss120b_h200_eagle3_d{draft_length}_c{concurrency}.json",
            method="eagle3",
            draft_length=draft_length,
        )
        for draft_length in (1, 3, 7)
    ]
    assert [round(run.output_tokens_per_s) for run in runs] == expected
    assert {run.concurrency for run in runs} == {concurrency}


def test_result_merges_with_surrounding_scrapes():
    names = (
        "gptoss120b_eagle3_d7_c8_after.prom",
        "gptoss120b_h200_eagle3_d7_c8.json",
        "*_c8_before.prom",
    )
    run = read_published(*names, method="eagle3", draft_length=7)
    assert (run.steps, run.acceptance_length) == (37182, pytest.approx(1 + 49743 / 37182))
    assert (round(run.tpot_ms, 2), round(run.output_tokens_per_s)) == (11.01, 660)


@pytest.mark.parametrize("name", ["qwen3_8b_eagle3_d3.txt", "qwen3_8b_eagle3_d3.prom"])
def test_qwen_console_and_scrape_agree(name):
    run = read_published(name, method="eagle3", draft_length=3)
    assert (run.acceptance_length, *run.per_position) == pytest.approx(
        (1.469, 0.362, 0.091, 0.015), abs=5e-4
    )


@pytest.mark.parametrize(
    ("name", "tpot_ms", "tokens_per_s"),
    [
        ("qwen3_8b_base.txt", 7.25, 847),
        ("qwen3_8b_h100_base_c8.json", 6.71, 1169),
        ("qwen25_3b_base_c32.jsonl", 8.54, 3151),
        ("dsr1_b200_trtllm_base_c32.json", 14.82, 2086),
    ],
)
def test_baseline_tpot_and_throughput(name, tpot_ms, tokens_per_s):
    run = read_published(name)
    assert (round(run.tpot_ms, 2), round(run.output_tokens_per_s)) == (tpot_ms, tokens_per_s)


def test_tpot_with_stream_interval_of_ten():
    run = read_published("dsr1_b200_trtllm_mtp_d3_c32.json", method="mtp", draft_length=3)
    assert (round(run.tpot_ms, 2), round(run.output_tokens_per_s)) == (10.08, 3013)


def test_trtllm_bench_draft_length_is_inferred():
    run = read_published("dsr1_b200_mtp_d3.json", method="mtp")
    assert (round(run.acceptance_length, 3), run.draft_length) == (3.406, 3)


def test_sglang_console():
    run = read_published("glm5_h200_mtp_d3.txt", method="mtp", draft_length=3)
    assert (run.acceptance_length, run.tpot_ms, run.concurrency) == (3.48, 7.54, 1)


@pytest.mark.parametrize(
    ("method", "draft_length", "length", "steps"),
    [("dflash", 8, 3.51, 3275), ("eagle3", 6, 2.89, 3920)],
)
def test_vllm_log(method, draft_length, length, steps):
    run = read_published(f"gptoss20b_{method}.log", method=method)
    assert (run.method, run.draft_length, round(run.acceptance_length, 2), run.steps) == (
        method,
        draft_length,
        length,
        steps,
    )


def test_suffix_log_is_corrected_for_missed_steps():
    first_tokens = 208
    generated, accepted = 392.3 * 2986 / 224.03 + 1437.2 * 10 - first_tokens, 2986 + 7594
    run = read_published("gptoss20b_suffix.log", method="suffix", draft_length=24)
    assert run.acceptance_length == pytest.approx(generated / (generated - accepted), rel=1e-3)


def test_idle_server_scrape_is_refused():
    with pytest.raises(InvalidInputError, match="no usable metric"):
        read_published("gptoss120b_base.prom")


@pytest.mark.parametrize(
    ("name", "method", "expected"),
    [
        ("out--aiperf-excerpt.csv", None, {"tpot_ms": 9.29, "output_tokens_per_s": 756.86}),
        ("out--evalscope-perf.txt", None, {"tpot_ms": 3.6, "concurrency": 50}),
        ("out--guidellm-0.8.json", None, {"tpot_ms": 1.1508}),
        ("out--trtllm-bench-console.txt", None, {"output_tokens_per_s": 28390.4}),
        ("out--vllm-bench-throughput.txt", None, {"output_tokens_per_s": 1072.15}),
        ("out--sglang-bench-dsv32-mtp.txt", "mtp", {"acceptance_length": 2.46}),
        ("out--llama70b-eagle3-server.log", "eagle3", {"draft_length": 4, "kv_cache_gib": 2.05}),
        ("cpu-ngram-server.log", "ngram", {"acceptance_length": 1.378}),
    ],
)
def test_other_benchmark_formats(name, method, expected):
    run = read_reports([load_misread_text(name)], method=method, draft_length=None)
    assert run.model_dump(include=set(expected)) == pytest.approx(expected, rel=1e-3)
