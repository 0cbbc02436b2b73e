"""Synthetic kernel samples, and helpers that post or fit them."""

from itertools import product

import numpy as np

from draftwise.calibration.calibrate import fit_calibration
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.kernels.timer import KernelTimer
from draftwise.schema.calibrations import CalibrationRequest

CATALOG = load_builtin_catalog()
DATASHEET = {
    "generation": "hopper",
    "memory_gib": 140.401,
    "memory_bandwidth_gb_per_s": 4800,
    "tflops": {"bf16": 989, "fp8": 1979},
    "interconnect_gb_per_s": 450,
}
WEIGHTS = [(4096, 4096), (6144, 4096), (4096, 14336), (28672, 4096), (8192, 8192), (2048, 2048)]


def build_gemm_kernels(rows=(1, 16, 64, 256, 1024), weights=WEIGHTS, dtype="bf16"):
    return [
        {"kernel": "gemm", "dtype": dtype, "m": m, "n": n, "k": k}
        for (n, k), m in product(weights, rows)
    ]


def build_attention_kernels(
    batches=(1, 16, 128),
    contexts=(1024, 8192),
    heads=((8, 8), (32, 8), (32, 4), (32, 1)),
    tokens=(1,),
):
    names = ("batch", "context_tokens", "query_tokens", "query_heads", "kv_heads")
    return [
        {
            "kernel": "attention",
            "dtype": "bf16",
            "head_dim": 128,
            **dict(zip(names, (*sizes, *layout), strict=True)),
        }
        for *sizes, layout in product(batches, contexts, tokens, heads)
    ]


def post_timings(client, kernels, gpu="h100-sxm", **fields):
    response = client.post("/timings", json={"gpu": gpu, "kernels": kernels, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def get_latencies_us(client, kernels, gpu="h100-sxm", **fields):
    return np.array(post_timings(client, kernels, gpu, **fields)["latency_us"])


def attach_latencies(kernels, latencies_us):
    return [
        kernel | {"latency_us": float(latency_us)}
        for kernel, latency_us in zip(kernels, latencies_us, strict=True)
    ]


def build_scaled_samples(client, factor, kernels, gpu="h100-sxm"):
    """Return `kernels` as samples at `factor` times the latency that the service predicts."""
    return attach_latencies(kernels, factor * get_latencies_us(client, kernels, gpu))


def post_calibration(client, samples, gpu="h100-sxm", status=201, **fields):
    response = client.post(
        "/calibrations", json={"gpu": gpu, "source": "a test", "samples": samples, **fields}
    )
    assert response.status_code == status, response.text
    return response.json()


def fit_in_process(samples, gpu="h100-sxm", catalog=CATALOG, **fields):
    """Fit `samples` in this process, without storing the result."""
    return fit_calibration(CalibrationRequest(gpu=gpu, samples=samples, **fields), catalog)


def build_fit_timer(candidate):
    return KernelTimer(candidate.calibration.gpu, candidate.calibration)
