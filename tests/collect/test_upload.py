import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from pydantic import TypeAdapter

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.collect.command import run_collector
from draftwise.collect.errors import CollectorUnavailableError
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES
from draftwise.collect.options import CollectorOptions
from draftwise.collect.plan import build_plan
from draftwise.collect.results import RunResults
from draftwise.collect.shapes import KERNEL_KINDS, build_sample
from draftwise.collect.upload import build_upload_request, upload_samples
from draftwise.core.kernels.any_kernel import Kernel, estimate_latencies_s
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.kernels.timer import KernelTimer


@pytest.fixture(scope="module")
def service(start_service):
    return start_service(api_keys="secret")


@pytest.fixture
def record(tmp_path):
    return RunResults(
        tmp_path / "samples.json", "NVIDIA H100 80GB HBM3", "vllm", "test", {"device_type": "cuda"}
    )


@pytest.fixture
def other_server():
    """Serve a fixed non-Draftwise response, set through the server's `status` and `headers`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(server.status)
            for header in server.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def simulate_samples(plan):
    """Return samples of `plan` at 1.2 times the built-in H100's latency, with 64-row tiles."""
    catalog = load_builtin_catalog()
    gpu = catalog.find_gpu("h100-sxm")
    tiles = {"attention_saturation_rows": 64, "attention_tile_rows": 64}
    timer = KernelTimer(
        gpu, select_calibration(gpu, "vllm", catalog.active_calibrations).model_copy(update=tiles)
    )
    fields = [
        {name: value for name, value in build_sample(kernel, 1).items() if name != "latency_us"}
        for kernel in plan
    ]
    times_s = estimate_latencies_s(timer, TypeAdapter(list[Kernel]).validate_python(fields))
    return [
        build_sample(kernel, 1.2 * time_s)
        for kernel, time_s in zip(plan, times_s.tolist(), strict=True)
    ]


def test_default_plan_fits_every_kind_and_tile_size(service, record, monkeypatch):
    monkeypatch.setenv("DRAFTWISE_API_KEY", "secret")
    record.samples = simulate_samples(
        build_plan(DEFAULT_LAYER_SHAPES, ("bf16", "fp8"), sm_count=132, gpu_count=2)
    )
    verdict = upload_samples(build_upload_request(f"{service}/"), record)
    with httpx.Client(base_url=service, headers={"Authorization": "Bearer secret"}) as client:
        query = {"gpu": "h100-sxm", "engine": "vllm", "in_use": True}
        (in_use,) = client.get("/calibrations", params=query).json()["items"]
        calibration = client.get(f"/calibrations/{in_use['id']}").json()
    assert calibration["id"] in verdict
    assert (calibration["attention_saturation_rows"], calibration["attention_tile_rows"]) == (
        64,
        64,
    )
    assert [kind for kind in KERNEL_KINDS if f"\n  {kind} " not in verdict] == []


def test_rehearsal_samples_are_rejected(torch, service, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DRAFTWISE_API_KEY", "secret")
    options = CollectorOptions(
        tmp_path / "samples.json", url=service, gpu="h100-sxm", kernel=["gemm"], rehearse=True
    )
    assert run_collector(options) == 2
    assert "422" in capsys.readouterr().err
    assert options.output.exists()


def test_missing_api_key_error_names_variable(service, record):
    with pytest.raises(CollectorUnavailableError, match=r"401.*DRAFTWISE_API_KEY"):
        upload_samples(build_upload_request(service), record)


def test_connection_error_names_output_file(record):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with pytest.raises(CollectorUnavailableError, match=r"samples\.json.*calibrate import"):
            upload_samples(
                build_upload_request(f"http://127.0.0.1:{closed_port.getsockname()[1]}"), record
            )


@pytest.mark.parametrize(
    ("status", "headers", "expected_detail"),
    [
        (200, {}, "--url"),
        (502, {}, "502"),
        (301, {"Location": "/new"}, "/new"),
    ],
)
def test_non_draftwise_response_is_rejected(other_server, record, status, headers, expected_detail):
    other_server.status, other_server.headers = status, headers
    with pytest.raises(CollectorUnavailableError, match=expected_detail):
        upload_samples(build_upload_request(f"http://127.0.0.1:{other_server.server_port}"), record)
