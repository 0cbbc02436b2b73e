"""Example bodies for the routes that store entries and calibrations. Each one succeeds
unchanged.
"""

from fastapi.openapi.models import Example

from draftwise.schema.calibrations import Calibration


def build_name_example(name: str) -> dict[str, Example]:
    """Return `name` as a path parameter's example. Swagger UI ignores a schema's examples there."""
    return {name: {"value": name}}


MODEL_EXAMPLES: dict[str, Example] = {
    "config": {
        "summary": "A pasted config.json",
        "value": {
            "name": "acme/chat-8b",
            "hf_config": {
                "model_type": "llama",
                "hidden_size": 4096,
                "intermediate_size": 14336,
                "num_hidden_layers": 32,
                "num_attention_heads": 32,
                "num_key_value_heads": 8,
                "vocab_size": 128256,
            },
        },
    }
}

_DATASHEET = {
    "name": "my-gpu",
    "generation": "hopper",
    "memory_gib": 96,
    "memory_bandwidth_gb_per_s": 4000,
    "tflops": {"bf16": 800, "fp8": 1600},
    "interconnect_gb_per_s": 450,
}

GPU_EXAMPLES: dict[str, Example] = {
    "datasheet": {
        "summary": "A datasheet",
        "value": _DATASHEET,
    }
}

DRAFTER_EXAMPLES: dict[str, Example] = {
    "head": {
        "summary": "An EAGLE-3 head that you trained",
        "value": {
            "name": "acme/chat-8b-eagle3",
            "method": "eagle3",
            "targets": ["acme/chat-8b"],
            "shape": {"layers": 1, "intermediate_size": 14336, "vocab_size": 32000},
        },
    }
}

_LATENCIES_US = {
    (4096, 4096): (21, 21, 22, 26, 78),
    (6144, 4096): (28, 28, 29, 36, 113),
    (4096, 14336): (60, 60, 62, 77, 255),
    (28672, 4096): (112, 113, 117, 148, 505),
}

CALIBRATION_EXAMPLES: dict[str, Example] = {
    "gemms": {
        "summary": "Made-up times of an 8B model's GEMMs. They are stored, but not activated",
        "value": {
            "gpu": "h100-pcie",
            "engine": "vllm",
            "source": "An example, not a measurement",
            "activate": False,
            "samples": [
                {
                    "kernel": "gemm",
                    "dtype": "bf16",
                    "m": m,
                    "n": n,
                    "k": k,
                    "latency_us": round(1.25 * latency_us),
                }
                for (n, k), latencies_us in _LATENCIES_US.items()
                for m, latency_us in zip((1, 16, 64, 256, 1024), latencies_us, strict=True)
            ],
        },
    }
}

_EXPORTED = Calibration.model_validate(
    {
        "id": "",
        "gpu": _DATASHEET | {"name": "example-gpu"},
        "engine": "vllm",
        "source": "An example, not a measurement",
    }
).assign_content_id()

IMPORT_EXAMPLES: dict[str, Example] = {
    "export": {
        "summary": "A made-up export without samples. It is stored, but not activated",
        "value": {
            "format": 2,
            "checksum": _EXPORTED.compute_checksum(exclude_unset=True),
            "activate": False,
            "calibration": _EXPORTED.model_dump(mode="json", exclude_unset=True),
            "samples": [],
        },
    }
}
