"""Predictions use a user's measured verification latency."""

import pytest

from draftwise.advisor.recommend import recommend
from draftwise.schema.request import RecommendRequest
from tests.calibration.synthetic_samples import (
    CATALOG,
    attach_latencies,
    build_attention_kernels,
    fit_in_process,
    get_latencies_us,
)
from tests.request_builders import LLAMA_8B, build_drafter, build_request

GPU, LAYERS = "a100-sxm-80gb", 32


@pytest.mark.parametrize(("tokens", "as_timed"), [((1, 2, 4, 8), True), ((1,), False)])
def test_multi_token_samples_set_verification_latency(client, tokens, as_timed):
    kernels = build_attention_kernels((1, 4), (1024, 8192, 32768), [(32, 8), (32, 4)], tokens)
    samples = attach_latencies(kernels, 1.1 * get_latencies_us(client, kernels, GPU))
    calibration = fit_in_process(samples, GPU).calibration
    catalog = CATALOG.replace_calibrations([calibration], [calibration, *CATALOG.calibrations])

    head = build_drafter(lengths={3: 4.0}, draft_lengths=[3])
    request = build_request(LLAMA_8B, GPU, input_tokens=32767, output_tokens=2, drafters=[head])
    answer = recommend(RecommendRequest.model_validate(request), catalog)
    verification = build_attention_kernels((1,), (32768,), [(32, 8)], (4,))
    timed_ms = LAYERS * 1.1 * get_latencies_us(client, verification, GPU)[0] / 1e3
    attention_ms = answer.candidates[0].curve[0].verify_ms - answer.baseline.step_ms
    attention_ms += answer.recommendation.baseline_breakdown.attention_ms
    assert (attention_ms < 1.3 * timed_ms) == as_timed
    assert attention_ms > timed_ms
