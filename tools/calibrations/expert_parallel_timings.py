"""Readers of aiconfigurator's all-to-all and expert-parallel MoE tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.calibration.aiconfigurator.routing import estimate_active_experts
from draftwise.calibration.aiconfigurator.tables import Table
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.all_to_all import (
    PORT_BYTES_PER_S,
    compute_round_trip_bytes,
    count_copies_per_expert,
    count_copies_per_peer,
)
from draftwise.core.values import Array, Engine

# DeepEP's tables give the nodes, and not their GPUs. A tray of a GB200 rack has four.
TRAY_GPUS = {"gb200": 4, "h200_sxm": 8}
DEEPEP_DEFAULT_SMS = 20
MILD_SKEW = "power_law_1.01"
_GPUS = {"gb200": "gb200", "h200_sxm": "h200-sxm"}


class TimedKernels(NamedTuple):
    source: str
    tokens: Array
    latency_s: Array
    predict_s: Callable[[Any], Array]
    """Maps a fit to its predicted latencies."""


def read_all_to_all_timings(package: Package) -> Iterator[tuple[str, TimedKernels]]:
    """Yield the named all-to-all timings.

    DeepEP dispatches in fp8, and its tables are in microseconds.
    """
    for name, system in (("hopper", "h200_sxm"), ("blackwell", "gb200")):
        table = package.read_table(system, "sglang", "0.5.12", "wideep_deepep_ll")
        source = f"DeepEP's low-latency mode in one node of {_GPUS[system]}"
        gpus = np.full(len(table["node_num"]), TRAY_GPUS[system])
        yield (
            name,
            _read_deepep(
                source, table, _get_link_bytes_per_s(system), gpus, count_copies_per_expert
            ),
        )

    yield (
        "one_sided",
        _read_one_sided(package.read_table("gb200", "trtllm", "1.3.0rc10", "trtllm_alltoall")),
    )

    table = package.read_table("h200_sxm", "sglang", "0.5.6.post2", "wideep_deepep_ll")
    table = _select_rows(table, table["node_num"] > 1)
    source = "DeepEP's low-latency mode on 2 to 8 nodes of h200-sxm"
    yield (
        "network",
        _read_deepep(source, table, PORT_BYTES_PER_S, table["node_num"], count_copies_per_expert),
    )

    table = package.read_table("h200_sxm", "sglang", "0.5.6.post2", "wideep_deepep_normal")
    table = _select_rows(
        table, (table["node_num"] > 1) & (table["dispatch_sms"] == DEEPEP_DEFAULT_SMS)
    )
    source = "DeepEP's normal mode on 2 to 8 Hopper nodes"
    yield (
        "bulk",
        _read_deepep(source, table, PORT_BYTES_PER_S, table["node_num"], count_copies_per_peer),
    )


def read_dispatched_expert_timings(package: Package) -> Iterator[tuple[str, TimedKernels]]:
    """Yield the named expert timings at the lowest common skew, without redundant experts."""
    tables: Sequence[tuple[str, Engine, str, str, KernelDtype]] = (
        ("h200_sxm", "sglang", "0.5.10", "wideep_generation_moe", "fp8_block"),
        ("gb200", "sglang", "0.5.10", "wideep_generation_moe", "fp8_block"),
        ("h200_sxm", "trtllm", "1.3.0rc10", "wideep_moe", "fp8_block"),
        ("gb200", "trtllm", "1.3.0rc10", "wideep_moe", "nvfp4"),
    )
    for system, engine, version, name, dtype in tables:
        table = package.read_table(system, engine, version, name)
        skewed = (table["distribution"] == MILD_SKEW) & (table["moe_ep_size"] <= 64)
        gpu = load_builtin_catalog().get_gpu(_GPUS[system])
        source = f"{engine} {version} on {gpu.name}"
        timings = _read_experts(source, _select_rows(table, skewed), get_peak_rates(gpu, dtype))
        yield f"{engine} sm{gpu.capability_family} {dtype}", timings


def _read_experts(source: str, table: Table, rates: Any) -> TimedKernels:
    tokens = table["num_tokens"]
    routing = (column.tolist() for column in (tokens, table["num_experts"], table["topk"]))
    active = np.array(
        [estimate_active_experts(MILD_SKEW, *row) for row in zip(*routing, strict=True)]
    )
    names = "num_tokens", "hidden_size", "inter_size", "num_experts", "topk", "moe_ep_size"
    shape = [table[name].astype(float) for name in names]
    return TimedKernels(
        source,
        tokens,
        table["latency"] * 1e-3,
        lambda fit: fit.estimate_time_s(rates, *shape, active_experts=active),
    )


def _read_deepep(
    source: str, table: Table, link_bytes_per_s: float, peers: Any, copies: Callable[..., Any]
) -> TimedKernels:
    tokens = table["num_token"]
    values = tokens * table["hidden_size"] * copies(table["num_topk"], peers)
    sent_bytes = values * compute_round_trip_bytes("fp8_block")
    latency_us = sum(column for name, column in table.items() if name.endswith("_us"))
    return TimedKernels(
        source,
        tokens,
        np.asarray(latency_us) * 1e-6,
        lambda fit: fit.estimate_time_s(link_bytes_per_s, peers, sent_bytes),
    )


def _read_one_sided(table: Table) -> TimedKernels:
    """Read TensorRT-LLM's one-sided kernels, summing the dispatch and combine rows."""
    table = _select_rows(table, table["kernel_source"] == "NVLinkOneSided")
    shapes = np.array(
        [table[name] for name in ("num_tokens", "moe_ep_size", "hidden_size", "topk")]
    )
    (tokens, gpus, hidden_size, topk), shape_of_row = np.unique(shapes, axis=1, return_inverse=True)
    latency_ms = np.bincount(shape_of_row, table["latency"])
    sent_bytes = (
        tokens * hidden_size * count_copies_per_peer(topk, gpus) * compute_round_trip_bytes("nvfp4")
    )
    link_bytes_per_s = _get_link_bytes_per_s("gb200")
    return TimedKernels(
        "TensorRT-LLM's one-sided NVLink kernels on 2 to 64 gb200",
        tokens,
        latency_ms.astype(float) * 1e-3,
        lambda fit: fit.estimate_time_s(link_bytes_per_s, gpus, sent_bytes),
    )


def _get_link_bytes_per_s(system: str) -> float:
    return get_peak_rates(load_builtin_catalog().get_gpu(_GPUS[system])).link_bytes_per_s


def _select_rows(table: Table, rows: Any) -> Table:
    return {name: column[rows] for name, column in table.items()}
