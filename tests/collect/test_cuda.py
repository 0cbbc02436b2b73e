"""The CUDA device, against a mock runtime and (marked `cuda`) on a real GPU."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from draftwise.collect.errors import CollectError
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES
from draftwise.collect.plan import build_plan
from draftwise.collect.results import RunResults
from draftwise.collect.shapes import AllReduceShape, AttentionShape, GemmShape


@pytest.fixture
def mock_gpu(torch, monkeypatch):
    """Return a factory of CUDA devices whose `torch.cuda` is an autospecced mock."""
    from draftwise.collect import cuda, device

    def build_gpu(major=9, minor=0):
        names = (
            "is_available get_device_properties set_device device_count synchronize"
            " set_sync_debug_mode"
        )
        names += " Stream stream graph CUDAGraph Event"
        runtime = SimpleNamespace(
            **{name: create_autospec(getattr(torch.cuda, name)) for name in names.split()}
        )
        runtime.get_device_properties.return_value = SimpleNamespace(
            name="Simulated",
            major=major,
            minor=minor,
            multi_processor_count=132,
            L2_cache_size=50 * 2**20,
        )
        monkeypatch.setattr(cuda, "torch", SimpleNamespace(cuda=runtime))
        monkeypatch.setattr(device.Device, "__init__", lambda self, name: None)
        return runtime, cuda.CudaDevice()

    return build_gpu


@pytest.mark.parametrize(
    ("capability", "has_fp8", "has_grouped_gemm", "backend_count"),
    [
        ((8, 0), False, False, 1),
        ((8, 9), True, False, 1),
        ((9, 0), True, True, 2),
        ((12, 0), True, False, 2),
    ],
)
def test_kernel_support_by_compute_capability(
    mock_gpu, capability, has_fp8, has_grouped_gemm, backend_count
):
    _, gpu = mock_gpu(*capability)
    assert ("fp8" in gpu.gemm_dtypes, gpu.has_grouped_gemm, len(gpu.attention_backends)) == (
        has_fp8,
        has_grouped_gemm,
        backend_count,
    )
    assert gpu.count_input_copies(2**20) == 400


def test_gpu_without_bf16_is_rejected(mock_gpu):
    with pytest.raises(CollectError) as raised:
        mock_gpu(7, 5)
    assert raised.value.exit_code == 3


def test_call_time_is_median_of_warm_replays(mock_gpu):
    runtime, gpu = mock_gpu()
    replays_ms = iter([90, 80, 70, 60, 50, 4, 4, 500, 4, 3, 5])
    runtime.Event.side_effect = lambda **_: SimpleNamespace(
        record=lambda: 0, elapsed_time=lambda _: next(replays_ms)
    )
    call_log = []

    @contextmanager
    def capture(*_, **__):
        call_log.append("[")
        yield
        call_log.append("]")

    runtime.graph.side_effect = capture
    assert gpu.measure_call_time_s(
        [lambda: call_log.append("a"), lambda: call_log.append("b")], 0
    ) == pytest.approx(0.002)
    assert "".join(call_log) == "aa[ab]"


@pytest.mark.cuda
def test_host_sync_is_rejected_without_breaking_later_captures(gpu):
    values = gpu.allocate_random(8)
    with pytest.raises(RuntimeError, match="synchroniz"):
        gpu.measure_call_time_s([values.cpu], 0)
    assert gpu.measure_call_time_s([values.neg], 0) > 0


@pytest.mark.cuda
def test_plan_runs_on_gpu(gpu, tmp_path):
    from draftwise.collect.runner import describe_environment, run_plan

    plan = build_plan(DEFAULT_LAYER_SHAPES, gpu.gemm_dtypes, gpu.sm_count, min(gpu.gpu_count, 2))[
        :200
    ]
    record = RunResults(tmp_path / "samples.json", "gpu", "vllm", "test", describe_environment(gpu))
    run_plan(plan, gpu, record, duration_s=1)
    for kind in (GemmShape, AttentionShape, AllReduceShape):
        sample_count = sum(sample["kernel"] == kind.kind for sample in record.samples)
        assert sample_count == sum(isinstance(kernel, kind) for kernel in plan), record.notes
    assert None not in record.environment.values()
