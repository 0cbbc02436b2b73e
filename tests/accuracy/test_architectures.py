"""Applying and fitting kernel factors."""

import pytest

from draftwise.advisor.recommend import recommend
from draftwise.advisor.resolve import resolve_timer
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.hardware.gpu import get_gpu_specs
from draftwise.core.kernels.factors import KernelFactors
from draftwise.schema.request import RecommendRequest
from tools.accuracy.architectures import fit_factors, refit_without_author, replace_factors
from tools.accuracy.runs import Run

SLOW = KernelFactors(bandwidth=0.6, arithmetic=0.5, latency=2, runs=4, authors=1)


@pytest.fixture(scope="module")
def catalogs():
    return [
        replace_factors(load_builtin_catalog(), factors)
        for factors in ({}, {"gfx942": SLOW, "sm86": SLOW})
    ]


@pytest.mark.parametrize(
    ("shape", "ratio"), [((1, 2**17, 2**14), 1 / 0.6), ((2**14,) * 3, 1 / 0.5), ((1, 32, 32), 2)]
)
def test_factor_scales_kernels_it_bounds(catalogs, shape, ratio):
    plain, slow = (resolve_timer("mi325x", "vllm", None, catalog) for catalog in catalogs)
    assert slow.estimate_gemm_s("bf16", *shape) / plain.estimate_gemm_s(
        "bf16", *shape
    ) == pytest.approx(ratio, 0.02)


def test_factors_apply_to_catalog_datasheet_only(catalogs):
    stored = get_gpu_specs(catalogs[1].get_gpu("rtx-3090"))
    assert resolve_timer(stored, "vllm", None, catalogs[1]).factors == SLOW
    custom = stored.model_copy(update={"name": "mine"})
    assert resolve_timer(custom, "vllm", None, catalogs[1]).factors is None


def test_response_reports_kernel_factors(catalogs):
    response = recommend(RecommendRequest(model="Qwen/Qwen3-8B", gpu="mi300x"), catalogs[1])
    assert response.evidence.kernel_factors == SLOW
    assert "analytic_timings" in {warning.code for warning in response.warnings}


def test_fit_recovers_bandwidth_factor(catalogs):
    runs = []
    for model in ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-32B"):
        for concurrency in (1, 2, 4, 8, 64):
            workload = {"concurrency": concurrency}
            setup = {"model": model, "gpu": "mi300x", "deployment": {}, "workload": workload}
            request = RecommendRequest(**setup, drafters=[{"method": "ngram"}])
            baseline = {"tpot_ms": recommend(request, catalogs[1]).baseline.tpot_ms}
            runs.append(
                Run(table="tpot", author="a", study="a", url="", baseline=baseline, **setup)
            )
    factors = fit_factors(runs, catalogs[0])["gfx942"]
    assert (factors.bandwidth, factors.runs) == (pytest.approx(0.6, rel=0.1), 10)
    assert refit_without_author("a", runs, catalogs[1]).kernel_factors["gfx942"] == KernelFactors()
