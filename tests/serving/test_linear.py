import numpy as np
import pytest

from draftwise.advisor.resolve import resolve_timer
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.model.layers.base import Matrix
from draftwise.core.model.linear import HEAD, LAYERS, LinearLayers


@pytest.mark.parametrize("gpu", ["h100-sxm", "b200", "l4"])
@pytest.mark.parametrize("dtype", ["bf16", "fp8"])
def test_interpolated_linear_time_matches_gemm_time(gpu, dtype):
    timer = resolve_timer(gpu, "vllm", None, load_builtin_catalog())
    layer, head = (Matrix(outputs=n, inputs=4096, dtype=dtype) for n in (1024, 128_000))
    linear = LinearLayers(timer, [(LAYERS, 32, layer), (HEAD, 1, head)])
    tokens = np.concatenate([np.arange(1.0, 9000), [20_000, 1e6]])
    layers_s, head_s = linear.estimate_time_s(tokens, 0.0, tokens)
    np.testing.assert_allclose(
        layers_s, 32 * timer.estimate_gemm_s(dtype, tokens, 1024, 4096), rtol=1e-3
    )
    np.testing.assert_allclose(
        head_s, timer.estimate_gemm_s(dtype, tokens, 128_000, 4096), rtol=1e-3
    )
    assert linear.estimate_time_s(0.0, 0.0, 0.0) == (0, 0)
