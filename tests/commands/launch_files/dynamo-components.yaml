apiVersion: nvidia.com/v1beta1
kind: DynamoGraphDeployment
metadata: {name: chat}
spec:
  env:
    - {name: MODEL, value: Qwen/Qwen3-8B}
  components:
    - name: Generation
      type: decode
      podTemplate:
        spec:
          containers:
            - name: main
              image: nvcr.io/nvidia/ai-dynamo/sglang-runtime:1.8.0
              args:
                - python3 -m dynamo.sglang --model-path $MODEL --tp 2 --disaggregation-mode decode
    - name: Context
      type: prefill
      podTemplate:
        spec:
          containers:
            - name: main
              image: nvcr.io/nvidia/ai-dynamo/sglang-runtime:1.8.0
              args:
                - python3 -m dynamo.sglang --model-path $MODEL --disaggregation-mode prefill
