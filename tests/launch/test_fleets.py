"""The commands of disaggregated servers, and of wide expert parallelism."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from draftwise.cli import app
from tests.launch.launch_builders import (
    BUILT_IN_MTP,
    DEEPSEEK,
    ENGINES,
    HYBRID,
    build_launch,
    build_launch_with_warnings,
    load_config_file,
    parse_flags,
)
from tests.request_builders import build_request, get_recommendation, get_warning_codes

DECODE = {"role": "decode", "tensor_parallel": 2, "prefill": {"tensor_parallel": 1}}
WIDE = DEEPSEEK | dict.fromkeys(
    ("tensor_parallel", "expert_parallel", "attention_data_parallel"), 32
)


@pytest.mark.parametrize("engine", ENGINES)
def test_aggregated_server_has_no_prefill_command(engine):
    result = build_launch(engine)
    assert result.prefill_command is None
    assert not any(
        word in result.model_dump_json() for word in ("kv_role", "disagg", "transceiver")
    )


def test_vllm_workers_differ_in_role_and_tp_only():
    result = build_launch("vllm", **DECODE)
    prefill, decode = parse_flags(result.prefill_command), parse_flags(result.command)
    roles = [json.loads(side["--kv-transfer-config"])["kv_role"] for side in (prefill, decode)]
    assert roles == ["kv_producer", "kv_consumer"]
    assert (prefill["--tensor-parallel-size"], decode["--tensor-parallel-size"]) == ("1", "2")
    assert prefill["--speculative-config"] == decode["--speculative-config"]
    del prefill["--speculative-config"]
    assert parse_flags(result.baseline_prefill_command) == prefill


@pytest.mark.parametrize(("version", "only_writes"), [("0.35.0", True), ("0.34.0", False)])
def test_vllm_block_drafter_prefill_is_kv_only(version, only_writes):
    result = build_launch("vllm", "dflash", engine_version=version, **DECODE)
    config = json.loads(parse_flags(result.prefill_command)["--speculative-config"])
    assert config.pop("prefill_context_kv_only", False) == only_writes
    assert config == result.speculative_config


def test_lookup_on_prefill_worker_only_for_recurrent_model():
    plain = build_launch("vllm", "ngram", **DECODE)
    assert plain.prefill_command == plain.baseline_prefill_command
    assert (
        "--speculative-config"
        in build_launch("vllm", "ngram", role="decode", **HYBRID).prefill_command
    )


def test_schedule_only_on_decode_worker():
    result = build_launch("sglang", schedule=[(4, 3), (64, 1)], concurrency=64, **DECODE)
    prefill, decode = parse_flags(result.prefill_command), parse_flags(result.command)
    assert [side["--disaggregation-mode"] for side in (prefill, decode)] == ["prefill", "decode"]
    assert prefill["--speculative-algorithm"] == "EAGLE3"
    assert "--speculative-adaptive" in decode.keys() - prefill.keys()


def test_trtllm_workers_have_separate_files_and_shared_draft_kv():
    result = build_launch("trtllm", "dflash", role="decode")
    prefill, decode = load_config_file(result, result.prefill_command), load_config_file(result)
    for key in ("cache_transceiver_config", "speculative_config"):
        assert prefill[key] == decode[key]
    assert prefill.keys() - decode.keys() == {"disable_overlap_scheduler"}
    assert "speculative_config" not in load_config_file(result, result.baseline_prefill_command)
    shared = ["env", "TRTLLM_DISAGG_SHARED_DRAFT_KV=1"]
    assert result.command[:2] == result.prefill_command[:2] == shared


def test_decode_limits_do_not_apply_to_prefill_worker():
    result = build_launch("vllm", max_requests=2, max_step_tokens=64, **DECODE)
    assert "--max-num-batched-tokens" not in result.prefill_command
    assert parse_flags(result.prefill_command)["--max-num-seqs"] == "32"


def test_unsupported_prefill_parallelism_has_no_command():
    split = {"tensor_parallel": 8, "expert_parallel": 4}
    result, warnings = build_launch_with_warnings(
        "vllm", None, role="decode", prefill=split, **DEEPSEEK
    )
    assert result.prefill_command is None
    assert "launch_prefill_not_expressible" in warnings


@pytest.mark.parametrize(
    ("engine", "flag"), [("sglang", "--enable-two-batch-overlap"), ("vllm", "--enable-dbo")]
)
def test_micro_batches_enabled_for_large_speculative_step(engine, flag):
    result, warnings = build_launch_with_warnings(
        engine, BUILT_IN_MTP, role="decode", concurrency=32 * 40, **WIDE
    )
    assert "deepep" in result.shell
    assert flag in set(result.command) - set(result.baseline_command)
    assert "launch_expert_kernels" in warnings


def test_sglang_dispatch_buffer_holds_verified_tokens():
    result = build_launch("sglang", BUILT_IN_MTP, role="decode", concurrency=32 * 40, **WIDE)
    assert result.command[1] == "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK=256"
    assert parse_flags(result.command)["--moe-dense-tp-size"] == "1"
    assert parse_flags(result.prefill_command)["--deepep-mode"] == "normal"


def test_default_all_to_all_backend_warns():
    result, warnings = build_launch_with_warnings("vllm", BUILT_IN_MTP, concurrency=512, **WIDE)
    assert "deepep" not in result.shell
    assert "--all2all-backend" in warnings["launch_expert_kernels"]


def test_cli_prints_prefill_and_decode_commands(monkeypatch, database_url):
    monkeypatch.setenv("DRAFTWISE_DATABASE_URL", database_url)

    def run_cli(flags):
        line = f"recommend Qwen/Qwen3-32B --gpu h100 --tensor-parallel 4 {flags}"
        return CliRunner().invoke(app, line.split())

    worker = "--role decode --prefill-tensor-parallel"
    script = run_cli(f"{worker} 2 --launch-prefill").stdout
    assert "--tensor-parallel-size 2" in script
    text = run_cli(f"{worker} 2").stdout
    assert f"On each prefill worker:\n{script}" in text
    assert "Each decode worker needs" in text
    assert "Set --prefill-tensor-parallel to" in run_cli(f"{worker} 3").stderr
    assert "Add --role decode" in run_cli("--launch-prefill").stderr


@pytest.mark.parametrize("route", ["/recommend", "/sweep", "/simulate"])
def test_decode_role_warns_that_prefill_is_excluded(client, route):
    def has_warning(role):
        request = build_request(
            role=role, concurrency=2, drafters=[{"method": "ngram"}], max_draft_length=1
        )
        request["workload"]["total_requests"] = 10
        warnings = client.post(route, json=request).json()["warnings"]
        return "decode_worker_only" in {warning["code"] for warning in warnings}

    assert has_warning("decode")
    assert not has_warning("both")


def test_vllm_workers_set_transferable_state_layout():
    variable, manager = "VLLM_SSM_CONV_STATE_LAYOUT=DS", "--no-disable-hybrid-kv-cache-manager"
    newest = get_recommendation(role="decode", **HYBRID).launch
    for argv in (newest.command, newest.baseline_command, newest.prefill_command):
        assert argv[:3] == ["env", variable, "vllm"]
        assert manager not in argv
    assert (
        manager
        in get_recommendation(role="decode", engine_version="0.21", **HYBRID).launch.prefill_command
    )
    assert (
        get_recommendation(**HYBRID).launch.command[0]
        == get_recommendation(role="decode").launch.command[0]
        == "vllm"
    )


def test_recurrent_decode_worker_command_is_editable():
    command = shlex.join(get_recommendation(role="decode", **HYBRID).launch.baseline_command)
    edited = get_recommendation(None, command=command).launch.edited
    assert edited.count("VLLM_SSM_CONV_STATE_LAYOUT=DS") == 1
    assert "--speculative-config" in edited


def test_old_vllm_cache_transfer_limits():
    older = {"role": "decode", "engine_version": "0.13"}
    hybrid = get_recommendation("Qwen/Qwen3-Next-80B-A3B-Instruct", **older)
    assert hybrid.launch is None
    assert "launch_not_expressible" in get_warning_codes(hybrid)
    assert "launch_may_not_start" in get_warning_codes(
        get_recommendation("openai/gpt-oss-20b", **older)
    )
    split = {"tensor_parallel": 1, "prefill": {"tensor_parallel": 2}}
    assert get_recommendation(**older, **split).launch.prefill_command is None
    assert get_recommendation(role="decode", engine_version="0.14", **split).launch.prefill_command
