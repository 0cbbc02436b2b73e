"""vLLM's draft slots, which it subtracts from `max_num_batched_tokens`."""

import shlex

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from tests.launch.launch_builders import build_launch, parse_flags
from tests.launch.test_fleets import WIDE
from tests.request_builders import build_drafter, get_curve, get_recommendation

DFLASH = build_drafter("dflash", rate=0.95, draft_lengths=[15])
SHORT = {"input_tokens": 64, "output_tokens": 64}


def get_edited_limits(flags, version, concurrency):
    """Return the request and step limits of the edited command, with an H100's defaults."""
    answer = get_recommendation(
        None,
        command=f"vllm serve Qwen/Qwen3-8B {flags}",
        engine_version=version,
        concurrency=concurrency,
        drafters=[DFLASH],
    )
    assert answer.recommendation.draft_length == 15
    edited = parse_flags(shlex.split(answer.launch.edited))
    return int(edited.get("--max-num-seqs", 1024)), int(
        edited.get("--max-num-batched-tokens", 8192)
    )


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("0.16", {"external": 0, "eagle3": 0}),
        ("0.17", {"external": 1, "eagle3": 0}),
        ("0.27.1", {"external": 1, "dflash": 6, "dspark": 6, "mtp": 0, "ngram": 0}),
        ("0.28", {"external": 1, "dflash": 7, "dspark": 6}),
        ("0.32", {"external": 1, "dflash": 7, "dspark": 6}),
        ("0.33", {"external": 1, "dflash": 0, "dspark": 0}),
    ],
)
def test_draft_slots_match_release_source(version, expected):
    engine = load_builtin_catalog().get_engine_profile("vllm", version)
    assert {method: engine.count_draft_slots(method, 7) for method in expected} == expected


def test_edit_lowers_default_request_limit_for_reserved_slots():
    """At the default limit, 1,024 x 14 slots exceed the step's 8,192 tokens."""
    assert get_edited_limits("", "0.27", 8) == ((8192 - 8 * 16 - 4096) // 14, 8192)


def test_edit_keeps_default_limits_without_reservation():
    assert get_edited_limits("", "0.28", 8) == (1024, 8192)


def test_edit_raises_step_limit_for_explicit_request_limit():
    requests, step_tokens = get_edited_limits("--max-num-seqs 512", "0.27", 8)
    assert requests == 512
    assert step_tokens - 512 * 14 >= 8 * 16 + 4096


def test_edit_lowers_request_limit_for_explicit_step_limit():
    limits = get_edited_limits("--max-num-seqs 512 --max-num-batched-tokens 2048", "0.27", 8)
    assert limits == ((2048 - 8 * 16 - 1024) // 14, 2048)


@pytest.mark.parametrize(("version", "slots"), [("0.27", 14), ("0.32", 15), ("0.33", 0)])
def test_new_command_step_limit_holds_draft_slots(version, slots):
    result = build_launch("vllm", "dflash", 15, engine_version=version, concurrency=400, **SHORT)
    step_tokens = int(parse_flags(result.command)["--max-num-batched-tokens"])
    assert 0 <= step_tokens - (400 * (16 + slots) + 4096) < 1024


def test_draft_slots_limit_predicted_batch_under_explicit_step_limit():
    fields = {"engine_version": "0.32", "max_step_tokens": 31 * 8, "drafters": [DFLASH]}
    below, at_limit, past = (
        get_curve(get_recommendation(concurrency=load, **fields))[15] for load in (7, 8, 15)
    )
    assert below.verify_ms < at_limit.verify_ms == pytest.approx(past.verify_ms)


@pytest.mark.parametrize(("version", "expected"), [("0.27", 768), ("0.32", 768), ("0.33", 512)])
def test_deepep_step_limit_holds_draft_slots(version, expected):
    """Each group verifies 20 x 16 tokens, plus 20 x 14, 20 x 15 or 20, in multiples of 256."""
    fields = {"role": "decode", "concurrency": 32 * 20, **WIDE, **SHORT}
    flags = parse_flags(
        build_launch("vllm", "dflash", 15, engine_version=version, **fields).command
    )
    assert (flags["--all2all-backend"], flags["--max-num-seqs"]) == ("deepep_low_latency", "20")
    assert int(flags["--max-num-batched-tokens"]) == expected


@pytest.mark.parametrize(
    ("version", "expected"), [("0.27", 2 * 256 * 14), ("0.32", 2 * 256 * 15), ("0.33", 2048)]
)
def test_prefill_step_limit_is_twice_its_draft_slots(version, expected):
    fields = {"gpu": "a100-sxm-80gb", "role": "decode", "input_tokens": 16, "output_tokens": 16}
    result = build_launch("vllm", "dflash", 15, engine_version=version, **fields)
    flags = parse_flags(result.prefill_command)
    assert flags["--max-num-seqs"] == "256"
    assert int(flags.get("--max-num-batched-tokens", 2048)) == expected
    assert "--max-num-batched-tokens" not in result.baseline_prefill_command
