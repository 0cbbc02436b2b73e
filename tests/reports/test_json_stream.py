"""Reports, traces and request logs read the same JSON streams, and refuse the same ones."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftwise.core.errors import InvalidInputError
from draftwise.formats.json_stream import JsonStreamError, iter_json_objects
from draftwise.formats.reports import read_reports
from draftwise.formats.request_logs.records import iter_log_records
from draftwise.formats.traces import read_trace
from tests.reports import synthetic

# `A` and `B` stand for two objects. Each template has the line numbers on which they start.
VALID_TEMPLATES = {
    "AB": (1, 1),
    "A B": (1, 1),
    "A,B": (1, 1),
    "A\nB\n": (1, 2),
    "A,\n\nB,\n": (1, 3),
    "A\n,B": (1, 2),
    "[A,B]": (1, 1),
    "[\n A,\n B,\n]": (2, 3),
    "[A][B]": (1, 1),
    "[A],B": (1, 1),
    "[[A],\n[B]]": (1, 2),
    "A\ufeffB": (1, 1),
    "# first\nA\n// second\nB": (2, 4),
    "```json\nA\nB\n```": (2, 3),
    "A\n```B```": (1, 2),
}
# Each has the line of the error, and whether more text could have completed it.
INVALID_TEMPLATES = {
    'A\n{"a": 1': (2, True),
    'A\n{"a": "a long unterminated string': (2, True),
    "A\n{": (2, True),
    "A\n[": (2, True),
    "\n[A,\nB": (2, True),
    "[A,\n7,\nB]": (2, False),
    'A\n{"a": None}\nB': (2, False),
    '{"a": 1\nA\nB': (1, False),
    "A\n" + '{"a":' * 100_000: (2, False),
}


def fill_template(template, first, second):
    return template.translate({ord("A"): json.dumps(first), ord("B"): json.dumps(second)})


def read_trace_values(template):
    text = fill_template(template, {"in": 1, "out": 9}, {"in": 2, "out": 9})
    return [request.input_tokens for request in read_trace(text, 512).requests]


def read_request_log_values(template):
    text = fill_template(template, {"id": 1}, {"id": 2})
    return [record.fields["id"] for record in iter_log_records(text, "log.jsonl")]


def read_report_values(template):
    """Select each of the two runs by its concurrency, and return their TPOTs."""
    runs = [synthetic.RUN | {"max_concurrency": value, "mean_tpot_ms": value} for value in (1, 2)]
    text = fill_template(template, *runs)
    return [
        read_reports([text], method=None, draft_length=None, concurrency=value).tpot_ms
        for value in (1, 2)
    ]


READERS = [read_trace_values, read_request_log_values, read_report_values]


@pytest.mark.parametrize("template", VALID_TEMPLATES)
def test_objects_have_their_values_and_line_numbers(template):
    objects = [{"a": 1, "text": "],#{"}, {"a": 2, "list": [{"b": 3}]}]
    expected = list(zip(VALID_TEMPLATES[template], objects, strict=True))
    assert list(iter_json_objects(fill_template(template, *objects))) == expected


@pytest.mark.parametrize("read_values", READERS)
@pytest.mark.parametrize("template", VALID_TEMPLATES)
def test_every_reader_returns_both_objects(template, read_values):
    assert read_values(template) == [1, 2]


@pytest.mark.parametrize("skip_free_text", [False, True])
@pytest.mark.parametrize("template", INVALID_TEMPLATES, ids=lambda template: template[:20])
def test_error_has_line_number_and_truncation_flag(template, skip_free_text):
    text = fill_template(template, {"first": 1}, {"second": 2})
    with pytest.raises(JsonStreamError) as raised:
        list(iter_json_objects(text, skip_free_text=skip_free_text))
    assert (raised.value.line, raised.value.is_truncated) == INVALID_TEMPLATES[template]


@pytest.mark.parametrize("read_values", READERS)
@pytest.mark.parametrize("template", INVALID_TEMPLATES, ids=lambda template: template[:20])
def test_every_reader_refuses_invalid_stream_with_line_number(template, read_values):
    with pytest.raises(InvalidInputError, match=rf"[Ll]ine {INVALID_TEMPLATES[template][0]}\b"):
        read_values(template)


@pytest.mark.parametrize("template", ["A\nnote\nB", "A; B", "A]\nB", "[INFO] up\n[A]\n[1] x\n,B"])
def test_free_text_is_skipped_in_reports_only(template):
    assert read_report_values(template) == [1, 2]
    for read_values in (read_trace_values, read_request_log_values):
        with pytest.raises(InvalidInputError):
            read_values(template)


def test_object_within_line_of_free_text_is_not_a_record():
    text = 'started with --config {"a": 1}\n{"a": 2}'
    assert list(iter_json_objects(text, skip_free_text=True)) == [(2, {"a": 2})]


def test_malformed_json_line_in_server_log_does_not_hide_later_result():
    log = synthetic.build_vllm_acceptance_line() + '{"prompt": None}\n'
    assert synthetic.read_speculative(log).acceptance_length == 2
    with pytest.raises(InvalidInputError, match=r"line 2\b"):
        synthetic.read_speculative(log + synthetic.build_vllm_json())


def test_truncated_request_log_keeps_complete_records():
    text = '[{"id": 1},\n{"id": 2, "ok": false, "text": "\\u00e9"}]'
    for length in range(len('[{"id": 1}'), len(text) - 1):
        records = iter_log_records(text[:length], "log.json", is_truncated=True)
        assert [record.fields for record in records] == [{"id": 1}], length


TEXTS = st.text('a"\\\n{}[],#`', max_size=5)
OBJECTS = st.dictionaries(TEXTS, st.integers() | TEXTS, min_size=1, max_size=3)


@given(
    objects=st.lists(OBJECTS, min_size=1, max_size=4),
    separator=st.sampled_from(["", " ", ",", "\n", ",\n", "\n,"]),
    indent=st.sampled_from([None, 2]),
    wrapper=st.sampled_from(["{}", "[{}]"]),
    skip_free_text=st.booleans(),
)
def test_serialized_objects_round_trip(objects, separator, indent, wrapper, skip_free_text):
    text = wrapper.format(separator.join(json.dumps(value, indent=indent) for value in objects))
    assert [value for _, value in iter_json_objects(text, skip_free_text=skip_free_text)] == objects
