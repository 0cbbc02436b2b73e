"""The conventions of each report format, on synthetic reports."""

import json
from itertools import permutations

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports import read_reports
from draftwise.formats.reports.run_matching import UNCOUNTED_MISSES_NOTE
from tests.reports import synthetic
from tests.reports.synthetic import REPORTS_BY_FORMAT, read_baseline, read_speculative

RATES = pytest.approx((0.6, 0.3, 0.1))


@pytest.mark.parametrize("name", REPORTS_BY_FORMAT)
def test_format_is_detected_and_its_text_is_not_kept(name):
    measurement = read_speculative(REPORTS_BY_FORMAT[name])
    assert measurement.formats == (name,)
    assert synthetic.API_KEY not in measurement.model_dump_json()


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in REPORTS_BY_FORMAT
        if not name.endswith(("_log", "acceptance", "throughput_console"))
    ],
)
def test_tpot_is_not_inter_chunk_latency(name):
    assert read_speculative(REPORTS_BY_FORMAT[name]).tpot_ms == pytest.approx(5)


@pytest.mark.parametrize(
    "name", [name for name in synthetic.WITH_ACCEPTANCE if not name.startswith("trtllm")]
)
def test_acceptance_length_and_steps_match_across_formats(name):
    measurement = read_speculative(REPORTS_BY_FORMAT[name])
    assert (measurement.acceptance_length, measurement.steps) == (pytest.approx(2), 1000)


@pytest.mark.parametrize(
    "name", [name for name in synthetic.WITH_ACCEPTANCE if name.startswith(("vllm", "specdec"))]
)
def test_per_position_rates_are_unconditional(name):
    assert read_speculative(REPORTS_BY_FORMAT[name]).per_position == RATES


@pytest.mark.parametrize(
    "text", [synthetic.build_vllm_json(), synthetic.VLLM_CONSOLE, synthetic.build_sglang_jsonl()]
)
def test_benchmark_load_fields(text):
    run = read_speculative(text)
    assert (run.concurrency, run.input_tokens, run.output_tokens, run.output_tokens_per_s) == (
        4,
        100,
        201,
        750,
    )


def test_sglang_uses_measured_concurrency_without_limit():
    assert read_speculative(synthetic.SGLANG_CONSOLE).concurrency == 3.9


def test_vllm_result_without_speculation_keys():
    run = read_speculative(synthetic.build_vllm_json(speculative=False))
    assert (run.tpot_ms, run.acceptance_length, run.draft_length) == (5, None, None)


def test_itl_does_not_replace_missing_tpot():
    assert read_speculative(synthetic.build_vllm_json(mean_tpot_ms=None)).tpot_ms is None


def test_scrapes_merge_with_benchmark_in_any_order():
    texts = (
        synthetic.build_vllm_scrape(runs=2),
        synthetic.build_vllm_scrape(runs=5),
        synthetic.build_vllm_json(speculative=False, mean_tpot_ms=5.5),
    )
    (run,) = {read_speculative(*order).model_dump_json() for order in permutations(texts)}
    assert [json.loads(run)[name] for name in ("steps", "acceptance_length", "tpot_ms")] == [
        3000,
        2,
        5.5,
    ]


def test_counters_are_summed_over_engines():
    run = read_speculative(synthetic.build_vllm_scrape(engines=3))
    assert (run.steps, run.per_position) == (3000, RATES)


def test_scheduled_rates_are_divided_by_verified_counts():
    assert read_speculative(
        synthetic.build_vllm_scrape(verified=(1000, 600, 400))
    ).per_position == pytest.approx((0.6, 0.5, 0.25))


def test_old_vllm_step_time_is_converted_to_tpot():
    scrape = synthetic.drop_lines_containing("request_time", synthetic.build_vllm_scrape()).replace(
        "inter_token_latency", "time_per_output_token"
    )
    assert read_speculative(scrape).tpot_ms == pytest.approx(5)


def test_sglang_counters_may_be_absent_from_first_scrape():
    assert (
        read_speculative(
            synthetic.build_sglang_scrape(runs=2), synthetic.build_sglang_scrape(runs=0)
        ).steps
        == 2000
    )


def test_sglang_gauge_is_averaged_over_nonzero_ranks():
    run = read_speculative(synthetic.build_sglang_scrape(runs=0))
    assert (run.acceptance_length, run.steps, run.draft_length) == (pytest.approx(2.6), None, 3)


def test_scrape_counters_override_sglang_cumulative_al():
    run = read_speculative(
        synthetic.build_sglang_jsonl(accept_length=3.0),
        synthetic.build_sglang_scrape(1),
        synthetic.build_sglang_scrape(2),
    )
    assert run.acceptance_length == 2
    assert any("3.00" in note for note in run.notes)


def test_vllm_log_lines_are_weighted_by_steps():
    run = read_speculative(
        synthetic.build_vllm_acceptance_line(900, (0.5, 0.0, 0.0))
        + synthetic.build_vllm_acceptance_line(100, (1.0, 1.0, 1.0))
    )
    assert (run.acceptance_length, run.per_position, run.steps) == (
        1.75,
        pytest.approx((0.55, 0.1, 0.1)),
        1000,
    )


def test_old_vllm_log_field_order():
    line = (
        "SpecDecoding metrics: Draft acceptance rate: 33.3%, Mean acceptance length: 2.00,"
        " Accepted: 1000 tokens, Drafted: 3000 tokens, Per-position acceptance rate: 0.600, 0.300,"
        " 0.100"
    )
    assert read_speculative(line).per_position == RATES


def test_sglang_log_lines_are_weighted_by_running_requests():
    start = "server_args={'decode_log_interval': 10, 'speculative_algorithm': 'EAGLE3'}\n"
    run = read_speculative(
        start
        + synthetic.build_sglang_decode_line(9, 1.5)
        + synthetic.build_sglang_decode_line(1, 4.0)
    )
    assert (run.acceptance_length, run.steps, run.method) == (1.75, 100, "eagle3")


def test_old_sglang_accept_rate_includes_bonus_token():
    assert (
        read_speculative(synthetic.build_sglang_decode_line(length=2.0, rate=0.5)).draft_length == 3
    )


def test_log_throughput_sums_engines_at_full_load():
    load = [(100, 4), (700, 4), (800, 4), (750, 4), (300, 1)]
    run = read_baseline(
        "".join(
            synthetic.build_vllm_throughput_line(*interval, engine)
            for interval in load
            for engine in (0, 1)
        )
    )
    assert (run.output_tokens_per_s, run.concurrency) == (1500, 8)


def test_sglang_throughput_is_weighted_by_time():
    log = "".join(
        synthetic.build_sglang_decode_line(length=None, tokens_per_s=rate)
        for rate in (1, 600, 500, 150)
    )
    assert read_baseline(log).output_tokens_per_s == pytest.approx(
        3 / (1 / 600 + 1 / 500 + 1 / 150)
    )


def test_log_and_console_table_in_one_text():
    run = read_speculative(REPORTS_BY_FORMAT["vllm_log"] + synthetic.VLLM_CONSOLE)
    assert (run.method, run.tpot_ms) == ("eagle3", 5)


def test_synthetic_rejection_sampling_sets_forced_acceptance():
    arguments = (
        "non-default args: {'speculative_config': {'rejection_sample_method': 'synthetic'}}\n"
    )
    assert [
        read_speculative(start + synthetic.build_vllm_acceptance_line()).forced_acceptance
        for start in (arguments, "")
    ] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("method", "arguments", "draft_length"),
    [
        ("mtp", {"algorithm": "EAGLE"}, 3),
        ("dflash", {"algorithm": "DFLASH", "num_steps": 1, "num_draft_tokens": 16}, 15),
        (
            "dspark",
            {
                "algorithm": "DSPARK",
                "num_steps": 1,
                "num_draft_tokens": None,
                "dspark_block_size": 7,
            },
            7,
        ),
        ("eagle3", {"num_steps": 5, "eagle_topk": 4, "num_draft_tokens": 8}, None),
    ],
)
def test_sglang_arguments_give_method_and_draft_length(method, arguments, draft_length):
    run = read_speculative(
        synthetic.build_sglang_jsonl(**arguments), method=method, draft_length=None
    )
    assert (run.method, run.draft_length) == (method, draft_length)


def test_matching_run_is_selected_from_file():
    runs = (
        synthetic.build_sglang_jsonl(None, None)
        + synthetic.build_sglang_jsonl()
        + synthetic.build_sglang_jsonl(accept_length=2.4, num_draft_tokens=6)
    )
    lengths = [
        run.acceptance_length
        for run in (
            read_baseline(runs),
            read_speculative(runs),
            read_speculative(runs, draft_length=5),
        )
    ]
    assert lengths == [None, 2.0, 2.4]


def test_trtllm_draft_length_and_steps_are_inferred():
    run = read_speculative(synthetic.build_trtllm_json(), draft_length=None)
    assert (run.draft_length, run.steps, run.acceptance_length) == (3, 1000, 2.05)
    assert any("2.010" in note for note in run.notes)


def test_old_trtllm_acceptance_key():
    report = synthetic.build_trtllm_json(
        acceptance_length=None, draft_acceptance_rate=None, acceptance=2.2
    )
    assert read_speculative(report).acceptance_length == 2.2


def test_specdec_bench_files_merge_into_one_run():
    run = read_speculative(
        synthetic.build_specdec_acceptance(),
        synthetic.SPECDEC_TIMING,
        synthetic.build_specdec_configuration(),
    )
    assert run.acceptance_by_domain == {"coding": 2.6, "roleplay": 1.6}
    assert (run.method, run.draft_length, run.concurrency, run.output_tokens_per_s) == (
        "eagle3",
        3,
        4,
        750,
    )


def test_histogram_gap_keeps_positions():
    assert read_speculative(
        synthetic.build_specdec_acceptance({"1": 500, "4": 500})
    ).per_position == (0.5, 0.5, 0.5)


def test_specdec_bench_baseline_has_no_acceptance():
    run = read_baseline(synthetic.build_specdec_acceptance({"1": 2010}), synthetic.SPECDEC_TIMING)
    assert (run.acceptance_length, run.tpot_ms) == (None, pytest.approx(5))


@pytest.mark.parametrize(("engine", "draft_length"), [("VLLM", 8), ("SGLANG", 7)])
def test_dflash_block_size_convention_by_engine(engine, draft_length):
    configuration = synthetic.build_specdec_configuration(
        speculative_algorithm="DFLASH", block_size=8, engine=engine
    )
    assert (
        read_speculative(
            configuration, synthetic.SPECDEC_TIMING, method="dflash", draft_length=None
        ).draft_length
        == draft_length
    )


@pytest.mark.parametrize(
    "text",
    [
        synthetic.build_vllm_json(total_output_tokens=5010),
        synthetic.build_vllm_scrape(generated=5010),
        synthetic.build_vllm_throughput_line(500) + synthetic.build_vllm_acceptance_line(),
    ],
)
def test_ngram_steps_without_match_are_restored(text):
    """Of 5,000 decoded tokens 1,000 were drafts, so there were 4,000 steps and not 1,000."""
    run = read_speculative(text, method="ngram")
    assert (run.acceptance_length, run.steps, run.per_position) == (
        1.25,
        4000,
        pytest.approx((0.15, 0.075, 0.025)),
    )


def test_interval_after_pause_does_not_skew_restored_steps():
    interval = synthetic.build_vllm_throughput_line(500)
    log = (
        interval
        + synthetic.build_vllm_acceptance_line(seconds=60)
        + interval
        + synthetic.build_vllm_acceptance_line()
    )
    assert read_speculative(log, method="suffix").acceptance_length == 1.25


def test_uncorrectable_ngram_acceptance_is_dropped():
    run = read_speculative(
        synthetic.build_vllm_acceptance_line(),
        synthetic.build_vllm_json(speculative=False),
        method="ngram",
    )
    assert (run.acceptance_length, run.per_position, run.tpot_ms) == (None, None, 5)
    assert UNCOUNTED_MISSES_NOTE in run.notes


def test_newer_vllm_ngram_steps_need_no_correction():
    assert (
        read_speculative(
            synthetic.build_vllm_acceptance_line(verified="Verified: 3000 tokens, "), method="ngram"
        ).acceptance_length
        == 2
    )


def test_al_near_one_is_kept_despite_method_mismatch():
    run = read_speculative(
        synthetic.build_sglang_jsonl("EAGLE", accept_length=1.02), method="dflash"
    )
    assert (run.acceptance_length, run.method) == (1.02, "mtp")


@pytest.mark.parametrize(
    ("backend", "engine"), [("sglang-oai", "sglang"), ("tensorrt-llm", "trtllm"), ("vllm", None)]
)
def test_benchmark_backend_determines_engine(backend, engine):
    assert read_speculative(synthetic.build_vllm_json(backend=backend)).engine == engine


def test_vllm_log_step_count_with_partial_drafts():
    assert read_speculative(
        synthetic.build_vllm_acceptance_line(steps=1000, drafted=2400)
    ).steps == pytest.approx(1000)


def test_longer_first_log_interval_counts_all_its_tokens():
    """15 s and 10 s at 200 tokens/s give 5,000 tokens, of which 2,000 are accepted drafts."""
    throughput = synthetic.build_vllm_throughput_line(200)
    log = (
        throughput
        + synthetic.build_vllm_acceptance_line(seconds=15)
        + throughput
        + synthetic.build_vllm_acceptance_line()
    )
    assert read_speculative(log, method="suffix").steps == 5000 - 2000


@pytest.mark.parametrize(("concurrency", "tpot_ms"), [(None, 1 + 4), (16, 1 + 16)])
def test_concurrency_selects_run_of_guidellm_sweep(concurrency, tpot_ms):
    texts = [synthetic.build_guidellm_json(4, 16)]
    run = read_reports(texts, method=None, draft_length=None, concurrency=concurrency)
    assert run.tpot_ms == tpot_ms


AIPERF_TOTALS = {
    "request_count": ("Request Count", "requests", 10),
    "output_sequence_length": ("Output Sequence Length (tokens)", "tokens", 201),
    "spec_decode_acceptance_length": ("Acceptance Length (ratio)", "ratio", 2.9),
    "total_spec_decode_steps": ("Total Spec Decode Steps", "count", 500),
    "total_accepted_draft_tokens": ("Total Accepted Draft Tokens (tokens)", "tokens", 750),
    "total_draft_tokens": ("Total Draft Tokens (tokens)", "tokens", 1500),
}


@pytest.mark.parametrize(
    "report",
    [
        synthetic.AIPERF_CSV
        + "".join(f"{label},{value}.00\n" for label, _, value in AIPERF_TOTALS.values()),
        json.dumps(
            json.loads(synthetic.AIPERF_JSON)
            | {key: {"unit": unit, "avg": avg} for key, (_, unit, avg) in AIPERF_TOTALS.items()}
        ),
    ],
    ids=["csv", "json"],
)
def test_aiperf_acceptance_is_mean_over_steps(report):
    head, lookup = (read_speculative(report, method=method) for method in ("eagle3", "ngram"))
    assert (head.acceptance_length, head.steps) == (pytest.approx(1 + 750 / 500), 500)
    assert lookup.acceptance_length == pytest.approx(2000 / (2000 - 750))


def test_vllm_log_of_eagle_matches_only_eagle():
    log = REPORTS_BY_FORMAT["vllm_log"].replace("'eagle3'", "'eagle'")
    assert read_speculative(log, method="eagle").acceptance_length == pytest.approx(2)
    with pytest.raises(InvalidInputError):
        read_speculative(log, method="eagle3")
