applications:
  - name: chat
    import_path: ray.serve.llm:build_pd_openai_app
    args:
      prefill_config:
        model_loading_config:
          model_id: Qwen/Qwen3-8B
        accelerator_type: H100
      decode_config:
        model_loading_config:
          model_id: Qwen/Qwen3-8B
        accelerator_type: H100
        engine_kwargs:
          tensor_parallel_size: 2  # one pair
          speculative_config:
            method: ngram
            num_speculative_tokens: 20
