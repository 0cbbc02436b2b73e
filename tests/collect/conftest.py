import json
import sys

import pytest

from tests.requirements import require_module

LLAMA_70B = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DRAFTWISE_API_KEY", raising=False)


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    from draftwise.collect.cuda import CudaDevice

    return CudaDevice()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, torch):
    from draftwise.collect.device import Device

    return Device() if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture
def config_file(tmp_path):
    """Return a function that writes Llama 3 70B's config.json with `overrides` applied."""

    def write_config(**overrides):
        (path := tmp_path / "config.json").write_text(json.dumps(LLAMA_70B | overrides))
        return path

    return write_config
