"""Reports under different capture methods, truncation and corruption."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports import read_reports
from tests.reports.synthetic import (
    API_KEY,
    REPORTS_BY_FORMAT,
    build_specdec_configuration,
    read_speculative,
)


def make_line_wrapper(prefix, suffix=""):
    return lambda text: "".join(f"{prefix}{line}{suffix}\n" for line in text.splitlines())


CAPTURES = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last line end": str.rstrip,
    "colour": make_line_wrapper("\x1b[1;36m", "\x1b[0m"),
    "vLLM": make_line_wrapper(
        "\x1b[0;36m(APIServer pid=1)\x1b[0;0m INFO 06-28 00:04:27 [metrics.py:101] "
    ),
    "timestamps": make_line_wrapper("2026-01-05 10:00:00,123 "),
    "kubectl": make_line_wrapper("[pod/server-7d9f/vllm] 2026-01-05T10:00:00.123456789Z "),
    "container runtime": make_line_wrapper("2026-01-05T10:00:00.123+00:00 stdout F "),
    "mpirun": make_line_wrapper("[1,0]<stdout>:"),
    "torchrun": make_line_wrapper("[default0]:"),
    "pdsh": make_line_wrapper("node-1: "),
    "Compose": make_line_wrapper("server-1  | "),
    "journal": make_line_wrapper("Jan  5 10:00:00 gpu-1 python[812]: "),
    "Docker's file": lambda text: "".join(
        json.dumps({"log": line + "\n"}) + "\n" for line in text.splitlines()
    ),
    "Markdown": lambda text: f"My run:\n```\n{text.rstrip()}\n```",
}
REPORTS = [*REPORTS_BY_FORMAT.values(), build_specdec_configuration()]
EDGE_VALUES = [
    "0",
    "-1",
    "1e999",
    "1e-300",
    "NaN",
    "null",
    "true",
    "[]",
    "{}",
    '"x"',
    "9" * 400,
    "0.5",
    "129",
    "٣",
    "",
]
RUNS = st.sampled_from([("eagle3", 3), ("ngram", 3), ("eagle3", 128), (None, None)])


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("name", REPORTS_BY_FORMAT)
def test_capture_method_does_not_change_measurement(name, capture):
    assert read_speculative(CAPTURES[capture](REPORTS_BY_FORMAT[name])) == read_speculative(
        REPORTS_BY_FORMAT[name]
    )


METRICS = ("tpot_ms", "acceptance_length", "per_position", "output_tokens_per_s")


@pytest.mark.parametrize("name", REPORTS_BY_FORMAT)
def test_truncated_report_is_refused_or_keeps_its_values(name):
    text = REPORTS_BY_FORMAT[name].rstrip() if name.endswith("jsonl") else REPORTS_BY_FORMAT[name]
    expected = read_speculative(text).model_dump(include=set(METRICS), exclude_none=True)
    compared = set()
    for length in range(len(text)):
        try:
            truncated = read_speculative(text[:length])
        except InvalidInputError:
            continue
        assert not text.startswith(("{", "[\n")), f"JSON was accepted at length {length}"
        for metric, value in truncated.model_dump(include=set(METRICS), exclude_none=True).items():
            assert value == pytest.approx(expected[metric], rel=0.01), (length, metric)
            compared.add(metric)
    assert expected
    assert compared == (set() if text.startswith(("{", "[\n")) else set(expected))


@st.composite
def draw_corrupted_report(draw):
    pieces = re.split(r"(\d[\d.]*(?:e\+\d+)?|\n)", draw(st.sampled_from(REPORTS)))
    for _ in range(draw(st.integers(0, 3))):
        pieces[draw(st.integers(0, len(pieces) - 1))] = draw(
            st.sampled_from(EDGE_VALUES) | st.text(max_size=3)
        )
    return "".join(pieces)


@settings(max_examples=1000)
@given(st.lists(draw_corrupted_report() | st.text(), max_size=3), RUNS)
def test_arbitrary_text_gives_measurement_or_input_error(texts, run):
    method, draft_length = run
    try:
        measurement = read_reports(texts, method=method, draft_length=draft_length)
    except InvalidInputError as error:
        output = f"{error.field} {error}"
    else:
        output = f"reports {measurement.model_dump_json()}"
        assert (measurement.acceptance_length or 1) <= 1 + (draft_length or 0)
    assert output.startswith("reports")
    assert API_KEY not in output


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "[\n"),
        ("", '{"a":'),
        ("", "\x1b[1"),
        ("", "(a) "),
        ("Serving Benchmark Result\n", "= "),
        ("SpecDecoding metrics: Per-position acceptance rate: ", "0.100, "),
        ("vllm:generation_tokens_total{", 'a="\\"",'),
    ],
)
def test_megabyte_of_repeated_text_is_refused(start, unit):
    with pytest.raises(InvalidInputError):
        read_speculative(start + unit * (2**20 // len(unit)))
