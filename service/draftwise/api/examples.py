"""Example request bodies for Swagger UI. Each one succeeds unchanged."""

from fastapi.openapi.models import Example

RECOMMEND_EXAMPLES: dict[str, Example] = {
    "minimal": {
        "summary": "A minimal request",
        "value": {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"},
    },
    "own_command": {
        "summary": "Your own launch command, edited",
        "value": {
            "command": (
                "vllm serve Qwen/Qwen3-8B \\\n  --max-model-len 32768 \\\n"
                "  --reasoning-parser qwen3 \\\n"
                """  --speculative-config '{"method": "ngram", "num_speculative_tokens": 5}'\n"""
            ),
            "gpu": "h100-sxm",
            "workload": {"concurrency": 8},
        },
    },
    "pasted_config": {
        "summary": "A pasted config.json",
        "value": {
            "model": {
                "name": "meta-llama/Llama-3.3-70B-Instruct",
                "hf_config": {
                    "model_type": "llama",
                    "hidden_size": 8192,
                    "intermediate_size": 28672,
                    "num_hidden_layers": 80,
                    "num_attention_heads": 64,
                    "num_key_value_heads": 8,
                    "vocab_size": 128256,
                    "max_position_embeddings": 131072,
                    "torch_dtype": "bfloat16",
                },
            },
            "gpu": "h100-sxm",
            "deployment": {"tensor_parallel": 4, "weight_dtype": "fp8"},
            "workload": {
                "concurrency": 16,
                "input_tokens": 1000,
                "output_tokens": 500,
                "domain": "chat",
            },
        },
    },
    "large_moe": {
        "summary": "A large mixture of experts",
        "value": {
            "model": "deepseek-ai/DeepSeek-R1",
            "gpu": "h200-sxm",
            "deployment": {"engine": "sglang", "tensor_parallel": 8, "expert_parallel": 8},
            "workload": {
                "concurrency": 64,
                "input_tokens": 2000,
                "output_tokens": 2000,
                "domain": "reasoning",
            },
            "objective": "throughput",
        },
    },
    "custom_gpu": {
        "summary": "A GPU that the catalog lacks",
        "value": {
            "model": "meta-llama/Llama-3.1-8B-Instruct",
            "gpu": {
                "name": "my-gpu",
                "generation": "hopper",
                "memory_gib": 96,
                "memory_bandwidth_gb_per_s": 4000,
                "tflops": {"bf16": 800, "fp8": 1600},
            },
            "workload": {"concurrency": 8},
        },
    },
    "measured_acceptance": {
        "summary": "Your own measured acceptance",
        "value": {
            "model": "Qwen/Qwen3-32B",
            "gpu": "h100-sxm",
            "deployment": {"tensor_parallel": 2, "weight_dtype": "fp8"},
            "workload": {
                "concurrency": 32,
                "input_tokens": 2000,
                "output_tokens": 500,
                "domain": "coding",
            },
            "drafters": [
                {
                    "method": "eagle3",
                    "checkpoint": "RedHatAI/Qwen3-32B-speculator.eagle3",
                    "acceptance": {"length_by_draft_length": {"3": 2.6}},
                },
                {"method": "external", "model": "Qwen/Qwen3-0.6B", "draft_lengths": [2, 4]},
            ],
        },
    },
}

_ATTENTION = {
    "batch": 32,
    "context_tokens": 8192,
    "query_tokens": 4,
    "query_heads": 32,
    "kv_heads": 4,
    "head_dim": 128,
}
_MOE = {
    "tokens": 64,
    "hidden_size": 4096,
    "intermediate_size": 192,
    "experts": 128,
    "experts_per_token": 8,
}

TIMINGS_EXAMPLES: dict[str, Example] = {
    "four_kernels": {
        "summary": "Four kinds of kernel",
        "value": {
            "gpu": "h100-sxm",
            "engine": "vllm",
            "kernels": [
                {"kernel": "gemm", "dtype": "bf16", "m": 64, "n": 4096, "k": 4096},
                {"kernel": "attention", "dtype": "bf16", **_ATTENTION},
                {"kernel": "moe", "dtype": "fp8", **_MOE, "expert_parallel": 1},
                {"kernel": "all_reduce", "gpus": 8, "bytes": 524288},
            ],
        },
    }
}

OBSERVATION_EXAMPLES: dict[str, Example] = {
    "figures": {
        "summary": "A pair of runs, as made-up figures in a scope of their own",
        "value": {
            "scope": "example",
            "model": "Qwen/Qwen3-8B",
            "gpu": "h100-sxm",
            "workload": {"concurrency": 8, "input_tokens": 200, "output_tokens": 256},
            "drafter": {"method": "eagle3", "checkpoint": "RedHatAI/Qwen3-8B-speculator.eagle3"},
            "draft_length": 3,
            "baseline": {"tpot_ms": 7.4},
            "speculative": {"tpot_ms": 6.1, "per_position": [0.68, 0.42, 0.25]},
        },
    }
}

SWEEP_EXAMPLES: dict[str, Example] = {
    "loads": {
        "summary": "From one request to what memory holds",
        "value": {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"},
    },
    "limit": {
        "summary": "The fewest GPUs under a limit on time per token",
        "value": {
            "model": "meta-llama/Llama-3.3-70B-Instruct",
            "gpu": "h200-sxm",
            "vary": {"tensor_parallel": [2, 4, 8]},
            "tpot_limit_ms": 20,
        },
    },
    "fleet": {
        "summary": "The cheapest fleet for an arrival rate, at your prices",
        "value": {
            "model": "meta-llama/Llama-3.3-70B-Instruct",
            "gpu": "h200-sxm",
            "vary": {"gpu": ["h200-sxm", "b200"]},
            "gpu_prices_per_hour": {"h200-sxm": 3, "b200": 5},
            "workload": {"request_rate_per_s": 47},
            "tpot_limit_ms": 20,
            "ttft_limit_ms": 400,
        },
    },
    "codesign": {
        "summary": "What if the model or its drafter were built otherwise?",
        "value": {
            "model": "Qwen/Qwen3-30B-A3B",
            "gpu": "h200-sxm",
            "workload": {"concurrency": 32, "input_tokens": 2000},
            "drafters": [{"method": "eagle3"}],
            "vary": {
                "concurrency": [32],
                "kv_heads": [1, 2, 8],
                "experts_per_token": [4],
                "drafter_layers": [2, 4],
            },
        },
    },
}

CODESIGN_EXAMPLES: dict[str, Example] = {
    "attention": {
        "summary": "KV heads, depth and MTP layers at a constant size",
        "value": {
            "model": "Qwen/Qwen3-32B",
            "gpu": "h200-sxm",
            "workload": {"input_tokens": 8000},
            "design_space": {"kv_heads": [2, 8], "layers": [48, 64], "mtp_layers": [1, 3]},
            "hold_constant": "total_parameters",
            "tpot_limit_ms": 25,
        },
    },
}

TRAINING_EXAMPLES: dict[str, Example] = {
    "distill": {
        "summary": "Adapt the base model's head, which was measured on a reasoning distill",
        "value": {
            "model": {
                "name": "deepseek-ai/DeepSeek-R1-Distill-Llama-8B",
                "base_model": "meta-llama/Llama-3.1-8B-Instruct",
            },
            "gpu": "h100-sxm",
            "workload": {"concurrency": 16},
            "drafters": [
                {
                    "method": "eagle3",
                    "checkpoint": "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B",
                    "acceptance": {"length_by_draft_length": {"4": 1.76}},
                }
            ],
            "replicas": 12,
            "gpu_prices_per_hour": {"h100-sxm": 2.5},
            "training": {"from_scratch": False, "methods": ["eagle3"]},
        },
    },
}
