"""Reading synthetic tables in aiconfigurator's format."""

import shutil
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import pytest

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.calibration.aiconfigurator.routing import estimate_active_experts
from draftwise.calibration.sample_table import SampleTable
from draftwise.core.errors import InvalidInputError
from tools.calibrations.rebuild import rebuild_calibrations


def write_table(root: Path, name: str, rows: list[dict[str, Any]], version: str = "0.24.0") -> None:
    directory = root / "systems" / "data" / "h100_sxm" / "family" / "vllm" / version
    directory.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), directory / f"{name}_perf.parquet")


def read_table(root: Path) -> SampleTable:
    ((_, samples),) = Package(root).read_samples("h100_sxm", "vllm")
    return samples


def test_newest_version_is_read_from_wheel_or_directory(tmp_path: Path) -> None:
    row = {"gemm_dtype": "bfloat16", "m": 1, "n": 2, "k": 3}
    write_table(tmp_path / "package", "gemm", [row | {"latency": 9.0}], "0.9.0")
    write_table(tmp_path / "package", "gemm", [row | {"latency": 2.0}], "0.10.0")
    wheel = Path(shutil.make_archive(str(tmp_path / "wheel"), "zip", tmp_path / "package"))
    assert (
        read_table(wheel).latency_s.tolist()
        == read_table(tmp_path / "package").latency_s.tolist()
        == [0.002]
    )


def test_all_reduce_counts_values_and_skips_eager_rows(tmp_path: Path) -> None:
    row = {"num_gpus": 4, "message_size": 1024, "latency": 0.005}
    write_table(
        tmp_path,
        "custom_allreduce",
        [row | {"kernel_source": name} for name in ("x_graph", "x_eager")],
    )
    assert read_table(tmp_path)["message_bytes"].tolist() == [2048]


def test_decode_context_includes_the_new_token_and_windows_are_skipped(tmp_path: Path) -> None:
    row = {
        "batch_size": 2,
        "isl": 1,
        "step": 1023,
        "num_heads": 8,
        "num_key_value_heads": 1,
        "head_dim": 128,
    }
    row |= {"kv_cache_dtype": "fp8", "latency": 0.01}
    write_table(
        tmp_path, "generation_attention", [row | {"window_size": size} for size in (0, 128)]
    )
    assert read_table(tmp_path)["context_tokens"].tolist() == [1024]


def test_expert_width_is_divided_by_moe_tp_size(tmp_path: Path) -> None:
    row = {
        "moe_dtype": "int4_wo",
        "num_tokens": 4,
        "hidden_size": 4096,
        "inter_size": 1536,
        "topk": 8,
    }
    row |= {"num_experts": 128, "moe_tp_size": 4, "distribution": "balanced", "latency": 0.1}
    write_table(tmp_path, "moe", [row | {"moe_ep_size": ep_size} for ep_size in (1, 2)])
    samples = read_table(tmp_path)
    assert (samples.dtype, *samples["intermediate_size"], *samples["active_experts"]) == (
        "int4",
        384,
        32,
    )


def test_recurrent_latency_includes_convolution(tmp_path: Path) -> None:
    row = {
        "framework": "VLLM",
        "phase": "generation",
        "batch_size": 1,
        "seq_len": 1,
        "num_k_heads": 16,
    }
    row |= {"num_v_heads": 32, "head_k_dim": 128, "head_v_dim": 128}
    kernels = {"causal_conv1d_update": 0.002, "fused_recurrent_gated_delta_rule": 0.005}
    write_table(
        tmp_path,
        "gdn",
        [row | {"kernel_source": name, "latency": ms} for name, ms in kernels.items()],
    )
    assert read_table(tmp_path).latency_s.tolist() == pytest.approx([7e-6])


def test_verification_joins_the_recurrent_samples(tmp_path: Path) -> None:
    row = {"framework": "VLLM", "batch_size": 1, "num_k_heads": 4, "num_v_heads": 4}
    row |= {"head_k_dim": 128, "head_v_dim": 128, "latency": 0.004}
    for name, phase, tokens in (("gdn", "generation", 1), ("kda", "verify", 8)):
        shape = row | {"phase": phase, "seq_len": tokens}
        write_table(
            tmp_path, name, [shape | {"kernel_source": value} for value in ("conv1d", "update")]
        )
    assert read_table(tmp_path)["query_tokens"].tolist() == [1, 8]


def test_moe_uses_low_latency_kernel(tmp_path: Path) -> None:
    row = {"num_tokens": 4, "hidden_size": 4096, "inter_size": 1536, "topk": 8, "num_experts": 128}
    row |= {"moe_tp_size": 1, "moe_ep_size": 1, "distribution": "balanced"}
    kernels = [
        ("nvfp4", "moe_torch_flow_cutlass", 3.0),
        ("nvfp4", "moe_torch_flow_min_latency", 1.0),
        ("fp8_block", "deepgemm", 5.0),
    ]
    names = "moe_dtype", "kernel_source", "latency"
    write_table(tmp_path, "moe", [row | dict(zip(names, value, strict=True)) for value in kernels])
    assert read_table(tmp_path).latency_s.tolist() == [0.001]


def test_skewed_routing_touches_fewer_experts_than_balanced() -> None:
    counts = [
        estimate_active_experts(name, 32, 128, 8)
        for name in ("power_law_1.2", "power_law_1.01", "balanced")
    ]
    assert 64 < min(counts[:2]) <= max(counts[:2]) < counts[2] == 128
    assert estimate_active_experts("power_law_1.2", 1, 128, 8) == 8
    assert (
        estimate_active_experts("power_law_1.01", 2, 128, 8) == 16
    )  # The tables time it like balanced.


def test_rebuild_from_incomplete_package_writes_nothing(tmp_path: Path) -> None:
    with pytest.raises(InvalidInputError, match="holds no kernel tables"):
        rebuild_calibrations(tmp_path / "missing.whl", tmp_path, None)
    write_table(
        tmp_path / "part", "gemm", [{"gemm_dtype": "fp8", "m": 1, "n": 2, "k": 3, "latency": 1.0}]
    )
    with pytest.raises(InvalidInputError, match="has no vllm tables"):
        rebuild_calibrations(tmp_path / "part", tmp_path, None)
    assert not list(tmp_path.glob("*.json"))
