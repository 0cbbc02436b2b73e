"""Errors for unusable synthetic reports: each has the cause and index, and no report text."""

import pytest

from draftwise.core.errors import InvalidInputError
from tests.reports import synthetic
from tests.reports.synthetic import REPORTS_BY_FORMAT, read_baseline, read_speculative

SPECULATIVE = list(synthetic.WITH_ACCEPTANCE)
WITHOUT_D = ("sglang_bench_console", "trtllm_bench_console")
SCRAPE, RESULT = synthetic.build_vllm_scrape(), synthetic.build_vllm_json()

ERROR_CASES = {
    "prose": ([RESULT, f"export KEY={synthetic.API_KEY}"], "format is unknown"),
    "other JSON": ([f'{{"{synthetic.API_KEY}": 1}}'], "format is unknown"),
    "blank": ([" \n"], "is empty"),
    "half a JSON object": ([RESULT[:-40]], "cut off"),
    "half a second JSONL line": (
        [synthetic.build_sglang_jsonl() + synthetic.build_sglang_jsonl()[:99]],
        "cut off",
    ),
    "half a table": ([synthetic.VLLM_CONSOLE.partition("Drafts")[0]], "cut off"),
    "a table without a position": (
        [synthetic.drop_lines_containing("Position 1", synthetic.VLLM_CONSOLE)],
        "position is missing",
    ),
    "half a vLLM line": (
        [synthetic.build_vllm_acceptance_line() + synthetic.build_vllm_acceptance_line()[:-40]],
        "line 2 are incomplete",
    ),
    "half an SGLang line": ([synthetic.build_sglang_decode_line()[:-60]], "line 1 are incomplete"),
    "half a counter's value": ([SCRAPE[:-4]], "middle of a line"),
    "half a label": ([SCRAPE[:-12] + "\n"], "not a Prometheus sample"),
    "a scrape without its last position": (
        [synthetic.drop_lines_containing('position="2"', SCRAPE)],
        "do not add up",
    ),
    "a scrape without a counter": (
        [synthetic.drop_lines_containing("accepted_tokens_total", SCRAPE)],
        "cut off",
    ),
    "a later scrape without a series": (
        [SCRAPE, synthetic.drop_lines_containing("generation", synthetic.build_vllm_scrape(9))],
        "different series",
    ),
    "a restart": ([SCRAPE, synthetic.build_vllm_scrape(2, started=1.8e9)], "reset"),
    "a counter that fell": (
        [synthetic.build_vllm_scrape(2), synthetic.build_vllm_scrape(3, generated=1000)],
        "reset",
    ),
    "one scrape twice": ([SCRAPE, SCRAPE], "No counter moved"),
    "two scrapes in a text": ([SCRAPE + synthetic.build_vllm_scrape(2)], "several runs"),
    "two models": (
        [synthetic.build_vllm_scrape(engines=2).replace('"1",model_name="', '"1",model_name="x')],
        "several runs",
    ),
    "two results": (
        [synthetic.build_sglang_jsonl() + synthetic.build_sglang_jsonl(accept_length=2.2)],
        "several runs",
    ),
    "very many results": ([(RESULT + "\n") * 1001], "several runs"),
    "two results joined by cat": (
        [RESULT + synthetic.build_vllm_json(mean_tpot_ms=6)],
        "several runs",
    ),
    "two entries": ([synthetic.build_specdec_acceptance(runs=2)], "several runs"),
    "two tables": (
        [synthetic.VLLM_CONSOLE + synthetic.VLLM_CONSOLE.replace("5.00", "6.00")],
        "several runs",
    ),
    "two launches": (
        [synthetic.build_vllm_startup_line(None) + REPORTS_BY_FORMAT["vllm_log"]],
        "several runs",
    ),
    "two draft lengths": (
        [
            synthetic.build_vllm_acceptance_line()
            + synthetic.build_vllm_acceptance_line(rates=(0.5,))
        ],
        "several runs",
    ),
    "another TPOT": (
        [RESULT, synthetic.build_vllm_json(mean_tpot_ms=6)],
        "contradict each other.*tpot_ms",
    ),
    "another load": (
        [RESULT, synthetic.build_specdec_configuration(concurrency=32)],
        "contradict each other.*concurrency",
    ),
    "another AL": (
        [
            synthetic.build_vllm_json(spec_decode_accepted_tokens=2000),
            SCRAPE,
            synthetic.build_vllm_scrape(2),
        ],
        "contradict each other",
    ),
    "another method": (
        [synthetic.build_vllm_startup_line("dflash") + synthetic.build_vllm_acceptance_line()],
        "method dflash, but eagle3",
    ),
    "a baseline's result": ([synthetic.build_sglang_jsonl(None, None)], "without speculation"),
    "a baseline's scrape": (
        [synthetic.drop_lines_containing("spec_decode", SCRAPE)],
        "without speculation",
    ),
    "a baseline's log": ([synthetic.build_sglang_decode_line(length=None)], "without speculation"),
    "no requests": ([synthetic.build_vllm_json(completed=0, failed=10)], "completed no requests"),
    "an idle server": ([synthetic.build_vllm_scrape(runs=0)], "no usable metric"),
    "only a configuration": ([synthetic.build_specdec_configuration()], "no usable metric"),
    "text for a number": (
        [synthetic.build_vllm_json(mean_tpot_ms=synthetic.API_KEY)],
        '"mean_tpot_ms" is not a plain number',
    ),
    "a decimal comma": ([synthetic.VLLM_CONSOLE.replace("5.00", "5,00")], "not a plain number"),
    "an infinite value": (
        [synthetic.build_vllm_json(output_throughput=float("inf"))],
        "not a plain number",
    ),
    "percent for fractions": (
        [synthetic.build_vllm_json(spec_decode_per_position_acceptance_rates=[60, 30, 10])],
        "impossible",
    ),
    "more accepted than drafted": (
        [synthetic.build_vllm_json(spec_decode_accepted_tokens=3001)],
        "more accepted",
    ),
    "an AL under one": (
        [RESULT, synthetic.build_sglang_jsonl(accept_length=0.5)],
        "impossible value of acceptance_length",
    ),
}


@pytest.mark.parametrize("case", ERROR_CASES)
def test_error_has_cause_and_report_index(case):
    texts, cause = ERROR_CASES[case]
    with pytest.raises(InvalidInputError, match=cause) as raised:
        read_speculative(*texts)
    assert raised.value.field == f"reports.{len(texts) - 1}"
    assert synthetic.API_KEY not in str(raised.value)


@pytest.mark.parametrize("name", SPECULATIVE)
def test_speculative_report_is_refused_as_baseline(name):
    with pytest.raises(InvalidInputError, match="given as the baseline"):
        read_baseline(REPORTS_BY_FORMAT[name])


@pytest.mark.parametrize("name", [name for name in SPECULATIVE if name not in WITHOUT_D])
def test_too_short_draft_length_is_refused(name):
    with pytest.raises(InvalidInputError, match="contradicts the given draft length of 2"):
        read_speculative(REPORTS_BY_FORMAT[name], draft_length=2)


@pytest.mark.parametrize(
    "name", [name for name in SPECULATIVE if not name.startswith((*WITHOUT_D, "specdec"))]
)
def test_draft_length_including_bonus_token_is_refused(name):
    with pytest.raises(InvalidInputError, match=r"a draft length of 3\b.*contradicts"):
        read_speculative(REPORTS_BY_FORMAT[name], draft_length=4)


def test_al_above_one_plus_draft_length_is_refused():
    with pytest.raises(InvalidInputError, match=r"acceptance length of 4\.50"):
        read_speculative(synthetic.SGLANG_CONSOLE.replace("2.00", "4.50"))


def test_uncorrectable_ngram_report_alone_is_refused():
    with pytest.raises(InvalidInputError, match="count of generated tokens"):
        read_speculative(synthetic.build_vllm_acceptance_line(), method="ngram")
