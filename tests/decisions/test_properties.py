"""The rules of a decision, on seeded random set-ups over the catalog and the three engines."""

import json
import os
from functools import cache
from random import Random

import pytest

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import DraftwiseError
from draftwise.core.planning.length_selection import NEAR_BEST_RATIO
from draftwise.schema.request import RecommendRequest
from tests.decisions.answers import (
    get_recommendation,
    get_setting,
    get_simulation,
    get_sweep,
    with_printed_command,
)
from tests.request_builders import build_drafter

ENGINES = ("vllm", "sglang", "trtllm")
GPUS = ("h100-sxm", "h200-sxm", "b200", "a100-sxm-80gb", "l40s", "rtx-4090", "mi300x")
SEEDS = range(int(os.environ.get("DRAFTWISE_TEST_SEEDS", "36")))
SIMULATED_SEEDS = SEEDS[: len(SEEDS) // 4]
TIMES = ("tpot_ms", "ttft_ms", "output_tokens_per_s")
# For each of `ENGINES`: deployment fields, and the method that they apply to, if only to some.
SPEED_SETTINGS = (
    [({"enforce_eager": True}, None)] * 3,
    [({"overlap_scheduling": False}, None)] * 3,
    [({"weight_dtype": "fp32"}, None)] * 3,
    [
        ({"draft_head_dtype": "nvfp4"}, "mtp"),
        ({"draft_token_map": "maps/freq_16384.pt"}, "mtp"),
        ({"enforce_eager": True, "overlap_scheduling": False}, None),
    ],
    [({"adaptive_verification": True}, "dspark")],
)
SPEED_SEEDS = [seed for seed in SEEDS if seed % 15 < 13][: len(SEEDS) * 13 // 36]
CASES = [(seed, False) for seed in SEEDS] + [(seed, True) for seed in SPEED_SEEDS]


@cache
def draw_case(seed, *, is_closed_loop=False, has_speed_settings=False):
    """Return a request that has a launch command, and its answer."""
    random, catalog = Random(seed), load_builtin_catalog()
    with_drafters = [model for model in catalog.models if catalog.list_drafters(model.name)]
    while True:
        load = {"concurrency": random.choice([1, 4, 16, 64, 200, 600])}
        if random.random() < 0.3 and not is_closed_loop:
            load = {"request_rate_per_s": random.choice([0.2, 2, 10])}
        lengths = {
            "input_tokens": random.choice([100, 1000, 6000]),
            "output_tokens": random.choice([200, 1000]),
        }
        request = {
            "model": random.choice(random.choice([with_drafters, list(catalog.models)])).name,
            "gpu": random.choice(GPUS),
            "deployment": {"engine": ENGINES[seed % 3]},
            "workload": load | lengths,
            "objective": random.choice(["latency", "latency", "throughput"]),
        }
        if has_speed_settings:
            settings, method = SPEED_SETTINGS[seed // 3 % len(SPEED_SETTINGS)][seed % 3]
            request["deployment"] |= settings
            request |= {"drafters": [{"method": method}]} if method else {}
        try:
            answer = get_recommendation(request)
        except DraftwiseError:
            continue
        codes = {warning.code for warning in answer.warnings}
        is_applied = not has_speed_settings or (
            method in (None, answer.recommendation.method)
            and "launch_needs_checkpoint" not in codes
        )
        if answer.launch and is_applied:
            return request, answer


def draw_speed_case(seed):
    return draw_case(seed, has_speed_settings=True)


def get_times(point):
    return [getattr(point, name) for name in TIMES]


def get_settings(config):
    """Return the fields of a `ServerConfig` that its command sets."""
    replica, limits = config.replica, config.replica.limits
    placement, candidate = replica.target.placement, config.candidate
    return (
        (placement.parallelism, placement.kv_dtype, replica.attention_backend),
        (limits.max_requests, replica.chunk_tokens, limits.max_context_tokens),
        (candidate and candidate.config, config.draft_length, tuple(config.schedule)),
        (replica.deployment.enforce_eager, replica.overlaps_scheduling, config.drafter.options),
    )


def evaluate_body(request):
    return evaluate(RecommendRequest.model_validate(request), load_builtin_catalog())


@pytest.mark.parametrize(("seed", "has_speed_settings"), CASES)
def test_printed_command_is_optimal_with_same_prediction(seed, has_speed_settings):
    request, first = draw_speed_case(seed) if has_speed_settings else draw_case(seed)
    returned = with_printed_command(request, first.launch)
    second = get_recommendation(returned)
    assert (second.assessment.status, second.launch.changes) == ("optimal", ())
    assert get_setting(second.recommendation) == get_setting(first.recommendation)
    assert get_times(second.recommendation) == pytest.approx(get_times(first.recommendation))
    parsed = evaluate_body(returned).current.config
    assert get_settings(parsed) == get_settings(evaluate_body(request).config)


@pytest.mark.parametrize(("seed", "has_speed_settings"), CASES)
def test_edit_is_not_slower_than_original_and_is_optimal(seed, has_speed_settings):
    """The original is the command for another load, without its limits."""
    request, first = draw_speed_case(seed) if has_speed_settings else draw_case(seed)
    other_load = request["workload"] | {"concurrency": Random(seed).choice([1, 32])}
    other_load.pop("request_rate_per_s", None)
    deployment = first.deployment.model_dump(exclude={"attention_backend"})
    launch = get_recommendation(request | {"workload": other_load, "deployment": deployment}).launch
    request = with_printed_command(request, launch)
    request["command"] = json.dumps(remove_request_limit(launch.command))
    answer = get_recommendation(request)
    if answer.assessment.status == "cannot_start":
        # TensorRT-LLM preallocates DFlash's cache for its default request limit.
        assert (launch.engine, launch.speculative_config["decoding_type"]) == ("trtllm", "DFlash")
    else:
        assert answer.assessment.speedup_over_current >= 1
    changed = {name for change in answer.launch.changes for name in change.files}
    files = (request["command_files"] or {}) | {name: answer.launch.files[name] for name in changed}
    edited = get_recommendation(request | {"command": answer.launch.edited, "command_files": files})
    assert edited.assessment.status == "optimal"
    assert get_times(edited.recommendation) == pytest.approx(
        get_times(answer.recommendation), rel=0.01
    )


def remove_request_limit(argv):
    flags = ("--max-num-seqs", "--max-running-requests", "--max_batch_size")
    index = next(index for index, word in enumerate(argv) if word in flags)
    return argv[:index] + argv[index + 2 :]


@pytest.mark.parametrize("seed", SEEDS)
def test_more_acceptance_is_never_worse(seed):
    request, answer = draw_case(seed)
    leader = answer.candidates[0]
    low, high = (
        get_recommendation(
            request
            | {"drafters": [build_drafter(leader.method, checkpoint=leader.checkpoint, rate=rate)]}
        )
        for rate in sorted(Random(seed).sample([0.1, 0.3, 0.5, 0.55, 0.7, 0.9], 2))
    )
    assert high.recommendation.speedup >= NEAR_BEST_RATIO * low.recommendation.speedup


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_sweep_agrees_with_recommend_on_steady_load(seed):
    request, answer = draw_case(seed + seed // 3 % 3, is_closed_loop=True)
    loads = {"concurrency": [request["workload"]["concurrency"]]}
    (point,) = get_sweep(request | {"vary": loads}).series[0].points
    assert get_setting(point.best) == get_setting(answer.recommendation)
    assert point.best.speedup == pytest.approx(answer.recommendation.speedup)


def build_short_job(seed):
    request, _ = draw_case(seed, is_closed_loop=True)
    load = min(request["workload"]["concurrency"], 16)
    job = {"concurrency": load, "total_requests": 12 * load, "output_tokens_sd": 30}
    return request | {"workload": request["workload"] | job}


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_simulation_agrees_with_recommend_on_steady_load(seed):
    request = build_short_job(seed)
    expected, simulated = get_recommendation(request), get_simulation(request)
    assert simulated.recommendation.speedup == pytest.approx(
        expected.recommendation.speedup, rel=0.1
    )


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_limit_that_every_candidate_meets_changes_nothing(seed):
    request = build_short_job(seed)
    free = get_simulation(request)
    runs = [free.baseline, *free.candidates]
    limits = {
        "ttft_p99_ms": 1.01 * max(run.ttft_p99_interval_ms[1] for run in runs),
        "tpot_p99_ms": 5 * max(run.tpot_p99_interval_ms[1] for run in runs),
    }
    limited = get_simulation(request | {"limits": limits})
    assert get_setting(limited.recommendation) == get_setting(free.recommendation)
    assert limited.launch == free.launch


@pytest.mark.parametrize("seed", SIMULATED_SEEDS)
def test_omitting_optional_parts_changes_no_other_field(seed):
    request, answer = draw_case(seed)
    minimal = get_recommendation(request | {"include": []})
    # The solver for the break-even AL iterates until all candidates have converged.
    solved = {"break_even_acceptance_length", "summary"}
    excluded = {"candidates": True, "guidelines": True, "recommendation": solved}
    assert minimal.model_dump(exclude=excluded) == answer.model_dump(exclude=excluded)
    expected = answer.recommendation.break_even_acceptance_length
    actual = minimal.recommendation.break_even_acceptance_length
    assert actual == (expected and pytest.approx(expected, rel=0.01))
