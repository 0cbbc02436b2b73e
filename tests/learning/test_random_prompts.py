"""Benchmarks on random prompts give step times, but no acceptance for real traffic."""

import json

import pytest

from draftwise.advisor import observe
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.observations import ObservationRequest
from tests.learning.runs import DRAFTER
from tests.reports import synthetic as s
from tests.request_builders import build_request


def add_fields(report, **fields):
    return json.dumps(json.loads(report) | fields)


def build_aiperf_json(arguments):
    summary = {"output_token_throughput": {"unit": "tokens/sec", "avg": 500}}
    return json.dumps(summary | {"input_config": {"cli_command": f"aiperf profile {arguments}"}})


def build_trtllm_json(dataset_path):
    return add_fields(s.build_trtllm_json(), dataset={"dataset_path": dataset_path})


def build_guidellm_json(source):
    return add_fields(s.build_guidellm_json(8), args={"data": [source]})


REPORTS = {
    "console_random": f"Namespace(dataset_name='random', seed=0)\n{s.SGLANG_CONSOLE}",
    "console_text": f"Namespace(dataset_name='hf', random_input_len=8)\n{s.SGLANG_CONSOLE}",
    "vllm_random": s.build_vllm_json(dataset_name="random"),
    "vllm_text": s.build_vllm_json(),
    "fork_random": s.build_vllm_json(random_range_ratio="0.8"),
    "sglang_random": add_fields(s.build_sglang_jsonl(), dataset_name="random-ids"),
    "sglang_text": add_fields(
        s.build_sglang_jsonl(), dataset_name="sharegpt", random_range_ratio=0
    ),
    "trtllm_random": build_trtllm_json("/tmp/synthetic_128_128.txt"),
    "trtllm_text": build_trtllm_json("/synthetic_1/random_sample_of_chats.jsonl"),
    "aiperf_random": build_aiperf_json("--model m --isl 100"),
    "aiperf_text": build_aiperf_json("--model m --input-file chats.jsonl"),
    "guidellm_random": build_guidellm_json({"kind": "synthetic_text"}),
    "older_guidellm_random": build_guidellm_json("prompt_tokens=256,output_tokens=128"),
    "guidellm_text": build_guidellm_json("chats.jsonl"),
}


@pytest.mark.parametrize("name", REPORTS)
def test_report_shows_random_prompts(name):
    assert s.read_speculative(REPORTS[name]).random_prompts == name.endswith("_random")


@pytest.mark.parametrize(("concurrency", "expected"), [(1, True), (2, False)])
def test_dataset_is_read_per_run_of_file(concurrency, expected):
    report = "\n".join(
        add_fields(s.build_sglang_jsonl(), dataset_name=name, max_concurrency=load)
        for load, name in ((1, "random"), (2, "sharegpt"))
    )
    run = s.read_reports([report], method="eagle3", draft_length=3, concurrency=concurrency)
    assert run.random_prompts == expected


def test_random_domain_has_lower_estimate_and_wider_interval(api):
    mixed, random = api.get_point(), api.get_point(domain="random")
    assert random["acceptance_length"] < mixed["acceptance_length"]
    assert random["speedup_interval"][0] < mixed["speedup_interval"][0]
    assert random["speedup_interval"][1] > mixed["speedup_interval"][1]
    assert "random_prompts" in [
        warning["code"] for warning in api.recommend(domain="random")["warnings"]
    ]


@pytest.mark.parametrize(("observed", "other"), [("random", "mixed"), ("mixed", "random")])
def test_only_step_times_transfer_between_random_and_real_prompts(api, observed, other):
    before = api.get_point(domain=other)
    api.observe_pair(length=1.4, baseline=1.2, speculative=1.6, domain=observed)
    after = api.get_point(domain=other)
    assert after["acceptance_length"] == before["acceptance_length"]
    assert after["tpot_ms"] == pytest.approx(1.6 * before["tpot_ms"], rel=0.05)
    assert api.get_point(domain=observed)["acceptance_length"] == pytest.approx(1.4, rel=0.01)


@pytest.mark.parametrize("tpot_ms", [2.8, 10])
def test_random_run_without_al_does_not_change_real_speedup(api, tpot_ms):
    api.observe(baseline={"tpot_ms": 7.5})
    before = api.get_point()["speedup"]
    api.observe(speculative={"tpot_ms": tpot_ms}, domain="random")
    assert api.get_point()["speedup"] == pytest.approx(before)
    assert api.get_point(domain="random")["speedup"] == pytest.approx(7.5 / tpot_ms, rel=0.05)


def test_random_report_overrides_requested_domain(api):
    before = api.get_point(domain="coding")["acceptance_length"]
    observed = api.observe(speculative={"reports": [REPORTS["vllm_random"]]}, domain="coding")
    assert observed["workload"]["domain"] == "random"
    assert api.get_point(domain="coding")["acceptance_length"] == before


def test_random_run_is_paired_with_baseline_of_any_domain(api):
    api.observe(baseline={"tpot_ms": 7.5})
    observed = api.observe(speculative={"tpot_ms": 5, "acceptance_length": 2}, domain="random")
    assert observed["diagnosis"]["speedup"]["measured"] == pytest.approx(1.5)


def test_detection_does_not_change_observation_id():
    def post(report):
        body = build_request(drafter=DRAFTER, draft_length=3, speculative={"reports": [report]})
        return observe.build_observation(ObservationRequest(**body), load_builtin_catalog())

    random, text = post(REPORTS["vllm_random"]), post(REPORTS["vllm_text"])
    assert (random.workload.domain, text.workload.domain) == ("random", "mixed")
    assert random.id == text.id
