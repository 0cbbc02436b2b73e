modelArtifacts:
  name: chat
  uri: pvc+hf://cache/hub/Qwen/Qwen3-8B
decode:
  parallelism:
    tensor: 2
  acceleratorTypes:
    labelKey: nvidia.com/gpu.product
    labelValues: [NVIDIA-H200]
  containers:
    - name: vllm
      modelCommand: vllmServe
      args:  # none so far
prefill:
  create: false
  containers:
    - {name: vllm, modelCommand: vllmServe}
