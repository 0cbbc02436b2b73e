"""A GPU's vendor, architecture and interconnect."""

import pytest
from pydantic import ValidationError

from draftwise.catalog.gpus import load_builtin_gpus
from draftwise.core.hardware.gpu import Gpu, get_datasheet
from draftwise.core.hardware.rates import get_low_precision_tflops


def build_gpu(**fields):
    specs = {"memory_gib": 96, "memory_bandwidth_gb_per_s": 2000, "tflops": {"bf16": 500}}
    return Gpu(**{"name": "mine", "generation": "blackwell"} | specs | fields)


def test_builtin_gpus_have_identity_fields():
    for gpu in load_builtin_gpus():
        assert None not in (gpu.vendor, gpu.architecture, gpu.interconnect), gpu.name


@pytest.mark.parametrize(
    ("fields", "capability", "link"),
    [
        ({}, 120, "pcie"),
        ({"memory_gib": 180, "interconnect_gb_per_s": 900}, 100, "nvlink"),
        ({"generation": "ada"}, 89, "pcie"),
        ({"generation": "other"}, None, "pcie"),
        ({"architecture": "sm100", "interconnect": "nvlink"}, 100, "nvlink"),
        ({"generation": "other", "architecture": "gfx90a", "interconnect": "mesh"}, None, "mesh"),
    ],
)
def test_explicit_identity_overrides_inferred(fields, capability, link):
    gpu = build_gpu(**fields)
    assert (gpu.compute_capability, gpu.link) == (capability, link)
    stored = get_datasheet(gpu)
    assert (stored.compute_capability, stored.link) == (capability, link)


@pytest.mark.parametrize(
    ("fields", "conflicting_values"),
    [
        ({"architecture": "sm90"}, "sm90.*blackwell"),
        ({"vendor": "amd"}, "blackwell.*AMD"),
        ({"vendor": "nvidia", "architecture": "gfx942"}, "gfx942.*nvidia"),
    ],
)
def test_inconsistent_datasheet_is_rejected(fields, conflicting_values):
    with pytest.raises(ValidationError, match=conflicting_values):
        build_gpu(**fields)


def test_mesh_pair_uses_one_link(timer_for):
    message_bytes = 2**30
    pair_s, node_s = (
        timer_for("mi300x").estimate_all_reduce_s(gpus, message_bytes) for gpus in (2, 8)
    )
    assert 1 < pair_s / (message_bytes / 64e9) < 2
    assert pair_s / node_s == pytest.approx(7 / (2 * 7 / 8), rel=0.01)


def test_amd_fp4_peak_applies_only_to_mxfp4(gpus):
    assert get_low_precision_tflops(gpus["mi355x"], "mxfp4") == 10100
    assert get_low_precision_tflops(gpus["mi355x"], "nvfp4") is None
    assert get_low_precision_tflops(gpus["mi300x"], "mxfp4") is None
