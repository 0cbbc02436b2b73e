"""Each input of a request is used or refused."""

import json

import pytest

from draftwise.advisor.simulate.traces import build_demand
from draftwise.core.errors import DraftwiseError
from draftwise.core.serving.workload import Workload
from draftwise.schema.trace import Trace
from tests.traces.metrics import build_vllm_scrapes

SETUP = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
ARRIVALS_S = [0, 1, 2, 8]
REQUESTS = [{"arrival_s": s, "input_tokens": 1000, "output_tokens": 20} for s in ARRIVALS_S]
WITH_BLOCKS = [request | {"prefix_blocks": [7]} for request in REQUESTS]
SIZED_BLOCKS = json.dumps(
    {"timestamp": 0, "input_length": 99, "output_length": 9, "hash_ids": [1], "block_size": 64}
)
(SCRAPE,) = build_vllm_scrapes([(300, 40)] * 50)
RUN = {"tpot_ms": 7}
EAGLE = {"method": "eagle3"}


def resolve_demand(workload, **trace):
    source = {} if "text" in trace else {"requests": REQUESTS}
    return build_demand(Trace(**source | trace), Workload(**workload))


def test_rate_rescales_trace_arrivals():
    workload, traffic, _ = resolve_demand({"request_rate_per_s": 3})
    assert workload.request_rate_per_s == pytest.approx(3)
    assert [r.arrival_s for r in traffic.trace] == pytest.approx([s / 8 for s in ARRIVALS_S])


def test_total_requests_keeps_first_arrivals():
    workload, traffic, _ = resolve_demand({"total_requests": 3}, requests=REQUESTS[::-1])
    assert [request.arrival_s for request in traffic.trace] == [0, 1, 2]
    assert workload.request_rate_per_s == 1


@pytest.mark.parametrize("time_scale", [0, 1, 4])
def test_default_and_answered_workloads_are_accepted(time_scale):
    expected = resolve_demand({}, time_scale=time_scale).workload
    for workload in (Workload(), expected):
        assert resolve_demand(workload.model_dump(), time_scale=time_scale).workload == expected


def test_simulation_duration_follows_requested_rate(client):
    body = SETUP | {"drafters": [EAGLE], "max_draft_length": 1, "trace": {"requests": REQUESTS}}
    answer = client.post("/simulate", json=body | {"workload": {"request_rate_per_s": 3}}).json()
    assert 1 < answer["baseline"]["duration_s"] < 2


@pytest.mark.parametrize(
    ("workload", "trace", "field"),
    [
        ({"concurrency": 8}, {}, "workload.concurrency"),
        ({"burstiness": 0.5}, {}, "workload.burstiness"),
        ({"input_tokens": 4000}, {}, "workload.input_tokens"),
        ({"output_tokens": 99}, {}, "workload.output_tokens"),
        ({"input_tokens_sd": 99}, {}, "workload.input_tokens_sd"),
        ({"output_tokens_sd": 99}, {}, "workload.output_tokens_sd"),
        ({"total_requests": 5}, {}, "workload.total_requests"),
        ({"request_rate_per_s": 3}, {"time_scale": 2}, "workload.request_rate_per_s"),
        ({"request_rate_per_s": 3}, {"requests": REQUESTS[:1]}, "workload.request_rate_per_s"),
        ({"shared_prefix_tokens": 9}, {"requests": WITH_BLOCKS}, "workload.shared_prefix_tokens"),
        ({}, {"block_tokens": 16}, "trace.block_tokens"),
        ({}, {"text": SIZED_BLOCKS, "block_tokens": 16}, "trace.block_tokens"),
        ({"concurrency": 8}, {"text": SCRAPE, "block_tokens": 16}, "trace.block_tokens"),
        ({"concurrency": 8}, {"text": SCRAPE, "time_scale": 2}, "trace.time_scale"),
        ({"concurrency": 8, "burstiness": 0.5}, {"text": SCRAPE}, "workload.burstiness"),
    ],
)
def test_field_that_trace_overrides_is_refused(workload, trace, field):
    with pytest.raises(DraftwiseError) as raised:
        resolve_demand(workload, **trace)
    assert raised.value.field == field


@pytest.mark.parametrize(
    ("route", "valid", "unused"),
    [
        ("/recommend", SETUP, {"workload": {"burstiness": 0.5}}),
        (
            "/simulate",
            SETUP | {"max_draft_length": 1, "drafters": [EAGLE]},
            {"workload": {"burstiness": 0.5}},
        ),
        (
            "/sweep",
            SETUP | {"drafters": [EAGLE], "vary": {"tensor_parallel": [1, 2], "concurrency": [1]}},
            {"deployment": {"kv_cache_gib": 20}},
        ),
        ("/observations", SETUP | {"baseline": RUN}, {"workload": {"burstiness": 0.5}}),
        (
            "/observations",
            SETUP | {"speculative": RUN, "drafter": EAGLE, "draft_length": 3},
            {"drafter": EAGLE | {"draft_lengths": [5]}},
        ),
        (
            "/replay",
            {
                "methods": ["suffix"],
                "requests": [{"prompt_token_ids": [1], "output_token_ids": [1, 2]}],
            },
            {"max_match_tokens": 4},
        ),
    ],
)
def test_input_without_effect_is_refused(isolated_client, route, valid, unused):
    assert isolated_client.post(route, json=valid).is_success
    assert isolated_client.post(route, json=valid | unused).status_code == 422
