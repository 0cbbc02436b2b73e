import json
import logging
import re

import pytest
import yaml
from typer.testing import CliRunner

from draftwise.cli import app
from draftwise.client import Client, RecommendRequest
from tests.commands.samples import (
    MODEL,
    SECRET,
    build_request_body,
    convert_to_windows_text,
    load_sample,
)

SERVE = f"vllm serve {MODEL} "
NGRAM = """-sc '{"method": "ngram", "num_speculative_tokens": 20}'"""
SGLANG = f"sglang serve {MODEL} "


def post_command(client, command, route="/recommend", **fields):
    return client.post(route, json={"command": command, "gpu": "h100-sxm", **fields})


def join_messages(answer, code):
    return " ".join(warning["message"] for warning in answer["warnings"] if warning["code"] == code)


def get_changes(answer):
    changes = answer["launch"]["changes"]
    return {change["setting"]: (change["before"], change["after"]) for change in changes}


def test_command_is_priced_like_equivalent_fields(client):
    command = f"docker run vllm/vllm-openai:v0.30.0 {MODEL} -tp 2 -q fp8 --kv-cache-dtype fp8 "
    answer = post_command(client, command + NGRAM).json()
    deployment = {"tensor_parallel": 2, "weight_dtype": "fp8", "kv_dtype": "fp8"}
    body = {"model": MODEL, "gpu": "h100-sxm", "deployment": deployment}
    deployment["engine_version"] = "0.30.0"
    requested = client.post("/recommend", json=body).json()
    assert (answer["recommendation"], answer["deployment"]) == (
        requested["recommendation"],
        requested["deployment"],
    )
    assert (requested["current"], requested["launch"]["edited"]) == (None, None)
    drafters = [{"method": "ngram", "draft_lengths": [20]}]
    (candidate,) = client.post("/recommend", json=body | {"drafters": drafters}).json()[
        "candidates"
    ]
    assert answer["current"] == candidate["curve"][0] | {"method": "ngram", "checkpoint": None}


def test_requested_field_overrides_and_edits_command(client):
    answer = post_command(
        client, SERVE + "-tp 2", deployment={"tensor_parallel": 4, "kv_dtype": "fp8"}
    )
    answer = answer.json()
    assert answer["deployment"]["tensor_parallel"] == 4
    assert re.findall(r"\d+", join_messages(answer, "command_overridden")) == ["4", "2"]
    assert answer["launch"]["edited"].startswith(SERVE + "-tp 4 --kv-cache-dtype fp8 --spec")
    assert get_changes(answer)["tensor_parallel_size"] == ("2", "4")


def test_unknown_variable_is_required_and_not_edited(client):
    command = "vllm serve $MODEL -tp $GPUS"
    (error,) = post_command(client, command, model=MODEL).json()["errors"]
    assert (error["field"], "$GPUS on line 1" in error["message"]) == (
        "deployment.tensor_parallel",
        True,
    )
    answer = post_command(client, command, model=MODEL, deployment={"tensor_parallel": 2}).json()
    assert answer["launch"]["edited"].startswith(command + " --speculative-config")


@pytest.mark.parametrize(
    ("command", "field", "cause"),
    [
        (SERVE + "-pp 2", "command", "pipeline or context parallelism"),
        (SERVE + "-pp $STAGES", "command", "pipeline or context parallelism"),
        (f"trtllm-serve {MODEL} --cp_size 2", "command", "pipeline or context parallelism"),
        (SERVE + "--config serve.yaml", "command_files", "config file"),
        (SERVE + "--config $CHOSEN", "command", "comes from $CHOSEN"),
        (SGLANG + "--disaggregation-mode prefill", "command", "only prefills"),
        (SERVE + "-tp 5000", "deployment.tensor_parallel", "cannot be priced"),
        (f"vllm serve s3://me:{SECRET}@host/model", "model", "may hold a key"),
        ("#" * 100_001, "command", "100,000 characters"),
        (None, "model", "required"),
    ],
    ids=range(10),
)
def test_unsupported_command_is_rejected(client, command, field, cause):
    response = post_command(client, command)
    (error,) = response.json()["errors"]
    assert (response.status_code, error["field"], cause in error["message"]) == (422, field, True)
    assert SECRET not in response.text


@pytest.mark.parametrize(
    ("command", "code", "subject"),
    [
        (SERVE + "-tp 2 -dcp 2", "command_not_modelled", "context parallelism"),
        (SERVE + "--kv-transfer-config.kv_role kv_both", "command_not_modelled", "KV connector"),
        (SERVE + "--enable-lora", "command_not_modelled", "LoRA"),
        (SGLANG + "--dp 4", "command_replicas", "4 replicas"),
        (SERVE + '$EXTRA "$@"', "command_unknown_value", "$EXTRA and $@"),
        (SERVE + "--max-model-len $L", "command_unknown_value", "$L on line 1"),
        (SERVE + "-tp ${N:-2}", "command_assumed_value", "$N on line 1"),
        ("vllm serve /models/qwen3-8b/", "model_assumed_copy", "/models/qwen3-8b/"),
        (f"trtllm-serve {MODEL}", "command_new_file", "draftwise.yaml"),
    ],
)
def test_uncertain_or_unmodelled_setting_warns(client, command, code, subject):
    assert subject in join_messages(post_command(client, command).json(), code)


def test_context_limit_past_cache_cannot_start_despite_shared_prefix(client):
    workload = {"input_tokens": 9000, "shared_prefix_tokens": 8900}
    answer = post_command(client, SERVE + "--max-model-len 900000", workload=workload).json()
    assert answer["assessment"]["status"] == "cannot_start"
    assert "max_model_len" in [change["setting"] for change in answer["launch"]["changes"]]


def test_local_drafter_copy_and_settings_are_kept(client):
    head = "RedHatAI/Qwen3-8B-speculator.eagle3"
    config = '{"method": "eagle3", "model": "/m/Qwen3-8B-speculator.eagle3", "own": 1, "%s": %d}'
    before, after = (f"{SERVE}-sc '{config % ('num_speculative_tokens', d)}'" for d in (7, 3))
    drafters = [{"method": "eagle3", "checkpoint": head, "draft_lengths": [3]}]
    answer = post_command(client, before, drafters=drafters).json()
    assert (answer["launch"]["edited"], answer["current"]["checkpoint"]) == (after, head)


@pytest.mark.parametrize(("concurrency", "limit"), [(8, None), (136, (None, "136"))])
def test_request_limit_is_added_only_if_speculation_lowers_it(client, concurrency, limit):
    drafters = [{"method": "eagle3", "checkpoint": "own/head", "acceptance": {"rate": 0.9}}]
    answer = post_command(
        client, SGLANG, workload={"concurrency": concurrency}, drafters=drafters
    ).json()
    assert get_changes(answer).get("max_running_requests") == limit
    assert "context_length" not in get_changes(answer)


def test_command_limits_are_priced_and_overridable(client):
    limits = "--max-model-len 9000 --max-num-batched-tokens 4096 --gpu-memory-utilization 0.8"
    command = f"{SERVE}-dp 2 --max-num-seqs 16 {limits} --trust-remote-code"
    expected = {
        "max_context_tokens": 9000,
        "max_requests": 32,
        "max_step_tokens": 4096,
        "memory_fraction": 0.8,
        "role": "decode",
        "trust_remote_code": True,
    }
    answer = post_command(client, command + " --kv-transfer-config.kv_role kv_consumer").json()
    assert expected.items() <= answer["deployment"].items()
    requested = {"max_requests": 100, "memory_fraction": 0.9}
    changed = get_changes(post_command(client, command, deployment=requested).json())
    assert (changed["max_num_seqs"], changed["gpu_memory_utilization"]) == (
        ("16", "50"),
        ("0.8", "0.9"),
    )


@pytest.mark.parametrize("limit", ["", "--max-num-seqs 900"])
def test_hybrid_request_limit_is_lowered_to_state_capacity(client, limit):
    drafters = [{"method": "mtp", "draft_lengths": [4]}]
    answer = post_command(client, f"vllm serve Qwen/Qwen3.5-27B {limit}", drafters=drafters).json()
    assert get_changes(answer)["max_num_seqs"][1] == str(
        answer["recommendation"]["max_concurrency"]
    )
    assert (
        get_changes(post_command(client, answer["launch"]["edited"], drafters=drafters).json())
        == {}
    )


def test_default_request_limit_is_kept_if_states_fit(client):
    """An A100's default is 256 requests, where an H100's is 1,024."""
    fields = {"gpu": "a100-sxm-80gb", "drafters": [{"method": "mtp", "draft_lengths": [1]}]}
    answer = post_command(client, "vllm serve Qwen/Qwen3.5-9B", **fields).json()
    assert 256 < answer["recommendation"]["max_concurrency"] < 1024
    assert "max_num_seqs" not in get_changes(answer)


def test_trtllm_dflash_batch_is_lowered_to_fit_step(client):
    command = f"trtllm-serve {MODEL} --max_batch_size 2048 --max_num_tokens 512 --max_seq_len 2048"
    drafters = [{"method": "dflash", "checkpoint": "own/head", "draft_lengths": [7]}]
    answer = post_command(client, command, drafters=drafters).json()
    assert get_changes(answer)["max_batch_size"] == ("2048", "64")


def test_old_release_is_edited_with_its_setting_names(client):
    image = "docker run nvcr.io/nvidia/tensorrt-llm/release:1.2.1"
    drafters = [{"method": "ngram", "draft_lengths": [3], "acceptance": {"rate": 0.9}}]
    answer = post_command(client, f"{image} trtllm-serve {MODEL}", drafters=drafters).json()
    config = yaml.safe_load(answer["launch"]["files"]["draftwise.yaml"])
    assert config["speculative_config"]["decoding_type"] == "NGram"
    assert config["disable_overlap_scheduler"] is True


@pytest.mark.parametrize(("limit", "is_added"), [("", False), ("--max-num-seqs 8", True)])
def test_graph_limit_is_never_below_engine_default(client, limit, is_added):
    command = f"docker run vllm/vllm-openai:v0.11.0 {MODEL} {limit}"
    drafters = [{"method": "ngram", "draft_lengths": [3], "acceptance": {"rate": 0.9}}]
    answer = post_command(client, command, drafters=drafters, workload={"concurrency": 8}).json()
    assert answer["launch"]["edited"].endswith("--cuda-graph-sizes 32") == is_added


def test_sweep_edits_command_for_every_tensor_parallel_size(client):
    vary = {"concurrency": [1, 4], "tensor_parallel": [1, 2]}
    answer = post_command(client, SERVE + "-tp 2 --port 9", "/sweep", vary=vary).json()
    starts = [series["plan"]["launch"]["edited"].split(" --spec")[0] for series in answer["series"]]
    assert starts == [SERVE + "-tp 1 --port 9", SERVE + "-tp 2 --port 9"]


def test_observation_reads_command_without_storing_secrets(isolated_client, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    runs = {"speculative": {"acceptance_length": 1.6}, "workload": {"concurrency": 1}}
    response = isolated_client.post(
        "/observations", json=build_request_body(load_sample("vllm config"), **runs)
    )
    stored = response.json()
    assert (stored["drafter"]["method"], stored["draft_length"]) == ("ngram", 5)
    assert (stored["model"]["name"], stored["deployment"]["tensor_parallel"]) == (MODEL, 2)
    on_disk = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert stored["id"].encode() in on_disk
    assert SECRET not in response.text + caplog.text + on_disk.decode("latin-1")


def test_client_defaults_do_not_override_command(start_service):
    request = RecommendRequest(command=SGLANG + f"--api-key {SECRET}", gpu="h100-sxm")
    with Client(start_service()) as service:
        assert request.command + " --speculative" in service.recommend(request).launch.edited
    assert SECRET not in repr(request)


@pytest.fixture
def run_recommend(monkeypatch, tmp_path, database_url):
    monkeypatch.setenv("DRAFTWISE_DATABASE_URL", database_url)
    monkeypatch.chdir(tmp_path)
    return lambda line, text=None: CliRunner().invoke(
        app, ["recommend", "--gpu", "h100-sxm", *line.split()], input=text
    )


def test_cli_edit_preserves_bytes_and_is_idempotent(run_recommend):
    text = load_sample("vllm script", convert_to_windows_text).text.removeprefix("\ufeff").encode()
    first = run_recommend("--command - --launch", text).stdout_bytes
    assert first.startswith(
        text.partition(b" > server.log")[0] + b" \\\r\n    --speculative-config"
    )
    assert run_recommend("--command - --launch", first).stdout_bytes == first
    answer = json.loads(run_recommend("--command - --json", first).stdout)
    assert (answer["assessment"]["status"], answer["launch"]["changes"]) == ("optimal", [])


def test_edited_file_is_written_only_to_output_directory(run_recommend, tmp_path):
    (tmp_path / "serve.sh").write_text(f"trtllm-serve {MODEL} --config extra.yml\n")
    (tmp_path / "extra.yml").write_text("# mine\n")
    line = "--command serve.sh --command-file extra.yml --launch"
    rejected = run_recommend(line)
    assert (rejected.exit_code, rejected.stdout, "--files-to" in rejected.stderr) == (2, "", True)
    assert run_recommend(line + " --files-to out").exit_code == 0
    assert (tmp_path / "extra.yml").read_text() == "# mine\n"
    assert (tmp_path / "out/extra.yml").read_text().startswith("# mine\nspeculative_config:\n")
    assert "--command-file" in run_recommend("--command serve.sh").stderr
    assert json.loads(run_recommend(line.replace("--launch", "--json")).stdout)["launch"]["changes"]
