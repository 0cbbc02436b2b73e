"""Runs and reports that must not mislead later answers."""

import gzip

import pytest

from draftwise.cli.inputs import long_logs
from draftwise.core.errors import InvalidInputError
from tests.learning.runs import DRAFTER, get_cause_codes
from tests.reports import synthetic as s
from tests.request_builders import build_request

SLOW_BASELINES = [{"output_tokens_per_s": 400}, {"tpot_ms": 20}]
FAST_RUNS = [
    {"tpot_ms": 4.5, "acceptance_length": 2.35},
    {"output_tokens_per_s": 1700, "acceptance_length": 2.35},
]


def build_startup_log(method=None, pool_gib=20.0, model="meta-llama/Llama-3.1-8B-Instruct"):
    line = s.build_vllm_startup_line(method).replace("model='m'", f"model='{model}'")
    return f"{line}Available KV cache memory: {pool_gib} GiB\nGPU KV cache size: 9,000 tokens\n"


def add_timestamp(second, line):
    return f"INFO 01-05 {second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} [x.py:1] {line}"


def build_busy_log(intervals):
    return "".join(
        add_timestamp(10 * index, s.build_vllm_throughput_line(200))
        + add_timestamp(10 * index, s.build_vllm_acceptance_line())
        for index in range(intervals)
    )


@pytest.mark.parametrize("baseline", SLOW_BASELINES)
@pytest.mark.parametrize("speculative", FAST_RUNS)
def test_speedup_above_al_is_excluded_in_any_units(api, baseline, speculative):
    observed = api.observe(baseline=baseline, speculative=speculative)
    assert observed["teaches"] == ["acceptance"]
    assert "baseline_not_comparable" in get_cause_codes(observed)


@pytest.mark.parametrize("order", [1, -1])
def test_speedup_above_al_is_excluded_across_observations(api, order):
    first, second = [{"baseline": SLOW_BASELINES[0]}, {"speculative": FAST_RUNS[0]}][::order]
    assert api.observe(**first)["times_set_aside"] is None
    observed = api.observe(**second)
    assert "2.35" in observed["times_set_aside"]
    assert set(observed["teaches"]) <= {"acceptance"}


def test_plausible_pair_in_mixed_units_is_learned(api):
    observed = api.observe(baseline={"output_tokens_per_s": 1000}, speculative=FAST_RUNS[0])
    assert "speculative_time" in observed["teaches"]


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_speedup_stays_below_al_after_prefill_heavy_pair(api, objective):
    load = {"concurrency": 32, "input_tokens": 8000, "output_tokens": 50}
    assert "baseline_time" in api.observe_pair(length=3.5, baseline=3.0, **load)["teaches"]
    answer = api.recommend(drafters=None, objective=objective, **load)
    points = [point for candidate in answer["candidates"] for point in candidate["curve"]]
    assert max(point["speedup"] / point["acceptance_length"] for point in points) <= 1.001


def test_report_of_another_model_is_rejected(api):
    response = api.post(baseline={"reports": [build_startup_log(model="/models/Qwen3-8B")]})
    assert response.status_code == 422
    assert "Qwen/Qwen3-8B" in response.text
    assert "/models/" not in response.text


@pytest.mark.parametrize(
    ("name", "warns"),
    [(s.API_KEY, True), ("/models/Meta-Llama-3.1-8B-Instruct-FP8", False)],
    ids=["alias", "copy"],
)
def test_unknown_model_name_warns_without_being_quoted(api, name, warns):
    observed = api.observe(baseline={"reports": [build_startup_log(model=name)]})
    assert len(observed["warnings"]) == warns
    assert name not in str(observed)


def test_console_backend_sets_engine():
    table = s.SGLANG_CONSOLE.replace("Accept length", "Backend:     sglang-oai\nAccept length")
    assert s.read_speculative(table).engine == "sglang"


def test_log_without_lengths_gives_only_acceptance(api, client):
    runs = {"drafter": DRAFTER, "speculative": {"reports": [build_busy_log(6)]}}
    observed = client.post("/observations", json=build_request(scope=api.scope, **runs)).json()
    assert (observed["teaches"], observed["draft_length"]) == (["acceptance"], 3)
    assert "times_not_usable" in get_cause_codes(observed)


def test_draft_length_is_required_if_reports_omit_it(api):
    response = api.post(draft_length=None, speculative={"reports": [s.SGLANG_CONSOLE]})
    assert response.json()["errors"][0]["field"] == "draft_length"


@pytest.mark.parametrize("log", [build_busy_log(5), s.build_sglang_decode_line()])
def test_repeated_lines_count_once(log):
    behind_a_prefix = "".join(f"pod-1 | {line}\n" for line in log.splitlines())
    assert s.read_speculative(log + behind_a_prefix) == s.read_speculative(log)


def test_intervals_without_drafts_lower_lookup_al():
    log = build_busy_log(1) + add_timestamp(10, s.build_vllm_throughput_line(300))
    assert s.read_speculative(log, method="ngram").acceptance_length == pytest.approx(
        5000 / (5000 - 1000)
    )


def test_full_kv_cache_in_log_is_diagnosed(api):
    full = (
        s.build_vllm_throughput_line(200)
        .replace("Waiting: 0", "Waiting: 4")
        .replace("0.2%", "98.0%")
    )
    log = (
        "".join(add_timestamp(10 * index, full) for index in range(4))
        + s.build_vllm_acceptance_line()
    )
    speculative = {
        "reports": [build_startup_log("eagle3") + log],
        "tpot_ms": 10,
        "output_tokens_per_s": 440,
    }
    baseline = {"tpot_ms": 18, "output_tokens_per_s": 400}
    diagnosis = api.observe(baseline=baseline, speculative=speculative, concurrency=5)["diagnosis"]
    assert diagnosis["causes"][0]["code"] == "too_little_kv_capacity"
    assert all(value in diagnosis["causes"][0]["message"] for value in ("9,000", "98%", " 4 "))
    assert diagnosis["speedup"]["measured"] == pytest.approx(440 / 400)


def test_startup_log_sets_version_and_kv_cache_size(api):
    observed = api.observe(baseline={"reports": [build_startup_log()]})
    answer = api.recommend()
    assert answer["deployment"]["engine_version"] == "0.21.0"
    assert answer["baseline"]["kv_cache_gib"] == 20
    assert answer["evidence"]["observations"] == [observed["id"]]
    for other in ({"tensor_parallel": 2}, {"engine_version": "0.30"}, {"gpu": "h200-sxm"}):
        assert api.recommend(**other)["baseline"]["kv_cache_gib"] > 40


def test_speculative_log_sets_kv_cache_size_after_drafter(api):
    api.observe(speculative={"reports": [build_startup_log("eagle3")]})
    assert api.get_point()["kv_cache_gib"] == pytest.approx(20, rel=1e-3)
    assert api.recommend()["baseline"]["kv_cache_gib"] > 20.5


def test_sglang_pools_are_counted_once_across_ranks():
    line = "[TP{}] KV Cache is allocated. #tokens: 800, K size: {size} GB, V size: {size} GB\n"
    log = "".join(line.format(rank, size=size) for size in (10.0, 0.5) for rank in (0, 1))
    assert s.read_speculative(log + s.build_sglang_decode_line()).kv_cache_gib == 21


@pytest.mark.parametrize(("concurrency", "tpot_ms"), [(None, 2), (8, 9)])
def test_concurrency_selects_guidellm_benchmark(concurrency, tpot_ms):
    reports, expected_run = (
        [s.build_guidellm_json(1, 8, 32)],
        {"method": None, "draft_length": None},
    )
    assert s.read_reports(reports, concurrency=concurrency, **expected_run).tpot_ms == tpot_ms


def test_subsampled_gzip_log_gives_same_metrics(tmp_path, monkeypatch):
    monkeypatch.setattr(long_logs, "MAX_LOG_CHARACTERS", 50_000)
    path = tmp_path / "server.log.GZ"
    path.write_bytes(
        gzip.compress((build_startup_log("eagle3") + build_busy_log(2000)).encode("utf-16"))
    )
    excerpt = long_logs.read_report(path)
    run = s.read_speculative(excerpt)
    assert len(excerpt) < 51_000
    assert (run.acceptance_length, run.output_tokens_per_s, run.kv_cache_gib) == (2, 200, 20)


def test_truncated_gzip_file_is_rejected(tmp_path):
    path = tmp_path / "server.log.gz"
    path.write_bytes(gzip.compress(build_busy_log(50).encode())[:-20])
    with pytest.raises(InvalidInputError, match="not a whole gzip file"):
        long_logs.read_report(path)
