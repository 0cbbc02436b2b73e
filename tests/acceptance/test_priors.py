import pickle
from typing import Any, get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.core.speculation.acceptance.curve import fit_exponent
from draftwise.core.speculation.acceptance.pool import NOISE, TRAINED_TERMS
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.acceptance.regression import Regression
from draftwise.core.speculation.acceptance.text import Domain, Repetition
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.values import Method
from tests.acceptance import accuracy
from tests.acceptance.helpers import (
    build_measurement,
    estimate_acceptance,
    estimate_length,
    get_builtin_priors,
    get_warning_codes,
)

LLAMA_70B = "meta-llama/Llama-3.3-70B-Instruct"
R1 = "deepseek-ai/DeepSeek-R1"


def test_fit_exponent_recovers_true_value() -> None:
    curves = [
        {d: 1 + sum(p ** (k**1.4) for k in range(1, d + 1)) for d in (1, 3, 7)}
        for p in (0.7, 0.8, 0.9)
    ]
    assert fit_exponent(curves, [1, 1, 1]) == pytest.approx(1.4, abs=0.05)


def test_curve_exponents_are_ordered_by_method() -> None:
    curves = get_builtin_priors().curves
    assert curves["ngram"].exponent < 1 < curves["eagle3"].exponent < curves["mtp"].exponent


def test_speed_bench_in_sample_error_is_small() -> None:
    means = [
        f
        for f in load_builtin_acceptance()
        if f.domain == "mixed" and 3 in f.length_by_draft_length
    ]
    assert len(means) > 15
    assert (
        accuracy.summarize_outcomes(
            o for f in means for o in accuracy.predict_outcomes(get_builtin_priors(), f)
        )["error"]
        < 4
    )


def test_dataset_difficulty_does_not_change_ranking() -> None:
    easy = {"dataset": "GSM8K", "domain": "math"}
    measurements = [
        build_measurement("a/on-easy", 3.0, **easy),
        build_measurement("b/on-hard", 2.6, model="other"),
    ]
    for n in range(5):
        measurements += [
            build_measurement(f"c/{n}", 2.4, model=f"m{n}"),
            build_measurement(f"c/{n}", 3.2, model=f"m{n}", **easy),
        ]
    priors = AcceptancePriors(measurements, ())
    assert estimate_length("eagle3", "a/on-easy", "m", priors=priors) < estimate_length(
        "eagle3", "b/on-hard", "other", priors=priors
    )


def test_code_only_drafter_ranks_below_speed_bench_drafter() -> None:
    base, instruct = "meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.2-1B-Instruct"
    assert estimate_length("external", base, LLAMA_70B) < estimate_length(
        "external", instruct, LLAMA_70B
    )


def test_study_weight_is_capped_in_row_count() -> None:
    small = [build_measurement("a/head", 2.2, study=f"small{n}") for n in range(4)]
    alone, with_3, with_200 = (
        estimate_length(
            "eagle3",
            "a/head",
            "m",
            priors=AcceptancePriors(small + [build_measurement("a/head", 3.3)] * rows, ()),
        )
        for rows in (0, 3, 200)
    )
    assert alone + 0.2 < with_3 == pytest.approx(with_200)


@pytest.mark.parametrize("domain", get_args(Domain))
def test_unmeasured_checkpoint_ranks_below_best_measured(domain: Domain) -> None:
    measured = {
        (f.method, f.model, f.checkpoint) for f in load_builtin_acceptance() if f.checkpoint
    }
    for method, model in {key[:2] for key in measured}:
        best = max(
            estimate_length(method, c, model, domain=domain)
            for *pair, c in measured
            if pair == [method, model]
        )
        assert estimate_length(method, "z-lab/unheard-of", model, domain=domain) < best


def test_same_name_heads_are_pooled_by_organization() -> None:
    priors = AcceptancePriors(
        [build_measurement("a/head", 2.0), build_measurement("b/head", 3.0)], ()
    )
    assert estimate_length("eagle3", "a/head", "m", priors=priors) + 0.5 < estimate_length(
        "eagle3", "b/head", "m", priors=priors
    )


def test_local_checkpoint_path_matches_measurements() -> None:
    assert (
        estimate_acceptance(
            "dflash", "/models/Qwen3-8B-DFlash-b16", "Qwen/Qwen3-8B-FP8"
        ).source.basis
        == "checkpoint"
    )


def test_interval_widens_with_less_specific_evidence() -> None:
    estimates = [
        estimate_acceptance("mtp", None, R1),
        estimate_acceptance("mtp", None, f"{R1}-0528", relatives=[R1]),
        estimate_acceptance("mtp", None, "other"),
    ]
    assert [estimate.source.basis for estimate in estimates] == ["checkpoint", "model", "mechanism"]
    measured_width, relative, borrowed = (
        estimate.high[0] - estimate.low[0] for estimate in estimates
    )
    assert measured_width < min(relative, borrowed)
    assert estimates[1].lengths[0] == pytest.approx(estimates[0].lengths[0], rel=0.05)
    assert "SPEED-Bench" in estimates[0].source.description
    assert estimates[0].source.urls


@pytest.mark.parametrize("method", ["external", "mtp", "eagle3", "dflash", "dspark"])
def test_acceptance_depends_on_domain_and_temperature(method: Method) -> None:
    assert (
        estimate_length(method, domain="coding")
        > estimate_length(method, domain="chat")
        > estimate_length(method, domain="roleplay")
    )
    assert 0.85 < estimate_length(method, temperature=1) / estimate_length(method) < 0.98


@pytest.mark.parametrize("method", ["ngram", "suffix"])
def test_repetition_affects_only_lookup_drafters(method: Method) -> None:
    low, medium, high = (
        estimate_length(method, repetition=repetition) for repetition in get_args(Repetition)
    )
    assert 1.15 * low < medium < high / 1.15
    assert estimate_length("eagle3", repetition="high") == estimate_length("eagle3")
    assert get_warning_codes(
        estimate_acceptance(method, repetition="high", input_tokens=50_000)
    ) == {"repetition_estimated"}


def test_long_context_al_drops_for_short_trained_head_only() -> None:
    head = estimate_acceptance(
        "eagle3", "yuhuili/EAGLE3-LLaMA3.3-Instruct-70B", LLAMA_70B, input_tokens=8000
    )
    assert head.lengths[0] == pytest.approx(1.19, abs=0.1)
    assert get_warning_codes(head) == {"acceptance_falls_with_context"}
    external = ("external", "meta-llama/Llama-3.2-1B-Instruct", LLAMA_70B)
    assert estimate_length(*external, input_tokens=8000) == estimate_length(*external)
    assert not estimate_acceptance(*external, input_tokens=8000).warnings


def test_unmeasured_context_lowers_estimate_but_not_upper_bound() -> None:
    head = ("eagle3", "amd/MiniMax-M3-EAGLE3.1", "MiniMaxAI/MiniMax-M3")
    short, held, beyond = (
        estimate_acceptance(*head, input_tokens=tokens) for tokens in (1000, 32_000, 128_000)
    )
    assert beyond.low[0] < held.low[0] == short.low[0]
    assert beyond.lengths[0] < held.lengths[0] == short.lengths[0]
    assert beyond.high[0] == pytest.approx(short.high[0])
    assert (get_warning_codes(held), get_warning_codes(beyond)) == (
        set(),
        {"context_beyond_evidence"},
    )


def test_unmeasured_head_inherits_same_model_context_drop() -> None:
    sibling = ("eagle3", "RedHatAI/Llama-3.3-70B-Instruct-speculator.eagle3", LLAMA_70B)
    short, long = (estimate_acceptance(*sibling, input_tokens=tokens) for tokens in (1000, 100_000))
    assert long.lengths[0] < 1.25 < 2 < short.lengths[0] < long.high[0]
    assert get_warning_codes(long) == {"context_beyond_evidence"}


def test_long_context_al_decays_for_unmeasured_head_but_not_mtp() -> None:
    short, long = (estimate_length("eagle3", input_tokens=tokens) - 1 for tokens in (1000, 100_000))
    assert 0.2 < long / short < 0.8
    assert estimate_length("mtp", input_tokens=100_000) == pytest.approx(
        estimate_length("mtp"), rel=0.05
    )


def test_al_is_flat_beyond_trained_block() -> None:
    estimate = estimate_acceptance(
        "dflash", "z-lab/Qwen3-4B-DFlash-b16", "Qwen/Qwen3-4B", at=(7, 15, 23), domain="math"
    )
    assert estimate.lengths[0] < estimate.lengths[1] == estimate.lengths[2]
    assert estimate.low[2] < estimate.low[1]
    assert get_warning_codes(estimate) == {"past_trained_block"}


def test_unmeasured_external_pair_warns() -> None:
    assert (
        get_warning_codes(
            estimate_acceptance("external", "Qwen/Qwen3-0.6B", "Qwen/Qwen3-235B-A22B")
        )
        == set()
    )
    assert get_warning_codes(estimate_acceptance("external", "Qwen/Qwen3-0.6B", LLAMA_70B)) == {
        "external_pair_unmeasured"
    }


def test_head_on_other_target_warns() -> None:
    assert get_warning_codes(
        estimate_acceptance("eagle3", "AngelSlim/Qwen3-8B_eagle3", LLAMA_70B)
    ) == {"drafter_for_another_model"}


def test_priors_round_trip_through_pickle() -> None:
    restored = pickle.loads(pickle.dumps(get_builtin_priors()))
    assert estimate_length("ngram", priors=restored) == estimate_length("ngram")


def test_priors_without_measurements_give_valid_interval() -> None:
    estimate = estimate_acceptance("suffix", priors=AcceptancePriors((), ()))
    assert 1 < estimate.low[0] < estimate.lengths[0] < estimate.high[0] < 4


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    entry=st.sampled_from(
        [*load_builtin_drafters(), DrafterEntry(name="none", method="ngram", targets=("m",))]
    ),
    workload=st.fixed_dictionaries(
        {
            "domain": st.sampled_from(get_args(Domain)),
            "repetition": st.sampled_from(get_args(Repetition)),
            "temperature": st.floats(0, 5),
            "input_tokens": st.floats(1, 2**24),
        }
    ),
)
def test_curves_are_bounded_and_monotonic(entry: DrafterEntry, workload: dict[str, Any]) -> None:
    estimate = estimate_acceptance(
        entry.method, entry.name, entry.targets[0], at=range(1, 129), **workload
    )
    assert np.all(
        np.diff(
            [np.ones(128), estimate.low, estimate.lengths, estimate.high, np.arange(2, 130)], axis=0
        )
        >= 0
    )
    assert np.all(np.diff(estimate.lengths) >= 0)


def test_closed_form_holdout_equals_refit() -> None:
    samples = get_builtin_priors().samples[:60]
    terms = {name: TRAINED_TERMS[name] for name in ("all", "domain", "study")}
    effects = Regression(samples[:-5], terms, NOISE).effects
    expected = [
        s.level - effects["all"][()] - effects["domain"].get(s.domain, 0) for s in samples[-5:]
    ]
    assert Regression(samples, terms, NOISE).compute_held_out_residuals(
        list(range(55, 60))
    ) == pytest.approx(expected, abs=1e-5)


def test_held_out_study_error_and_coverage() -> None:
    metrics = accuracy.summarize_outcomes(
        accuracy.cross_validate(load_builtin_acceptance(), lambda measurement: measurement.study)
    )
    assert metrics["error"] < 13
    assert 75 <= metrics["coverage"] <= 90
    assert metrics["width"] < 50


def test_extrapolation_from_one_point_is_within_3_percent() -> None:
    metrics = accuracy.summarize_outcomes(
        accuracy.extrapolate_from_one_point(get_builtin_priors(), load_builtin_acceptance())
    )
    assert metrics["error"] < 3
    assert metrics["coverage"] >= 75
