import json
import re

import pytest

from draftwise.advisor.simulate.traces import build_demand
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.workload import Workload
from draftwise.formats.traces import read_trace
from draftwise.schema.trace import Trace
from tests.published_data import PUBLISHED_DATA

TRACE_DIRECTORY = PUBLISHED_DATA / "traces"
HEADER = "arrival_s,input_tokens,output_tokens\n"


def parse_demand(text, **fields):
    return build_demand(Trace(text=text, **fields), Workload())


def parse_requests(text):
    return [(round(item[0], 6), *item[1:3]) for item in parse_demand(text).traffic.trace]


def build_session(*entries):
    return json.dumps({"block_size": 64, "hash_id_scope": "local", "requests": entries}) + "\n"


def build_turn(t, *blocks):
    return {"t": t, "type": "n", "in": 64 * len(blocks), "out": 9, "hash_ids": blocks}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0.5,1374,44\n62,20,1109\n",
        HEADER + "62,20,1109\n0.5,1374,44",
        "\ufeff" + HEADER.replace("\n", "\r\n") + '0.5,"1,374",44\r\n,,\r\n62,20,"1,109"\r\n',
        "Load test\n\nArrival (ms);Input tokens;Output tokens\n500;1.374;44\n62000;20;1.109",
        "Time [s];Prompt length;Completion tokens\n0,5;1374;44\n62;20;1109\nTotal;1394;1153",
        "time_min\tISL\tOSL\tnote\nmin\ttokens\ttokens\n1\t1374.0\t44\thi\n2.025\t20\t1109",
        HEADER + "5E-01,1.374E+03,44\n62,2.0E+01,1109",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 23:59:46.6805900,1374,44\n"
        "2023-11-17 00:00:48.1805900,20,1109",
        "time,in,out\n2024-05-10T02:00:00+02:00,1374,44\n2024-05-10T00:01:01.5Z,20,1109",
        "Date;Time;In;Out\n01.02.2024;23:59:00,0;1374;44\n02.02.2024;00:00:01,5;20;1109",
        "time,in,out\n1/2/2024 11:59:00 AM,1374,44\n1/2/2024 12:00:01.5 PM,20,1109",
        "time,in,out\n9:59:00,1374,44\n10:00:01.5,20,1109",
        "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
        "5,A,1374,44,1418,API log\n66.5,A,20,1109,1129,API log",
        '{"timestamp": 1000, "input_length": 1374, "output_length": 44, "hash_ids": [0, 1, 2]}\n'
        '{"timestamp": 62500, "input_length": 20, "output_length": 1109, "hash_ids": [3]}\n',
        '[{"startTime": 1700000000000, "prompt_tokens": 1374, "completion_tokens": 44},\n'
        ' {"startTime": 1700000061500, "prompt_tokens": 20, "completion_tokens": 1109}]',
    ],
)
def test_all_trace_formats_give_same_requests(text):
    assert parse_requests(text) == [(0, 1374, 44), (61.5, 20, 1109)]
    assert {item.code for item in parse_demand(text).warnings} <= {"trace_columns_ignored"}


def test_failed_requests_are_dropped_with_warning():
    text = HEADER + "0,10,5\n1,10,0\n2,0,0\n3,10,\n4,20,5\n"
    assert parse_requests(text) == [(0, 10, 5), (4, 20, 5)]
    (warning,) = parse_demand(text).warnings
    assert warning.code == "trace_rows_left_out"
    # The dropped count, the total count, and the line of the first dropped row.
    assert re.findall(r"\d+", warning.message) == ["3", "5", "3"]


def test_trace_without_times_is_one_offline_batch():
    workload, _, (warning,) = parse_demand("prompt_tokens,output_tokens\n10,100\n30,300")
    assert (workload.concurrency, workload.total_requests, workload.output_tokens_sd) == (2, 2, 100)
    assert warning.code == "trace_without_times"


def test_local_block_ids_are_scoped_to_session():
    one = build_session(build_turn(0, 1, 2), build_turn(10, 1, 2, 3, 4))
    for text in (one, one + one):
        workload, traffic, _ = parse_demand(text)
        assert (workload.prefix_cache_hit_rate, traffic.block_tokens) == (2 / 6, 64)


@pytest.mark.parametrize("subagent_times", [(0, 5), (100, 105)], ids=["restarted", "the session's"])
def test_subagent_arrival_times_with_either_clock(subagent_times):
    subagent = {
        "t": 100,
        "type": "subagent",
        "requests": [build_turn(t, 7) for t in subagent_times],
    }
    text = build_session(build_turn(0, 1), subagent, build_turn(103, 1, 2))
    assert [item[0] for item in parse_requests(text)] == [0, 100, 103, 105]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b,c\n1,2,3", "Name the columns"),
        (HEADER, "header but no requests"),
        (HEADER + "0,10,0", "no request with both"),
        (HEADER + "0,10,5\n1,ten,5", "Line 3: input_tokens is 'ten'"),
        (HEADER + "0,10,-5", "Line 2: output_tokens is '-5'"),
        (HEADER + "0.5,10.25,5", "Line 2: input_tokens is '10.25'"),
        (HEADER + "0,10,5\n#REF!,10,5", "Line 3: arrival_s is '#REF!'"),
        (HEADER + "0,10,5\n,10,5", "Line 3: arrival_s is empty"),
        (HEADER + "0,10,5\n1e999,10,5", "Line 3: arrival_s is '1e999'"),
        (HEADER + "0,10,5\n1700000000,10,5", "Line 3: arrival_s is over a year"),
        (HEADER + "0,10,5\n1,10", "Line 3 has 2 cells"),
        (HEADER + "0,1,374,5", "Line 2 has 4 cells"),
        ("arrival_s;in;out\n1,500;10;5", "Line 2: arrival_s is 1,500, where the mark"),
        ("timestamp,input_length,output_length\n5,10,5", "Line 2: .* its unit is unknown"),
        ("time,in,out\n1/2/2024 9:00:00,1,1\n2/2/2024 9:00:00,1,1", "Line 3: .* the month first"),
        ("time,in,out\n23:59:59,1,1\n0:00:01,1,1", "Line 3: .* another day"),
        ("time,in,out\n17:04.0,1,1", "Line 2: time is '17:04.0'"),
        ("arrival_s,input_tokens,prompt_tokens,out\n0,1,1,1", "Line 1 has both"),
        ('{"in": 1, "out": 1}\n\n{"in": 1, "ou', "Line 3 starts an invalid JSON record"),
        ('{"in": 1, "out": 1}\n{"in": 1}', "Line 2 has no length of the output"),
        ('{"in": 1, "out": true}', "Line 1: out is 'True'"),
        ('{"in": 600, "out": 1, "hash_ids": [1, 2, 3]}', "Line 1: .* Set block_tokens"),
        ('{"in": 600, "out": 1, "hash_ids": ["a"]}', "Line 1: hash_ids must be a list"),
        (
            build_session(build_turn(0, 1), {"t": 1, "requests": [{"t": 0}]}),
            "Line 1, request 2.1 has no",
        ),
        (build_session({"requests": [build_turn(0, 1)]}), "request 1: a subagent"),
        ('{"a":' * 100_000, "Line 1 starts an invalid JSON record"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_trace_error_has_line_and_cause(text, expected):
    with pytest.raises(InvalidInputError, match=expected) as raised:
        parse_demand(text)
    assert raised.value.field == "trace.text"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,bad,1\n" * 4,
        HEADER + "bad,1,1\n" * 4,
        '{"in": "bad"}\n' * 4,
        build_session(*[build_turn(0, 1)] * 4),
    ],
    ids=["sheet", "words first", "lines", "session"],
)
def test_request_limit_is_checked_before_cells(text, monkeypatch):
    monkeypatch.setattr("draftwise.formats.traces.rows.MAX_TRACE_REQUESTS", 3)
    with pytest.raises(InvalidInputError, match="past the limit of 3 requests"):
        parse_demand(text)


@pytest.mark.published_data("traces")
def test_published_traces_are_read_completely():
    def read_published(name):
        return parse_demand((TRACE_DIRECTORY / name).read_text()).traffic.trace

    assert len(read_published("azure_2023_conv.csv")) == 1999
    assert len({item.arrival_s for item in read_published("mooncake_conversation.jsonl")}) == 224
    agents = read_published("weka_trace_0291_subagent.json")
    totals = json.loads((TRACE_DIRECTORY / "weka_trace_0291_subagent.json").read_text())["totals"]
    assert sum(item.output_tokens for item in agents) == totals["combined_tokens"]["output"]


def test_garbled_time_unit_is_refused():
    saved = "Time (µs),input_tokens,output_tokens\n0,10,5\n500,10,5\n".encode("cp1252")
    with pytest.raises(InvalidInputError, match="unit cannot be read"):
        parse_demand(saved.decode(errors="replace"))


def test_ignored_columns_are_listed_in_warning():
    log = read_trace("arrival_s,input_tokens,output_tokens,prefix\n0,10,5,7\n", 512)
    assert [item.code for item in log.warnings] == ["trace_columns_ignored"]
    assert "'prefix'" in log.warnings[0].message


def test_requests_to_several_models_are_kept_with_warning():
    log = read_trace("arrival_s,in,out,model\n0,10,5,a\n1,20,5,b\n", 512)
    assert [request.input_tokens for request in log.requests] == [10, 20]
    assert [warning.code for warning in log.warnings] == ["trace_of_several_models"]
