apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: chat}
spec:
  predictor:
    model:
      modelFormat: {name: vLLM}
      storageUri: pvc://models/Qwen3-8B/
      args:
      - --model=/mnt/models
      - --tensor-parallel-size=2
      resources:
        limits: {nvidia.com/gpu: "4"}
