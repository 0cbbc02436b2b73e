from itertools import pairwise

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import DoesNotFitError
from draftwise.core.hardware.gpu import Gpu
from tests.request_builders import build_drafter, compute_step_ms, get_curve, get_recommendation

CATALOG = load_builtin_catalog()

setups = st.fixed_dictionaries(
    {
        "model": st.sampled_from([entry.name for entry in CATALOG.models]),
        "gpu": st.sampled_from([entry.name for entry in CATALOG.gpus]),
        "engine": st.sampled_from(["vllm", "sglang", "trtllm"]),
        "objective": st.sampled_from(["latency", "throughput"]),
        "concurrency": st.integers(0, 9).flatmap(
            lambda power: st.integers(2**power, 2 ** (power + 1))
        ),
        "input_tokens": st.sampled_from([1, 100, 1500.5, 9000, 40000]),
        "output_tokens": st.sampled_from([1, 30, 500, 8000]),
        "total_requests": st.sampled_from([None, None, 3, 100]),
        "temperature": st.sampled_from([0, 1]),
    }
)
methods = st.sampled_from(["external", "mtp", "eagle3", "dflash", "dspark", "ngram"])


def recommend_or_reject(setup, **fields):
    try:
        return get_recommendation(**setup | fields)
    except DoesNotFitError:
        reject()


@given(setups)
def test_every_point_satisfies_invariants(setup):
    answer = recommend_or_reject(setup)
    assert answer.candidates
    for point in (point for candidate in answer.candidates for point in candidate.curve):
        assert 1 <= point.acceptance_length <= 1 + point.draft_length
        assert point.speedup_interval[0] <= point.speedup <= point.speedup_interval[1]
        if point.fits:
            assert point.speedup <= point.acceptance_length
            formula = answer.baseline.step_ms * point.acceptance_length / compute_step_ms(point)
            assert point.decode_speedup == pytest.approx(formula, rel=1e-9)


@given(setups, methods, st.floats(0, 0.9), st.floats(0.001, 0.1))
def test_speedup_is_monotonic_in_acceptance(setup, method, rate, gain):
    lower, higher = (
        get_curve(recommend_or_reject(setup, drafters=[build_drafter(method, rate=token_rate)]))
        for token_rate in (rate, rate + gain)
    )
    assert all(
        higher[length].speedup >= lower[length].speedup * (1 - 1e-9)
        for length in lower.keys() & higher.keys()
    )


@given(setups, st.floats(1.01, 3))
def test_more_bandwidth_shortens_every_step(setup, factor):
    slow = recommend_or_reject(setup, drafters=[build_drafter(checkpoint="my-org/my-head")])
    gpu = CATALOG.get_gpu(setup["gpu"]).model_dump(include=set(Gpu.model_fields))
    gpu["memory_bandwidth_gb_per_s"] *= factor
    same = {
        "tensor_parallel": slow.deployment.tensor_parallel,
        "expert_parallel": slow.deployment.expert_parallel,
        "calibration": slow.evidence.calibrations[0],
    }
    fast = recommend_or_reject(
        setup, gpu=gpu, **same, drafters=[build_drafter(checkpoint="my-org/my-head")]
    )
    assert fast.baseline.step_ms < slow.baseline.step_ms
    assert all(
        compute_step_ms(get_curve(fast)[length]) < compute_step_ms(point)
        for length, point in get_curve(slow).items()
    )


@given(setups)
def test_step_time_is_monotonic_in_draft_length(setup):
    """vLLM is a slight exception: it pads 4 requests to 18 tokens at D = 2, and to 16 at D = 3."""
    min_ratio = 0.96 if setup["engine"] == "vllm" else 1.0
    for candidate in recommend_or_reject(setup).candidates:
        fitting = [point for point in candidate.curve if point.fits]
        assert all(
            compute_step_ms(longer) >= min_ratio * compute_step_ms(shorter)
            for shorter, longer in pairwise(fitting)
        )


@pytest.mark.parametrize("model", [entry.name for entry in CATALOG.models])
def test_speedup_is_unimodal_at_batch_1(model):
    speedups = [
        point.speedup
        for point in get_curve(
            get_recommendation(model, "b300", drafters=[build_drafter(rate=0.75)])
        ).values()
    ]
    peak = speedups.index(max(speedups))
    assert all(later > 0.98 * earlier for earlier, later in pairwise(speedups[: peak + 1]))
    assert all(later < 1.02 * earlier for earlier, later in pairwise(speedups[peak:]))
