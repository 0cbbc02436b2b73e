apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model:
    uri: hf://Qwen/Qwen3-8B
  parallelism:
    tensor: 2
  template:
    containers:
      - name: main
        env:
          # set by the network team
          - name: UCX_TLS
            value: rc,sm
  prefill:
    replicas: 4  # long prompts
