import re

import pytest

from draftwise.core.values import build_warning
from draftwise.web.form.form import Form
from draftwise.web.form.messages import MessageFormatter
from draftwise.web.formatting import AVAILABILITY_LABELS
from draftwise.web.jobs import JOBS
from tests.page.page_helpers import (
    BODY,
    CASE,
    format_verdict,
    get_inner_html,
    get_page,
    get_raw_text,
    get_text,
    list_invalid_fields,
    submit_form,
)
from tests.reports.synthetic import API_KEY, build_vllm_json

MEASURED = {"method": "eagle3", "acceptance_length": "2.5", "draft_length": "3"}
NOT_TRAINED = AVAILABILITY_LABELS["not_trained"]
COMMAND = f"vllm serve Qwen/Qwen3-8B \\\n  --api-key {API_KEY}\n"
TRACE = "arrival_s,input_tokens,output_tokens\n" + "".join(
    f"{second},900,90\n" for second in range(20)
)


def list_suggestions(page):
    return list(dict.fromkeys(re.findall(r'name="use" value="([^"]*)"', page.text)))


def test_measured_al_with_several_checkpoints_requires_choice(client):
    candidates = client.post("/recommend", json=BODY).json()["candidates"]
    best = next(entry["checkpoint"] for entry in candidates if entry["method"] == "eagle3")
    page = get_page(client, **MEASURED)
    assert (list_invalid_fields(page), list_suggestions(page)[0]) == (
        ["checkpoint"],
        f"checkpoint={best}",
    )
    assert best in get_raw_text(
        submit_form(client, **MEASURED, use=list_suggestions(page)[0]), "launch-command"
    )


def test_measured_al_without_published_checkpoint_uses_placeholder(client):
    page = get_page(client, model="microsoft/phi-4", **MEASURED)
    assert get_text(page, "verdict").startswith("Use EAGLE-3")
    assert "Give its name" in get_text(page, "checkpoint-note")
    assert "YOUR_CHECKPOINT" in get_raw_text(page, "launch-command")


def test_schedule_is_not_slower_than_fixed_length(client):
    """Drafts take recurrent states, so the search for a schedule leaves out the best fixed D."""
    body = {"model": "Inferact/Qwen3.8-27B-NVFP4", "gpu": "h100-sxm"}
    plan = client.post("/sweep", json=body).json()["series"][0]["plan"]
    assert plan["schedule_speedup"] >= plan["speedup"]


def test_error_has_form_labels_and_suggestions(client):
    page = get_page(client, tensor_parallel="3")
    assert "tensor_parallel" not in get_text(page, "tensor_parallel-error")
    assert "tensor_parallel=2" in list_suggestions(page)


def test_warnings_use_form_labels(client):
    page = submit_form(client, command="vllm serve Qwen/Qwen3-8B --max-num-seqs $LIMIT")
    assert "“Request limit”" in get_text(page, "summary")
    assert "max_requests" not in get_text(page, "summary")


def test_invalid_what_if_fails_only_its_row(client):
    page = get_page(client, kv_heads="2, 7, x", experts="8")
    rows = re.findall(
        r'<th scope="row">([^<]*)</th>\s*<td( colspan="8")?', get_inner_html(page, "what-ifs")
    )
    assert [title for title, error_span in rows if error_span] == [
        "KV heads: 8 → 7",
        "KV heads: 8 → x",
        "Experts: 8",
    ]
    assert (page.status_code, len(rows)) == (200, 5)


def test_model_what_if_uses_recommended_drafter(client):
    page = get_page(client, model="microsoft/phi-4", kv_heads="2", drafter_vocab_size="16,384")
    model_table, drafter_table = get_text(page, "what-ifs").split("As it is")[:2]
    recommended = re.match(r"Use (\w)", get_text(page, "verdict"))[1].lower()
    assert (f"with {recommended}" in model_table.lower(), NOT_TRAINED in model_table) == (
        True,
        False,
    )
    assert NOT_TRAINED in drafter_table
    assert "→ 16,384" in get_text(page, "what-ifs")


def test_charts_at_rate_use_recommended_replica(client):
    body = BODY | {"model": "Qwen/Qwen3-32B", "workload": {"request_rate_per_s": 6}}
    answer = client.post("/recommend", json=body).json()
    page = get_page(client, model="Qwen/Qwen3-32B", request_rate_per_s="6", kv_heads="2")
    size = {"tensor_parallel": answer["deployment"]["tensor_parallel"]}
    sweep_answer = client.post(
        "/sweep", json=BODY | {"model": body["model"], "deployment": size}
    ).json()
    assert f"{answer['recommendation']['speedup']:.2f}×" in get_text(page, "verdict")
    assert f"{answer['recommendation']['speedup']:.2f}×" in get_text(page, "what-ifs")
    assert get_text(page, "range") == sweep_answer["summary"]


def test_server_field_selects_server_of_command(client):
    command = "vllm serve Qwen/Qwen3-8B &\nvllm serve Qwen/Qwen3-32B"
    assert "Qwen/Qwen3-8B, Qwen/Qwen3-32B" in submit_form(client, command=command).text
    page = submit_form(client, command=command, server="Qwen/Qwen3-32B")
    lines = get_raw_text(page, "edited-command").splitlines()
    assert ["--speculative-config" in line for line in lines] == [False, True]


def test_edited_command_keeps_api_key_out_of_shared_text(client):
    body = BODY | {"model": None, "command": COMMAND}
    edited = client.post("/recommend", json=body).json()["launch"]["edited"]
    page = submit_form(client, command=COMMAND.replace("\n", "\r\n"))
    assert (get_raw_text(page, "edited-command"), page.history) == (edited, [])
    assert API_KEY not in get_inner_html(page, "share")
    assert 'class="card assessment optimal"' in submit_form(client, command=edited).text
    assert API_KEY not in get_page(client, command=COMMAND).text


def test_hidden_field_is_omitted_from_link(client):
    page = submit_form(client, source="catalog", command=COMMAND)
    link = "/?model=Qwen/Qwen3-8B&gpu=h100-sxm&concurrency=16#answer"
    assert get_raw_text(page, "link") == f"http://testserver{link}"
    assert get_raw_text(page, "command") == COMMAND


def test_next_run_matches_api(client):
    reason = client.post("/recommend", json=BODY).json()["next_run"]["reason"]
    assert reason in get_text(get_page(client), "next-run")


def test_costs_match_sweep(client):
    prices = {"h100-sxm": 2.5, "l40s": 0.9}
    body = BODY | {"workload": {}, "vary": {"gpu": list(prices)}, "gpu_prices_per_hour": prices}
    answer = client.post("/sweep", json=body).json()
    frontiers = answer["frontiers"]
    page = submit_form(client, gpu_prices_per_hour="h100-sxm: $2.50\r\nL40S 0,9")
    assert get_text(page, "verdict") == format_verdict(answer)
    assert answer["headline"].startswith(frontiers[0]["gpu"])
    for frontier in frontiers:
        assert f"{frontier['at_limit']['cost_per_million_output_tokens']:.3f}" in get_text(
            page, "costs"
        )


def test_trace_percentiles_are_charted(client):
    page = submit_form(client, trace=TRACE, tpot_p99_ms="20")
    assert "· 20 requests ·" in page.text
    p99 = float(re.search(r"p99 is ([\d.]+) ms", get_text(page, "verdict"))[1])
    percentiles, upper_ends = get_text(page, "tpot_ms").split("p99, upper end")
    assert float(percentiles.split()[-1]) == pytest.approx(p99, abs=0.06)
    assert float(upper_ends.split()[-1]) > 1.25 * p99
    assert get_inner_html(page, "percentiles").count("<rect") == 16
    assert "900,90" not in get_inner_html(page, "share")


def test_only_field_parts_become_labels():
    template = "Column {column}: raise {deployment.tensor_parallel}."
    warning = build_warning("baseline_does_not_fit", template, column="tensor_parallel")
    message = MessageFormatter(Form(JOBS["recommend"].layout, CASE)).format_warning(warning)
    assert message == "Column tensor_parallel: raise “GPUs per replica”."


def test_get_and_cross_site_post_cannot_start_simulation(client):
    cross_site_page = client.post(
        "/", data=CASE | {"trace": TRACE}, headers={"Sec-Fetch-Site": "cross-site"}
    )
    for page in (cross_site_page, get_page(client, question="simulate")):
        assert (page.status_code, "press Simulate" in page.text) == (422, True)


def test_diagnosis_matches_api_and_is_not_stored(isolated_client):
    reports = {"baseline": build_vllm_json(speculative=False), "speculative": build_vllm_json()}
    fields = {f"{run}_report": report for run, report in reports.items()}
    page = submit_form(isolated_client, **fields, run_method="eagle3")
    assert isolated_client.get("/observations").json()["total"] == 0
    assert API_KEY not in get_inner_html(page, "answer")
    body = BODY | {"workload": {}, "drafter": {"method": "eagle3"}}
    body |= {run: {"reports": [report]} for run, report in reports.items()}
    stored = isolated_client.post("/observations", json=body).json()
    assert get_text(page, "verdict") == format_verdict(stored["diagnosis"])
