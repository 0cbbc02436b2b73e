"""Public reports from people who tuned speculation.

None is used in the fit, and omitted settings are assumed. Every test asserts the reported result.
If the prediction disagrees, the test is a strict expected failure that gives both values.
"""

import pytest

from tests.request_builders import (
    LLAMA_8B,
    LLAMA_70B,
    build_drafter,
    compute_step_ms,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

QWEN_08B = {
    "model_type": "qwen3_5_text",
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "vocab_size": 248320,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "full_attention_interval": 4,
    "mtp_num_hidden_layers": 1,
}


def xfail_known_mismatch(*, predicted, reported):
    reason = f"Predicted {predicted}, reported {reported}."
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


def assert_within_interval(reported_speedup, point):
    low, high = point.speedup_interval
    assert low <= reported_speedup <= high


class TestDflashOnSmallMoe:
    """github.com/vllm-project/vllm/issues/42505"""

    def get_point(self, concurrency):
        setup = {"concurrency": concurrency, "drafters": [build_drafter("dflash")]}
        return get_curve(get_recommendation("Qwen/Qwen3.5-35B-A3B", "rtx-pro-6000", **setup))[4]

    def test_single_request_speedup_is_far_below_al(self):
        point = self.get_point(concurrency=1)
        assert point.speedup < 0.6 * point.acceptance_length

    @xfail_known_mismatch(predicted="1.5× at 16 requests", reported="below 1×")
    def test_slowdown_above_8_requests(self):
        assert self.get_point(concurrency=16).speedup < 1


class TestDsparkOnSaturatedBatch:
    """github.com/vllm-project/vllm/issues/49369"""

    @xfail_known_mismatch(predicted="1.8×", reported="0.5×")
    def test_throughput_halves(self):
        load = {"concurrency": 200, "total_requests": 200, "input_tokens": 100}
        setup = {"tensor_parallel": 1, "objective": "throughput", "output_tokens": 310}
        answer = get_recommendation("deepseek-ai/DeepSeek-V4-Flash-DSpark", "b300", **setup, **load)
        assert_within_interval(0.5, get_curve(answer, "dspark")[5])


class TestMtpOnTinyModel:
    """github.com/vllm-project/vllm/issues/39680"""

    @pytest.fixture
    def answer(self):
        mtp = build_drafter("mtp", lengths={1: 1.97}, draft_lengths=[1])
        return get_recommendation({"hf_config": QWEN_08B}, drafters=[mtp])

    def test_not_recommended_at_near_perfect_acceptance(self, answer):
        assert answer.recommendation.method == "none"

    @xfail_known_mismatch(predicted="0.54×", reported="0.37×")
    def test_throughput_falls_from_342_to_128(self, answer):
        assert_within_interval(128 / 342, get_curve(answer)[1])


class Test8bDrafterFor70bTarget:
    """github.com/triton-inference-server/tensorrtllm_backend/issues/498"""

    @pytest.fixture
    def answer(self):
        setup = {"engine": "trtllm", "tensor_parallel": 4, "input_tokens": 2000}
        drafters = [build_drafter("external", model=LLAMA_8B), build_drafter("eagle3")]
        return get_recommendation(LLAMA_70B, "a100-sxm-80gb", **setup, drafters=drafters)

    def test_eagle3_is_recommended_instead(self, answer):
        assert answer.recommendation.method == "eagle3"

    @xfail_known_mismatch(
        predicted="1.3× at the best D, and no gain only from D = 6", reported="1× at an unstated D"
    )
    def test_speedup_interval_includes_1(self, answer):
        best = max(get_curve(answer, "external").values(), key=lambda point: point.speedup)
        assert_within_interval(1, best)


class TestDsparkUnderAgentLoad:
    """github.com/vllm-project/recipes/issues/967"""

    def test_draft_length_3_is_near_best_and_beats_7(self):
        load = {"concurrency": 16, "domain": "agentic", "input_tokens": 4000}
        dspark = build_drafter("dspark", draft_lengths=[1, 2, 3, 4, 5, 7])
        setup = {"tensor_parallel": 4, "drafters": [dspark]}
        answer = get_recommendation(
            "deepseek-ai/DeepSeek-V4-Flash-0731", "rtx-pro-6000", **setup, **load
        )
        assert get_curve(answer)[3].speedup > get_curve(answer)[7].speedup
        assert 3 in [answer.recommendation.draft_length, *answer.recommendation.close_draft_lengths]


class TestGemmaAt256Requests:
    """github.com/vllm-project/vllm/issues/49986"""

    def get_point(self, input_tokens):
        load = {"concurrency": 256, "input_tokens": input_tokens, "output_tokens": 100}
        load["shared_prefix_tokens"] = input_tokens - 1
        setup = {"tensor_parallel": 1, "weight_dtype": "fp8", "prefix_cache_hit_rate": 1}
        options = {"objective": "throughput", "drafters": [build_drafter("mtp")]}
        return get_curve(
            get_recommendation("google/gemma-4-31B-it", "h100-nvl", **setup, **load, **options)
        )[3]

    def test_longer_context_raises_speedup(self):
        """From 900 tokens on, memory sets the batch, and a longer context only shrinks it."""
        assert self.get_point(400).speedup < min(
            self.get_point(900).speedup, self.get_point(4000).speedup
        )

    @pytest.mark.parametrize(
        ("input_tokens", "speedup"),
        [
            pytest.param(
                400, 2140 / 2712, marks=xfail_known_mismatch(predicted="1.5×", reported="0.79×")
            ),
            pytest.param(
                900, 1839 / 1987, marks=xfail_known_mismatch(predicted="1.6×", reported="0.93×")
            ),
            pytest.param(
                1900, 1822 / 1815, marks=xfail_known_mismatch(predicted="1.6×", reported="1.00×")
            ),
            pytest.param(
                4000, 1693 / 1536, marks=xfail_known_mismatch(predicted="1.6×", reported="1.10×")
            ),
        ],
        ids=["400", "900", "1900", "4000"],
    )
    def test_break_even_near_2000_tokens(self, input_tokens, speedup):
        assert_within_interval(speedup, self.get_point(input_tokens))


class TestDflashAt185kTokens:
    """github.com/vllm-project/vllm/issues/54691"""

    @pytest.fixture
    def answer(self):
        setup = {"tensor_parallel": 4, "weight_dtype": "fp8", "input_tokens": 185_000}
        dflash = build_drafter("dflash", draft_lengths=[4])
        return get_recommendation("Qwen/Qwen3.8-27B", "rtx-4090", **setup, drafters=[dflash])

    def test_throughput_falls_from_71_to_16(self, answer):
        assert_within_interval(16 / 71, get_curve(answer)[4])

    def test_warning_and_interval_show_slowdown(self, answer):
        assert "context_beyond_evidence" in get_warning_codes(answer)
        assert get_curve(answer)[4].speedup_interval[0] < 1

    def test_full_attention_draft_time_grows_with_context(self):
        short, long = (
            get_curve(get_recommendation("Qwen/Qwen3-8B", input_tokens=tokens), "dflash")[4]
            for tokens in (1000, 185_000)
        )
        assert long.draft_ms > 1.5 * short.draft_ms


class TestPrefixCachedAgentLoad:
    """github.com/sgl-project/sglang/issues/32459"""

    @pytest.fixture
    def answer(self):
        load = {"concurrency": 32, "input_tokens": 20000, "prefix_cache_hit_rate": 0.97}
        setup = {"engine": "sglang", "tensor_parallel": 8, "objective": "throughput"}
        return get_recommendation(
            "nvidia/GLM-5.1-NVFP4", "b200", **setup, **load, drafters=[build_drafter("mtp")]
        )

    @xfail_known_mismatch(
        predicted="1.5× if the hits last", reported="0.38× as they fall from 97% to 40%"
    )
    def test_throughput_falls_from_43981_to_16811(self, answer):
        assert_within_interval(16_811 / 43_981, get_curve(answer)[3])

    def test_prefix_cache_warning_is_raised(self, answer):
        assert "prefix_cache_assumed" in get_warning_codes(answer)


class TestDflashOnSmallHybrid:
    """github.com/vllm-project/vllm/issues/49730"""

    @pytest.fixture
    def answer(self):
        dflash = build_drafter("dflash", lengths={15: 5.6}, draft_lengths=[15])
        return get_recommendation(
            "Qwen/Qwen3.5-4B", input_tokens=90, output_tokens=256, drafters=[dflash]
        )

    @xfail_known_mismatch(predicted="3.4×", reported="1.2×")
    def test_throughput_rises_only_from_285_to_347(self, answer):
        assert_within_interval(347 / 285, get_curve(answer)[15])

    def test_step_overhead_keeps_speedup_below_model_card(self, answer):
        point = get_curve(answer)[15]
        assert point.speedup < 3.5
        assert point.speedup_interval[1] < 4.1
        assert compute_step_ms(point) > 1.6 * answer.baseline.step_ms
        assert "host_bound" in get_warning_codes(answer)

    def test_ttft_exceeds_baseline(self, answer):
        assert get_curve(answer)[15].ttft_ms > answer.baseline.ttft_ms


class TestZeroAcceptanceHead:
    """github.com/sgl-project/sglang/pull/21272"""

    def test_acceptance_length_1_is_slowdown(self):
        answer = get_recommendation(
            "moonshotai/Kimi-K2.5", "b300", engine="sglang", drafters=[build_drafter(rate=0)]
        )
        assert answer.recommendation.method == "none"
        assert all(point.speedup < 1 for point in get_curve(answer).values())
