"""An edit that changes the GPU count also changes the GPU grants, or is refused."""

import pytest

from draftwise.formats.commands.editor import NotEditableError, SettingEdit, apply_edits
from draftwise.formats.commands.gpu_resizing import resize_gpu_grants
from draftwise.formats.commands.reader import CommandText

SERVE = "vllm serve m -tp @"
POD = "kind: Pod\nargs: [--model, m, -tp, '@']\nimage: vllm/vllm-openai\nresources: %s\n"
COMPOSE = "services:\n  a:\n    command: vllm serve m -tp @\n    %s\n"
DEVICES = COMPOSE % "deploy: {resources: {reservations: {devices: [%s]}}}"
DYNAMO = """kind: DynamoGraphDeployment
services:
  Worker:
    resources: {limits: {gpu: "@"}}
    extraPodSpec:
      mainContainer: {command: [python3, -m, dynamo.vllm, -tp, "@"]}
  Other:
    resources: {limits: {gpu: "2"}}
"""
STACK = """servingEngineSpec:
  modelSpec:
  - {modelURL: m, requestGPU: @, vllmConfig: {tensorParallelSize: @}}
"""
LLM_D = """decode:
  parallelism: {tensor: @}
  containers:
  - {modelCommand: vllmServe, resources: {limits: {nvidia.com/gpu: "@"}}}
"""


def resize_command(text, gpu_count):
    original = CommandText(text, {})
    result = apply_edits(original, [SettingEdit("tensor_parallel_size", gpu_count)])
    changes = list(resize_gpu_grants(original, result, gpus_per_node=8))
    return (changes[-1].command if changes else result).text


@pytest.mark.parametrize(("old_count", "new_count"), [(2, 4), (4, 2)])
@pytest.mark.parametrize(
    "template",
    [
        POD % "{limits: {nvidia.com/gpu: @, cpu: 2}, requests: {nvidia.com/gpu: '@'}}",
        POD % "{limits: &r {amd.com/gpu: @}, requests: *r}",
        DYNAMO,
        STACK,
        LLM_D,
        DEVICES % "{driver: nvidia, count: @}",
        DEVICES % "{driver: nvidia, count: all}",
        COMPOSE % "gpus: [{count: @}]",
        "docker run --gpus @ image " + SERVE,
        "docker run --gpus=count=@,capabilities=compute image " + SERVE,
        "docker run --gpus all image " + SERVE,
        "#!/bin/bash\n#SBATCH --gres=gpu:h100:@ -n 2  # per node\n" + SERVE,
        "#SBATCH --gres gpu:@,tmp:2\n#SBATCH --gpus-per-node=h100:@\n" + SERVE,
        "srun -G@ --cpus-per-task 2 bash -c '" + SERVE + "'",
        "mpirun -n @ trtllm-llmapi-launch trtllm-serve m --tp_size @",
        "mpirun -n 1 trtllm-serve m --tp_size @",
        "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5 " + SERVE,
    ],
)
def test_grant_follows_gpu_count(template, old_count, new_count):
    result = resize_command(template.replace("@", str(old_count)), new_count)
    assert result == template.replace("@", str(new_count))


@pytest.mark.parametrize(
    ("template", "two_ids", "one_id"),
    [
        ("export CUDA_VISIBLE_DEVICES=%s\n" + SERVE, "4,5", "4"),
        ("""docker run --gpus '"device=%s"' image """ + SERVE, "4,5", "4"),
        ("docker run -e HIP_VISIBLE_DEVICES=%s image " + SERVE, "4,5", "4"),
        (DEVICES % "{device_ids: [%s]}", "'4', '5'", "'4'"),
    ],
)
def test_device_list_shrinks_but_does_not_grow(template, two_ids, one_id):
    text = (template % two_ids).replace("@", "2")
    assert resize_command(text, 1) == (template % one_id).replace("@", "1")
    with pytest.raises(NotEditableError):
        resize_command(text, 4)


@pytest.mark.parametrize(
    ("template", "new_count", "name"),
    [
        (POD % "{limits: {nvidia.com/gpu: 2}}", 16, "resources.limits.nvidia.com/gpu"),
        (POD % "{limits: {nvidia.com/gpu: 1}}", 4, "resources.limits.nvidia.com/gpu"),
        (POD % "{claims: [{name: gpus}]}", 4, "resources.claims"),
        ("docker run --gpus $N image " + SERVE, 4, "--gpus"),
        (
            "podman run --device nvidia.com/gpu=0 --device nvidia.com/gpu=1 i " + SERVE,
            4,
            "--device",
        ),
        ("CUDA_VISIBLE_DEVICES=$IDS " + SERVE, 1, "CUDA_VISIBLE_DEVICES"),
        (f"#SBATCH --gpus=4\n{SERVE} &\n{SERVE}", 4, "#SBATCH --gpus"),
        (
            "resources: {agg_nodes: 1}\n"
            "backend: {vllm_config: {aggregated: {tensor-parallel-size: @}}}",
            4,
            "resources",
        ),
    ],
)
def test_uneditable_grant_refuses_only_a_change_of_gpu_count(template, new_count, name):
    text = template.replace("@", "2")
    assert resize_command(text, 2) == text
    with pytest.raises(NotEditableError) as raised:
        resize_command(text, new_count)
    assert raised.value.args == (name,)


def test_recommendation_reports_the_grant_change_or_refuses(client):
    pod = """kind: Pod
spec:
  containers:
  - image: vllm/vllm-openai:v0.30.0
    env:
    - name: TP
      value: "2"
    args: ["--model","Qwen/Qwen3-32B","-tp","$(TP)"]
    resources:
      limits:
        nvidia.com/gpu: 2
"""
    body = {"gpu": "h200", "max_draft_length": 2, "deployment": {"tensor_parallel": 4}}
    launch = client.post("/recommend", json=body | {"command": pod}).json()["launch"]
    changes = {
        change["setting"]: (change["before"], change["after"]) for change in launch["changes"]
    }
    assert changes["resources.limits.nvidia.com/gpu"] == ("2", "4")
    assert launch["edited"].endswith("nvidia.com/gpu: 4\n")

    script = "CUDA_VISIBLE_DEVICES=0,1 vllm serve Qwen/Qwen3-32B -tp 2"
    answer = client.post("/recommend", json=body | {"command": script}).json()
    assert answer["launch"]["edited"] is None
    assert "command_not_edited" in [warning["code"] for warning in answer["warnings"]]
