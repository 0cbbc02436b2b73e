import numpy as np
import pytest

from draftwise.advisor.simulate.traces import build_demand
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.workload import Workload
from draftwise.schema.trace import Trace
from tests.traces.metrics import SGLANG_WITHOUT_HISTOGRAMS, build_vllm_scrapes

BEFORE, AFTER = build_vllm_scrapes([(9000, 5)] * 50, [(300, 40), (700, 160)] * 60)


def parse_demand(workload=None, **trace):
    return build_demand(Trace(**trace), Workload(**workload or {}))


@pytest.mark.parametrize(("earlier", "later"), [(BEFORE, AFTER), (AFTER, BEFORE)], ids=["", "swap"])
def test_two_scrapes_give_traffic_between_them(earlier, later):
    workload = parse_demand(text=later, earlier_text=earlier, interval_s=30, time_scale=2).workload
    assert workload.request_rate_per_s == 120 / 30 / 2
    assert (workload.input_tokens, workload.output_tokens) == (500, 100)
    assert workload.prefix_cache_hit_rate == 0.25


@pytest.mark.parametrize(("sigma", "error"), [(0.4, 0.35), (0.8, 0.2), (1.2, 0.2)])
def test_length_std_is_estimated_from_wide_buckets(sigma, error):
    lengths = np.random.default_rng(0).lognormal(6.5, sigma, 2000).round() + 1
    (scrape,) = build_vllm_scrapes([(length, 100) for length in lengths])
    workload = parse_demand(text=scrape, interval_s=100).workload
    assert workload.input_tokens_sd == pytest.approx(lengths.std(), rel=error)
    assert workload.output_tokens_sd == pytest.approx(0, abs=1e-3)


def test_single_scrape_gives_lengths_but_no_rate():
    with pytest.raises(InvalidInputError, match="interval_s to the time since the server started"):
        parse_demand(text=AFTER)
    workload, _, (warning,) = parse_demand({"concurrency": 3, "output_tokens": 77}, text=AFTER)
    assert (workload.concurrency, workload.request_rate_per_s) == (3, None)
    assert (workload.input_tokens, workload.output_tokens) == (3000, 77)
    assert "170" in warning.message.split()


def test_sglang_without_histograms_gives_means_and_warning():
    workload, _, warnings = parse_demand(text=SGLANG_WITHOUT_HISTOGRAMS, interval_s=20)
    assert workload == Workload(
        request_rate_per_s=2,
        input_tokens=1000,
        input_tokens_sd=1000,
        output_tokens=50,
        output_tokens_sd=50,
        prefix_cache_hit_rate=0.5,
    )
    assert warnings[-1].code == "scrape_without_spread"


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        ({"text": AFTER, "earlier_text": AFTER}, "No counter moved"),
        ({"text": AFTER, "earlier_text": build_vllm_scrapes([(1, 1)])[0]}, "counters were reset"),
        ({"text": build_vllm_scrapes([])[0]}, "no finished request"),
        ({"text": AFTER[: AFTER.index("# HELP vllm:request_gen")]}, "request_generation_tokens"),
        ({"text": "vllm:spec_decode_num_drafts_total 5.0\n"}, "counts of requests"),
        ({"text": AFTER, "time_scale": 0}, "scaled by 0"),
        ({"text": "in,out\n1,1"}, "only for a scrape"),
    ],
)
def test_scrape_without_traffic_is_refused(trace, expected):
    with pytest.raises(InvalidInputError, match=expected):
        parse_demand(**trace, interval_s=10)
