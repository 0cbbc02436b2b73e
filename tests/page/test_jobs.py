"""Each job has its own page, whose answers and remedies agree with its form."""

import re
from html import unescape

import pytest

from draftwise.web.formatting import remove_headline
from draftwise.web.jobs import JOBS
from tests.page.page_helpers import (
    BODY,
    get_inner_html,
    get_page,
    get_text,
    list_invalid_fields,
    submit_form,
)
from tests.reports.synthetic import build_vllm_json

CHEAP_COST = {"gpu_prices_per_hour": "l40s 0.9", "method": "ngram", "max_draft_length": "2"}
REPORT_PAIR = f"{build_vllm_json(speculative=False)}\n{build_vllm_json()}"


def get_navigation_url(page, name):
    return unescape(re.search(rf'href="([^"]*)" data-job="{name}"', page.text)[1])


def get_warning_text(page, code):
    return unescape(re.search(rf'data-code="{code}">(.*?)</li>', page.text)[1])


def test_navigation_carries_only_model_and_gpu_through_every_job(client):
    page = client.get("/?edit&model=Qwen/Qwen3-8B&gpu=h200&input_tokens=777")
    for name in reversed(JOBS):
        page = client.get(get_navigation_url(page, name))
        carried = get_text(page, "carried-model"), get_text(page, "carried-gpu")
        assert (page.status_code, carried) == (200, ("Qwen/Qwen3-8B", "h200-sxm"))
        assert 'value="777"' not in page.text
        assert get_text(page, "description").startswith(JOBS[name].title)


def test_unknown_job_returns_404(client):
    assert client.get("/pages/unknown").status_code == 404


def test_cost_link_to_root_selects_cost_page(client):
    page = client.get("/", params=CHEAP_COST | {"model": "Qwen/Qwen3-8B"})
    assert 'action="/pages/cost#answer"' in page.text
    assert "cheapest size" in get_text(page, "replica-size")


@pytest.mark.parametrize(
    ("fields", "source"),
    [
        ({"tensor_parallel": "2"}, "“GPUs per replica”"),
        ({"command": "vllm serve Qwen/Qwen3-8B -tp 2"}, "your command"),
    ],
    ids=["field", "command"],
)
def test_cost_names_source_of_fixed_replica_size(client, fields, source):
    page = submit_form(client, **CHEAP_COST, **fields)
    assert f"2 GPUs by {source}" in get_text(page, "replica-size")


@pytest.mark.parametrize(
    ("fields", "invalid_field"),
    [
        ({"model": "llama 3.1 8b instruct", "base_model": "Qwen/Qwen3-32B"}, "base_model"),
        (
            {
                "model": "Qwen/Qwen3-14B",
                "method": "eagle3",
                "checkpoint": "RedHatAI/Qwen3-32B-speculator.eagle3",
            },
            "checkpoint",
        ),
        ({"speculative_report": REPORT_PAIR, "run_method": "eagle3"}, "speculative_report"),
        ({"baseline_report": REPORT_PAIR}, "baseline_report"),
    ],
    ids=["base_model", "head", "pair_as_speculative", "pair_as_baseline"],
)
def test_contradictory_input_is_rejected(client, fields, invalid_field):
    assert list_invalid_fields(submit_form(client, **fields)) == [invalid_field]


def test_report_pair_in_both_fields_gives_speedup(client):
    page = submit_form(
        client, baseline_report=REPORT_PAIR, speculative_report=REPORT_PAIR, run_method="eagle3"
    )
    assert get_text(page, "comparison").count("Speedup") == 1
    assert get_inner_html(page, "report-notes").count("<li>") == 2


def test_typed_acceptance_length_conflict_shows_both_values(client):
    page = submit_form(
        client,
        speculative_report=build_vllm_json(),
        run_method="eagle3",
        run_acceptance_length="3.1",
    )
    warning = get_warning_text(page, "report_overridden")
    assert re.findall(r"\d+(?:\.\d+)?|“.*?”", warning) == ["2", "“Its AL”", "3.1"]


def test_measured_checkpoint_warnings_concern_shape_and_name_form_field(client):
    page = get_page(
        client, method="eagle3", checkpoint="acme/head", acceptance_length="2.5", draft_length="3"
    )
    warning = get_warning_text(page, "unknown_checkpoint")
    assert (warning.split()[0], "acceptance" in warning) == ("acme/head", False)
    label = JOBS["recommend"].layout.fields["drafter_config"].label
    assert f"“{label}”" in get_warning_text(page, "drafter_shape_unknown")


def test_unknown_gpu_in_prices_opens_gpu_names(client):
    page = submit_form(client, gpu_prices_per_hour="h900 2")
    assert "“GPU names”" in get_text(page, "gpu_prices_per_hour-error")
    assert ('id="gpu-names" open' in page.text, "h100-sxm" in get_text(page, "gpu-names")) == (
        True,
        True,
    )


def test_verdict_states_setting_and_checkpoint_once(client):
    chosen = client.post("/recommend", json=BODY).json()["recommendation"]
    page = get_page(client)
    assert (
        chosen["checkpoint"] in chosen["headline"],
        chosen["checkpoint"] in chosen["summary"],
    ) == (False, True)
    assert get_text(page, "verdict").count(f"at D = {chosen['draft_length']}") == 1
    assert chosen["checkpoint"] in get_text(page, "recommended-checkpoint")


@pytest.mark.parametrize(
    ("summary", "headline", "expected"),
    [
        ("Use MTP (a/b-3.1) here. It gives 1.5×.", "Use MTP for 1.5×.", "It gives 1.5×."),
        ("AL is 2.5. Nothing looks wrong.", "Nothing looks wrong.", "AL is 2.5."),
        ("No load meets it. Try again.", "No set-up meets it.", "No load meets it. Try again."),
    ],
)
def test_remove_headline(summary, headline, expected):
    assert remove_headline(summary, headline) == expected


def test_summary_at_rate_gives_concurrency_with_and_without_speculation(client):
    answer = client.post("/recommend", json=BODY | {"workload": {"request_rate_per_s": 10}}).json()
    before, after = (round(answer[name]["concurrency"]) for name in ("baseline", "recommendation"))
    assert before > after
    assert f"from {before} to {after}" in answer["recommendation"]["summary"]


def test_constant_schedule_is_not_called_schedule(client):
    answer = client.post("/sweep", json=BODY | {"vary": {"concurrency": [1, 2]}}).json()
    plan = answer["series"][0]["plan"]
    assert (len(plan["schedule"]), "schedule" in plan["explanation"]) == (1, False)


def test_suggested_limit_is_met(client):
    body = BODY | {
        "workload": {"concurrency": 1, "total_requests": 20},
        "drafters": [{"method": "ngram", "draft_lengths": [2]}],
    }
    missed = client.post("/simulate", json=body | {"limits": {"tpot_p99_ms": 0.1}}).json()[
        "recommendation"
    ]
    limit_ms = int(re.search(r"p99 of (\d+) ms", missed["summary"])[1])
    met = client.post("/simulate", json=body | {"limits": {"tpot_p99_ms": limit_ms}}).json()[
        "recommendation"
    ]
    assert (missed["meets_limits"], met["meets_limits"]) == (False, True)
