"""Launch commands for one server, Qwen3-8B on two GPUs with a context of 8,192, in each supported
format.
"""

import re
from pathlib import Path

from draftwise.formats.commands.reader import CommandText

LAUNCH_FILES = Path(__file__).parent / "launch_files"
MODEL = "Qwen/Qwen3-8B"
SECRET = "sk-7f3a9c1e5b"

_SAMPLES = r"""
=== vllm script
#!/usr/bin/env bash
# Café notes: keep the parser.
set -euo pipefail
MODEL="${MODEL:-Qwen/Qwen3-8B}"
GPUS=2  # one NVLink pair
exec vllm serve "$MODEL" \
    -tp $GPUS \
    --max_model_len=8K \
    --api-key SECRET \
    --reasoning-parser qwen3 > server.log 2>&1
=== vllm array in a function
serve() {
  vllm serve "$1" "${ARGS[@]}"
}
ARGS=(
  --tensor-parallel 2  # abbreviated
  # the longest contract
  --max-model-len 8192
  --speculative-config.method ngram
  --speculative-config.num_speculative_tokens 5
)
ARGS+=(--api-key SECRET)
serve Qwen/Qwen3-8B
=== vllm json from variables
D=5
SPEC="{\"method\": \"ngram\", \"num_speculative_tokens\": $D}"
HF_TOKEN=SECRET nohup python3 -m vllm.entrypoints.openai.api_server --model Qwen/Qwen3-8B \
  --speculative-config "$SPEC" `# tuned in May` \
  --tensor-parallel-size 2 --max-model-len 8192
=== vllm in a shell in docker
sudo docker run --rm -it --gpus '"device=0,1"' -e HF_TOKEN=SECRET \
  --entrypoint bash vllm/vllm-openai:v0.35.0 -c '
    # warm the cache first
    vllm serve Qwen/Qwen3-8B \
      --tensor-parallel-size 2 --max-model-len 8192'
=== vllm unit
[Unit]
Description=It's the model (on two GPUs)

[Service]
# rotated monthly
Environment="VLLM_API_KEY=SECRET"
ExecStart=/opt/env/bin/vllm serve Qwen/Qwen3-8B \
  -tp 2 --max-model-len 8192
=== vllm compose string
services:
  proxy:
    image: nginx
  llm:
    image: vllm/vllm-openai:v0.35.0
    command: Qwen/Qwen3-8B -tp ${GPUS:-2} --max-model-len 8192 --api-key SECRET  # all in one
=== vllm compose anchors
x-base: &base
  image: vllm/vllm-openai
  environment: {HF_TOKEN: SECRET}
services:
  llm:
    <<: *base
    command: >-
      --model Qwen/Qwen3-8B
      --tensor-parallel-size 2
      --speculative-config '{"method": "ngram", "num_speculative_tokens": 5}'
      --max-model-len 8192
    # restart: always
=== vllm pod with a flow list
kind: Pod
spec:
  containers:
    - image: vllm/vllm-openai
      env: [{name: GPUS, value: "2"}, {name: HF_TOKEN, value: SECRET}]
      args: [
        "Qwen/Qwen3-8B",  # the model
        "--speculative-config", '{"method":"ngram","num_speculative_tokens":5}',
        # sized for the node
        "-tp", "$(GPUS)", "--max-model-len", "8192"
      ]
=== vllm pod as json
{"kind": "Pod", "spec": {"containers": [{"image": "own/vllm", "command": ["sh", "-c",
  "vllm serve Qwen/Qwen3-8B \\\n  -tp 2 \\\n  --max-model-len 8192 --api-key SECRET"]}]}}
=== vllm config
# production
model: Qwen/Qwen3-8B
speculative-config:
  method: ngram  # cheap
  # five was best in May
  num_speculative_tokens: 5
tensor-parallel-size: 2
max-model-len: 8192
api-key: SECRET
=== vllm with files
. ./server.env
vllm serve $MODEL --config /etc/llm/serve.yaml -tp 2
--- server.env
MODEL=Qwen/Qwen3-8B
HF_TOKEN=SECRET
--- llm/serve.yaml
tensor-parallel-size: 8  # the flag wins
max-model-len: 8192
speculative-config: '{"method": "ngram", "num_speculative_tokens": 5}'
=== vllm production stack
servingEngineSpec:
  modelSpec:
    - repository: vllm/vllm-openai
      tag: v0.35.0
      modelURL: Qwen/Qwen3-8B
      hf_token: SECRET
      vllmConfig:
        tensorParallelSize: 2  # one pair
        maxModelLen: 8192
        extraArgs: ["--enable-prompt-tokens-details"]
=== vllm llm-d
modelArtifacts: {uri: "hf://Qwen/Qwen3-8B"}
decode:
  parallelism: {tensor: 2}
  containers:
    - modelCommand: vllmServe
      args:
        - "--max-model-len"
        - "8192"
=== sglang on two nodes
export HF_TOKEN=SECRET
if [ "$RANK" = 0 ]; then
  python3 -m sglang.launch_server --model Qwen/Qwen3-8B --tp 2 --context-len 8192 --node-rank 0
else  # the follower
  python3 -m sglang.launch_server --model Qwen/Qwen3-8B --tp 2 --context-len 8192 --node-rank 1
fi
=== sglang in docker
docker run -d --gpus all \
  --env=HF_TOKEN=SECRET \
  lmsysorg/sglang:v1.0.1-cu130 \
  sglang serve Qwen/Qwen3-8B \
    --speculative-algo NGRAM --speculative-num-draft-tokens 6 \
    --speculative-ngram-max-bfs-breadth 1 \
    --tp-size 2 \
    --context-length 8192
=== sglang deployment
apiVersion: apps/v1
kind: Deployment
spec:
  template:
    spec:
      containers:
      - name: llm
        image: lmsysorg/sglang:latest
        command: [python3, -m, sglang.launch_server]
        args:
        - --model-path=Qwen/Qwen3-8B
        # a chain, not a tree
        - --speculative-algorithm=NGRAM  # no weights
        - --speculative-ngram-max-bfs-breadth=1
        - --speculative-num-draft-tokens=6
        - --tp=2
        - --context-length=8192
        - --api-key=SECRET
---
kind: Service
=== sglang compose list
services:
  llm:
    image: lmsysorg/sglang
    environment:
      HF_TOKEN: SECRET
    entrypoint: python3 -m sglang.launch_server
    command:
      - --model-path
      - Qwen/Qwen3-8B
      - --tp
      - "2"  # one pair
      - --context-length
      - "8192"
=== trtllm here-document
cat > /tmp/extra.yml <<-EOF
→# graphs for small batches
→cuda_graph_config:
→  max_batch_size: 64
→max_seq_len: 8192
→EOF
HF_TOKEN=SECRET trtllm-serve Qwen/Qwen3-8B --tp_size 2 --extra_llm_api_options /tmp/extra.yml
=== trtllm without a file
mpirun -n 1 trtllm-llmapi-launch trtllm-serve serve Qwen/Qwen3-8B --tp_size 2 --max_seq_len 8192
=== trtllm dynamo graph
kind: ConfigMap
metadata: {name: engine}
data:
  engine.yaml: |
    max_seq_len: 8192
    # from the sweep
    speculative_config:
      decoding_type: NGram
      max_draft_len: 5
---
kind: DynamoGraphDeployment
spec:
  services:
    Frontend:
      extraPodSpec:
        mainContainer: {command: [python3, -m, dynamo.frontend]}
    Worker:
      extraPodSpec:
        volumes: [{name: engine, configMap: {name: engine}}]
        mainContainer:
          command: [sh, -c]
          env:
            - {name: ENGINE, value: /config/engine.yaml}
            - {name: HF_TOKEN, value: SECRET}
          args:
            - |
              python3 -m dynamo.trtllm --model-path Qwen/Qwen3-8B \
                --tensor-parallel-size 2 \
                --extra-engine-args "$ENGINE"
=== trtllm config
model: Qwen/Qwen3-8B
tensor_parallel_size: 2
max_seq_len: 8192  # the longest contract
speculative_config: null
""".replace("SECRET", SECRET).replace("→", "\t")


def _parse_sample(text):
    text, *files = re.split(r"^--- (.+)\n", text, flags=re.M)
    return CommandText(text, dict(zip(files[::2], files[1::2], strict=True)))


_, *_PARTS = re.split(r"^=== (.+)\n", _SAMPLES, flags=re.M)
SAMPLE_TEXTS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def load_sample(name, encode=str):
    command = _parse_sample(SAMPLE_TEXTS[name])
    return CommandText(encode(command.text), {n: encode(t) for n, t in command.files.items()})


def read_launch_file(name):
    return (LAUNCH_FILES / name).read_text()


def convert_to_windows_text(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def build_request_body(command, **fields):
    return {"command": command.text, "command_files": command.files, "gpu": "h100-sxm", **fields}


def parse_server(text, **files):
    return CommandText(text, {f"{name}.yaml": content for name, content in files.items()}).server
