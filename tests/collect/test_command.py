import json
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from draftwise.cli import app
from draftwise.collect.errors import OUT_OF_MEMORY_REASON
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES
from draftwise.collect.plan import build_plan, shrink_plan
from draftwise.collect.shapes import KERNEL_KINDS
from draftwise.schema.calibrations import CalibrationRequest
from tests.request_builders import ROOT
from tests.servers import build_environment

# Runs the collector with imports blocked for the packages in its first argument.
RUN_WITHOUT_PACKAGES = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
runpy.run_module("draftwise.collect", run_name="__main__")
"""
SERVICE_PACKAGES = "pydantic typer rich httpx scipy fastapi sqlalchemy draftwise.core"


def run_without_packages(blocked_packages, *options):
    variables = build_environment() | {
        "PYTHONPATH": str(ROOT / "service"),
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, "-c", RUN_WITHOUT_PACKAGES, blocked_packages, *map(str, options)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "samples.json"


@pytest.fixture
def measure(output):
    return lambda *options: CliRunner().invoke(
        app, ["calibrate", "measure", "--output", str(output), *options]
    )


@pytest.fixture
def kernel_hook(torch, monkeypatch):
    """Return a function that schedules `action(device)` before kernel number `call_number`."""
    from draftwise.collect import timing

    def install_hook(call_number, action):
        original, seen_kernels = timing.build_calls, []

        def build_calls(kernel, device):
            seen_kernels.append(kernel)
            if len(seen_kernels) == call_number:
                action(device)
            return original(kernel, device)

        monkeypatch.setattr(timing, "build_calls", build_calls)

    return install_hook


def make_raiser(error):
    def action(*_):
        raise error

    return action


def test_rehearsal_needs_only_torch_and_numpy(torch, output):
    result = run_without_packages(
        SERVICE_PACKAGES, "--rehearse", "--output", output, "--engine", "sglang"
    )
    assert result.returncode == 0, result.stderr
    body = json.loads(output.read_text())
    planned_count = len(
        shrink_plan(build_plan(DEFAULT_LAYER_SHAPES, ("bf16", "fp8"), sm_count=4, gpu_count=2))
    )
    assert len(body["samples"]) == planned_count, result.stderr
    assert f"{planned_count} of {planned_count} kernels" in result.stderr
    assert {sample["kernel"] for sample in body["samples"]} == set(KERNEL_KINDS)
    single_token_samples = [sample for sample in body["samples"] if sample.get("tokens") == 1]
    assert (
        [sample["active_experts"] for sample in single_token_samples]
        == [sample["experts_per_token"] for sample in single_token_samples]
        != []
    )
    assert len(CalibrationRequest.model_validate(body).samples) == planned_count
    assert (body["gpu"], body["engine"]) == ("cpu", "sglang")
    expected = {"device_type": "cpu", "torch_version": torch.__version__, "complete": True}
    assert expected.items() <= body["environment"].items()


def test_missing_torch_exits_with_one_line(output):
    result = run_without_packages(f"torch numpy {SERVICE_PACKAGES}", "--output", output)
    assert (result.returncode, result.stderr.count("\n"), output.exists()) == (3, 1, False)
    assert "PyTorch" in result.stderr


def test_missing_cuda_exits_with_one_line(torch, output):
    result = run_without_packages(SERVICE_PACKAGES, "--output", output)
    assert (result.returncode, result.stderr.count("\n"), output.exists()) == (3, 1, False)
    assert "CUDA" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_name"),
    [
        (["--engine", "tgi"], "--engine"),
        (["--kernel", "conv"], "--kernel"),
        (["--minutes", "nan"], "--minutes"),
        (["--tensor-parallel", "0"], "--tensor-parallel"),
        (["--tensor-parallel", "2"], "--model"),
        (["--model", "absent.json"], "absent.json"),
        (["--url", "127.0.0.1:8000"], "--url"),
    ],
)
def test_invalid_option_is_rejected_before_measuring(measure, output, options, expected_name):
    result = measure("--rehearse", *options)
    assert (result.exit_code, output.exists()) == (2, False)
    assert expected_name in result.output


def test_existing_output_requires_overwrite(torch, measure, output):
    output.write_text("earlier")
    assert "--overwrite" in measure("--rehearse").output
    assert output.read_text() == "earlier"
    assert measure("--rehearse", "--kernel", "moe", "--overwrite", "--gpu", "mine").exit_code == 0
    assert json.loads(output.read_text())["gpu"] == "mine"


def test_unwritable_output_is_rejected_before_measuring(torch, measure, tmp_path):
    result = measure("--rehearse", "--output", str(tmp_path / "absent" / "samples.json"))
    assert result.exit_code == 2
    assert "--output" in result.output
    assert len(result.output.splitlines()) == 1  # No progress line precedes the error.


def test_model_head_layout_is_timed(torch, measure, output, config_file):
    measure(
        "--rehearse", "--kernel", "attention", "--model", str(config_file(num_attention_heads=40))
    )
    assert (40, 8) in {
        (sample["query_heads"], sample["kv_heads"])
        for sample in json.loads(output.read_text())["samples"]
    }


@pytest.fixture
def _interruptible():
    """Install the default SIGINT handler, because background shell jobs ignore SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("_interruptible")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_saves_partial_samples(measure, output, kernel_hook, signal_number):
    kernel_hook(8, lambda _: signal.raise_signal(signal_number))
    assert measure("--rehearse").exit_code == 130
    body = json.loads(output.read_text())
    assert (len(body["samples"]), body["environment"]["complete"]) == (7, False)


def test_samples_are_saved_periodically(measure, output, kernel_hook):
    saved_samples = []
    kernel_hook(60, lambda _: saved_samples.extend(json.loads(output.read_text())["samples"]))
    measure("--rehearse", "--kernel", "gemm")
    assert len(saved_samples) == 50


@pytest.mark.parametrize(
    ("fail_kernel", "reason"),
    [
        (make_raiser(RuntimeError("no kernel\nat length")), "no kernel"),
        (lambda device: device.allocate_random(2**40), OUT_OF_MEMORY_REASON),
    ],
)
def test_failing_kernel_is_skipped(measure, output, kernel_hook, fail_kernel, reason):
    kernel_hook(3, fail_kernel)
    result = measure("--rehearse", "--kernel", "moe")
    assert result.exit_code == 0
    assert f"1 × moe bf16 skipped: {reason}" in result.output
    assert f"Timing {len(json.loads(output.read_text())['samples']) + 1} kernels" in result.output


def test_fatal_gpu_error_saves_partial_samples(measure, output, kernel_hook):
    kernel_hook(
        5,
        lambda device: setattr(
            device, "release_memory", make_raiser(RuntimeError("illegal memory access"))
        ),
    )
    result = measure("--rehearse")
    assert (result.exit_code, len(json.loads(output.read_text())["samples"])) == (3, 5)
    assert "illegal memory access" in result.output


def test_unavailable_attention_backend_is_skipped(torch, measure, monkeypatch):
    backends = (
        torch.nn.attention.SDPBackend.CUDNN_ATTENTION,
        torch.nn.attention.SDPBackend.FLASH_ATTENTION,
    )
    monkeypatch.setattr("draftwise.collect.device.Device.attention_backends", backends)
    result = measure("--rehearse", "--kernel", "prefill_attention")
    assert result.exit_code == 0
    assert "CUDNN_ATTENTION" in result.output


def test_all_reduce_timeout_kills_ranks(torch, measure, monkeypatch):
    monkeypatch.setattr("draftwise.collect.kernels.all_reduce.RESULT_TIMEOUT_S", 0)
    result = measure("--rehearse", "--kernel", "all_reduce")
    assert result.exit_code == 3
    assert "3 × all_reduce" in result.output
    assert torch.multiprocessing.active_children() == []
