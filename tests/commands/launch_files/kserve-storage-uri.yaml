apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
spec:
  predictor:
    nodeSelector:
      nvidia.com/gpu.product: NVIDIA-H200
    model:
      modelFormat: {name: huggingface}
      storageUri: "hf://Qwen/Qwen3-8B:main"  # pinned later
      resources:
        requests: {nvidia.com/gpu: "2"}
        limits: {nvidia.com/gpu: "2"}
