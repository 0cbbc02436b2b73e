import json
import re

import pytest
import yaml

from draftwise.formats.commands.editor import NotEditableError, SettingEdit, apply_edits
from draftwise.formats.commands.listing import list_servers
from draftwise.formats.commands.reader import CommandText
from tests.commands.samples import (
    LAUNCH_FILES,
    MODEL,
    convert_to_windows_text,
    parse_server,
    read_launch_file,
)

# The model, GPUs, context limit, engine release and role of the last server that is not a prefill
# worker.
EXPECTED_SETUPS = {
    "Dockerfile": ("google/gemma-4-31B-it", 2, 32768, "0.30.0", "both"),
    "Dockerfile.sglang": (MODEL, 2, None, "0.5.13", "both"),
    "Dockerfile.stages": (MODEL, 2, 8192, "0.30.0", "both"),
    "compose-entrypoint-args.yml": (MODEL, 2, 32768, "0.30.0", "both"),
    "dynamo-components.yaml": (MODEL, 2, None, "1.0.0", "decode"),
    "dynamo.yaml": ("Qwen/Qwen3-32B-FP8", 2, None, "0.11.0", "decode"),
    "helm-two-models.yaml": ("meta-llama/Llama-3.1-8B-Instruct", 1, 8192, "0.30.0", "both"),
    "kserve-isvc.yaml": (MODEL, 1, 16384, None, "both"),
    "kserve-llmisvc-roles.yaml": (MODEL, 2, None, None, "decode"),
    "kserve-llmisvc.yaml": (MODEL, 2, 8192, "0.34.0", "both"),
    "kserve-storage-uri.yaml": (MODEL, 2, None, None, "both"),
    "kserve-vllm-runtime.yaml": ("pvc://models/Qwen3-8B/", 2, None, None, "both"),
    "llmd-roles.yaml": (MODEL, 2, None, None, "decode"),
    "llmd-values.yaml": (MODEL, 2, None, None, "both"),
    "mirrored-image.yaml": ("/models/Llama-3.1-8B-Instruct", 1, 8192, "0.11.0", "both"),
    "ray-serve-roles.yaml": (MODEL, 2, None, None, "decode"),
    "rayservice.yaml": (MODEL, 1, 4096, None, "both"),
    "regressed-d15.yaml": (
        "RedHatAI/Llama-3.3-70B-Instruct-FP8-dynamic",
        4,
        32768,
        "0.30.0",
        "both",
    ),
    "vllmruntime.yaml": (MODEL, 1, 4096, None, "both"),
}
# A word of the cause, and one of the remedy.
EXPECTED_ERRORS = {
    "compose-spec-in-branch.yml": r"\$EXTRA.*branch.*command line",
    "helm-own-chart.yaml": "chart.*helm template",
    "modal-app.py.txt": "Python.*YAML config",
    "trtllm-appended-heredoc.sh": "config file.*branch.*finished file",
}
DRAFTERS = [{"method": "eagle3", "checkpoint": "own/head", "draft_lengths": [3]}]
SPECULATION = {"method": "eagle3", "num_speculative_tokens": 3, "model": "own/head"}


def post_command(client, text, route="/recommend", **fields):
    body = {"command": text, "gpu": "h100-sxm", "drafters": DRAFTERS, **fields}
    return client.post(route, json=body).json()


def find_last_server(text):
    return [server for server in list_servers(text) if server.role != "prefill"][-1]


def test_every_launch_file_has_expected_result():
    assert {path.name for path in LAUNCH_FILES.iterdir()} == {*EXPECTED_SETUPS, *EXPECTED_ERRORS}


@pytest.mark.parametrize("encode", [str, convert_to_windows_text])
@pytest.mark.parametrize("name", EXPECTED_SETUPS)
def test_launch_file_is_parsed(name, encode):
    text = encode(read_launch_file(name))
    summary = find_last_server(text)
    server = CommandText(text, {}, server_name=summary.name).server
    assert (
        summary.model,
        summary.gpu_count,
        server.setup.max_context_tokens,
        server.engine_version,
        summary.role,
    ) == EXPECTED_SETUPS[name]


@pytest.mark.parametrize("name", EXPECTED_SETUPS)
def test_launch_file_edit_is_minimal_and_idempotent(client, name):
    text = read_launch_file(name)
    server_name = find_last_server(text).name
    edited = post_command(client, text, server=server_name)["launch"]["edited"]

    before, after = (CommandText(t, {}, server_name=server_name) for t in (text, edited))
    selected = [*before.selected_indices, *before.prefill_indices]
    assert len(selected) == (2 if EXPECTED_SETUPS[name][-1] == "decode" else 1)
    for index, (old, new) in enumerate(zip(before.servers, after.servers, strict=True)):
        drafter = ("eagle3", "own/head", 3, None, ()) if index in selected else old.setup.drafter
        assert (new.setup.drafter, new.gpu_count) == (drafter, old.gpu_count)
    assert re.findall("#.*", edited) == re.findall("#.*", text)
    if "ngram" not in text.lower() and "eagle" not in text:
        characters = iter(edited)
        assert all(character in characters for character in text), "Text is only inserted."

    windows = post_command(client, convert_to_windows_text(text), server=server_name)
    assert windows["launch"]["edited"] == convert_to_windows_text(edited)
    again = post_command(client, edited, server=server_name)["launch"]
    assert (again["edited"], again["changes"]) == (edited, [])


@pytest.mark.parametrize("encode", [str, convert_to_windows_text])
@pytest.mark.parametrize("name", EXPECTED_ERRORS)
def test_unreadable_file_error_has_cause_and_remedy(client, name, encode):
    (error,) = post_command(client, encode(read_launch_file(name)))["errors"]
    assert error["field"] == "command"
    assert re.search(EXPECTED_ERRORS[name], error["message"])


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("kserve-storage-uri.yaml", "spec.predictor.model.args"),
        ("llmd-values.yaml", "decode.containers.0.args"),
        ("vllmruntime.yaml", "spec.vllmConfig.extraArgs"),
    ],
)
def test_new_arguments_are_written_where_controller_reads_them(name, path):
    command = CommandText(read_launch_file(name), {})
    node = yaml.safe_load(
        apply_edits(command, [SettingEdit("speculative_config", SPECULATION)]).text
    )
    for key in path.split("."):
        node = node[int(key) if key.isdigit() else key]
    assert (node[0], json.loads(node[1])) == ("--speculative-config", SPECULATION)


@pytest.mark.parametrize(
    ("name", "expected_line"),
    [
        ("llmd-values.yaml", "args: []  # none so far"),
        ("ray-serve-roles.yaml", "engine_kwargs: {}"),
    ],
)
def test_removal_of_last_setting_leaves_empty_collection(name, expected_line):
    command = CommandText(read_launch_file(name), {}, pinned_indices=(0,))
    edits = [SettingEdit("speculative_config", value) for value in (SPECULATION, None)]
    assert expected_line in map(str.strip, apply_edits(command, edits).text.splitlines())


def test_ray_settings_are_keyword_arguments():
    edits = [SettingEdit("speculative_config", SPECULATION), SettingEdit("max_num_seqs", 8)]
    text = apply_edits(CommandText(read_launch_file("rayservice.yaml"), {}), edits).text
    (application,) = yaml.safe_load(yaml.safe_load(text)["spec"]["serveConfigV2"])["applications"]
    assert application["args"]["llm_configs"][0]["engine_kwargs"] == {
        "max_model_len": 4096,
        "tensor_parallel_size": 1,
        "speculative_config": SPECULATION,
        "max_num_seqs": 8,
    }


def test_dockerfile_exec_form_stays_json_after_removal():
    command = CommandText(read_launch_file("Dockerfile.sglang"), {})
    edits = [SettingEdit(f"speculative_{key}", None) for key in ("algorithm", "num_draft_tokens")]
    text = apply_edits(command, edits).text
    line = re.sub(r"\\\n( *#.*\n)*", "", text).splitlines()[-1]
    assert json.loads(line.removeprefix("CMD")) == ["--model-path", MODEL, "--tp", "2"]
    assert "# tuned for code" in text


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ('CMD ["m", "-tp", "2"]', 2),
        ('ENTRYPOINT vllm serve m\nCMD ["-tp", "2"]', 1),
        ('CMD ["-tp", "2"]\nENTRYPOINT ["vllm", "serve", "m"]', 2),
        ('CMD ["-tp", "2"]\nFROM base\nENTRYPOINT ["vllm", "serve", "m"]', 1),
        ("ARG N=2\nCMD vllm serve m -tp $N", None),
        ("env N 4\ncmd vllm serve m -tp $N", 4),
        ('COPY start.sh /\nENTRYPOINT ["/start.sh"]\nCMD ["8"]', 8),
    ],
)
def test_dockerfile_semantics_match_docker(instructions, expected):
    text = f"FROM vllm/vllm-openai AS base\n{instructions}"
    (server,) = list_servers(text, {"start.sh": "exec vllm serve m -tp $1"})
    assert server.gpu_count == expected


def test_hugging_face_runtime_is_resized_through_its_gpus(client):
    text = read_launch_file("kserve-storage-uri.yaml")
    edited = post_command(client, text, deployment={"tensor_parallel": 4})["launch"]["edited"]
    resources = yaml.safe_load(edited)["spec"]["predictor"]["model"]["resources"]
    assert resources == {key: {"nvidia.com/gpu": "4"} for key in ("requests", "limits")}
    assert parse_server(text + "      args: [--tensor-parallel-size=1]\n").gpu_count == 2


def test_served_name_is_not_edited_as_model():
    text = read_launch_file("kserve-llmisvc.yaml").replace("hf://Qwen/Qwen3-8B", "pvc://weights")
    assert parse_server(text).setup.model == MODEL
    with pytest.raises(NotEditableError):
        apply_edits(CommandText(text, {}), [SettingEdit("model", "Qwen/Qwen3-32B")])


def test_production_stack_disables_prefix_cache_by_default():
    servers = CommandText(read_launch_file("helm-two-models.yaml"), {}).servers
    servers.append(parse_server(read_launch_file("vllmruntime.yaml")))
    assert [server.setup.caches_prefixes for server in servers] == [True, False, False]


@pytest.mark.parametrize(
    ("connector", "role"), [("NixlConnector", "decode"), ("OffloadingConnector", "both")]
)
def test_decode_name_needs_transfer_connector(connector, role):
    flags = f"--kv-transfer-config.kv_connector {connector} --kv-transfer-config.kv_role kv_both"
    (server,) = list_servers(f"services:\n  decode:\n    command: vllm serve m {flags}")
    assert server.role == role


def test_prefill_worker_is_priced_and_follows_requested_fields(client):
    text = read_launch_file("dynamo.yaml")
    assert post_command(client, text)["deployment"]["prefill"]["tensor_parallel"] == 1
    deployment = {"kv_dtype": "fp8", "role": "decode", "prefill": {"tensor_parallel": 2}}
    edited = post_command(client, text, deployment=deployment)["launch"]["edited"]
    for server in CommandText(edited, {}).servers:
        assert (server.setup.kv_dtype, server.gpu_count) == ("fp8", 2)
        assert [grant.size for grant in server.gpu_grants] == [2]


@pytest.mark.parametrize(
    ("name", "is_version_known"), [("mirrored-image.yaml", True), ("kserve-isvc.yaml", False)]
)
def test_unknown_engine_release_gives_warning(client, name, is_version_known):
    warnings = post_command(client, read_launch_file(name))["warnings"]
    assert ("command_unknown_value" not in [w["code"] for w in warnings]) == is_version_known


@pytest.mark.parametrize(
    ("text", "field", "cause"),
    [
        (
            read_launch_file("kserve-llmisvc.yaml") + "  baseRefs: [{name: a}]",
            "command",
            "baseRefs",
        ),
        (read_launch_file("kserve-isvc.yaml") + "    workerSpec: {}", "command", "workerSpec"),
        ("kind: VLLMRuntime\nspec: {vllmConfig: {extraArgs: -tp 2}}", "command", "sequence"),
        ("applications: [{args: {llm_config: {engine_kwargs: [a]}}}]", "command", "mapping"),
        ("applications: [{args: {llm_configs: [a.yaml]}}]", "command", "another file"),
        (f"model: {MODEL}\nllm: {{args: [--max-model-len=8192]}}", "command", "helm template"),
        (
            f'if big; then A="-tp 2"; fi\nvllm serve {MODEL} $A',
            "deployment.tensor_parallel",
            "$A as a branch sets it",
        ),
        (
            f'A="--spec-method mtp"\n[ -n "$OFF" ] && A=\nvllm serve {MODEL} $A',
            "command",
            "a branch",
        ),
    ],
    ids=range(8),
)
def test_hidden_settings_are_rejected(client, text, field, cause):
    (error,) = post_command(client, text)["errors"]
    assert (error["field"], cause in error["message"]) == (field, True)
