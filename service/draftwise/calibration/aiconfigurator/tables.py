"""One reader for each kind of aiconfigurator kernel table."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from draftwise.calibration.aiconfigurator.routing import estimate_active_experts
from draftwise.calibration.sample_table import RowMask, SampleTable
from draftwise.core.dtypes import ACTIVATION_BYTES, KernelDtype
from draftwise.core.engines import ENGINES
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.kernels.base import KernelKind

Table = dict[str, NDArray[Any]]

# Where a table has two names for one of our formats, the first is what the engines run by default.
DTYPES: dict[str, KernelDtype] = {
    "bfloat16": "bf16",
    "float16": "bf16",
    "fp8": "fp8",
    "fp8_block": "fp8_block",
    "nvfp4": "nvfp4",
    "w4a8_mxfp4_mxfp8": "mxfp4",
    "w4a16_mxfp4": "mxfp4",
    "int4_wo": "int4",
    "sq": "int8",
}

# Nemotron's experts have two matrices, which only TensorRT-LLM's rows say. As (inter_size,
# num_experts).
UNGATED_EXPERTS = ((1856, 128), (2688, 512), (5120, 512))


def _build_sample_table(
    kernel: KernelKind, dtype: KernelDtype, table: Table, rows: RowMask, **columns: Any
) -> SampleTable:
    full_columns = {
        name: np.broadcast_to(column, rows.shape).astype(float) for name, column in columns.items()
    }
    return SampleTable(kernel, dtype, full_columns, table["latency"].astype(float) * 1e-3).select(
        rows
    )


def _group_rows_by_dtype(column: NDArray[Any]) -> list[tuple[KernelDtype, RowMask]]:
    present = set(column)
    rows_by_dtype: dict[KernelDtype, RowMask] = {}
    for name, dtype in DTYPES.items():
        if name in present and dtype not in rows_by_dtype:
            rows_by_dtype[dtype] = column == name
    return list(rows_by_dtype.items())


def _read_gemm(table: Table) -> Iterator[SampleTable]:
    for dtype, rows in _group_rows_by_dtype(table["gemm_dtype"]):
        yield _build_sample_table(
            "gemm", dtype, table, rows, m=table["m"], n=table["n"], k=table["k"]
        )


def _get_head_columns(table: Table) -> dict[str, Any]:
    return {
        "batch": table["batch_size"],
        "query_heads": table["num_heads"],
        "kv_heads": table["num_key_value_heads"],
        "head_dim": table["head_dim"],
    }


def _select_full_attention(table: Table) -> RowMask:
    return np.asarray(table.get("window_size", 0) == 0)


def _read_decode_attention(table: Table) -> Iterator[SampleTable]:
    context = table["isl"] + table["step"]
    for dtype, rows in _group_rows_by_dtype(table["kv_cache_dtype"]):
        rows = rows & _select_full_attention(table)
        yield _build_sample_table(
            "attention",
            dtype,
            table,
            rows,
            context_tokens=context,
            query_tokens=1,
            **_get_head_columns(table),
        )


def _read_prefill_attention(table: Table) -> Iterator[SampleTable]:
    shape = {"query_tokens": table["isl"], "context_tokens": table["step"] + (table["isl"] + 1) / 2}
    for dtype, rows in _group_rows_by_dtype(table["kv_cache_dtype"]):
        in_cache_format = rows & (table["attn_dtype"] == table["kv_cache_dtype"])
        rows = (in_cache_format if in_cache_format.any() else rows) & _select_full_attention(table)
        yield _build_sample_table(
            "prefill_attention", dtype, table, rows, **shape, **_get_head_columns(table)
        )


def _read_latent_attention(table: Table) -> Iterator[SampleTable]:
    """Read the MLA kernel alone. The `module` tables, all that vLLM has, include projections."""
    shape = {
        "batch": table["batch_size"],
        "context_tokens": table["isl"] + table["step"],
        "query_tokens": 1,
    }
    heads = {"query_heads": table["num_heads"], "latent_dim": 576, "value_dim": 512}
    for dtype, rows in _group_rows_by_dtype(table["kv_cache_dtype"]):
        yield _build_sample_table("latent_attention", dtype, table, rows, **shape, **heads)


def _read_moe(table: Table) -> Iterator[SampleTable]:
    """Read MoE timings.

    Skip balanced routing under expert parallelism, as it hides load imbalance.
    """
    routing = [
        table[name].tolist() for name in ("distribution", "num_tokens", "num_experts", "topk")
    ]
    balanced = table["distribution"] == "balanced"
    known = balanced | np.array(
        [re.fullmatch(r"power_law_[\d.]+", name) is not None for name in routing[0]]
    )
    active = [
        estimate_active_experts(*row) if is_known else 0
        for is_known, *row in zip(known, *routing, strict=True)
    ]
    ungated = [
        (table["inter_size"] == size) & (table["num_experts"] == count)
        for size, count in UNGATED_EXPERTS
    ]
    shape = {
        "tokens": table["num_tokens"],
        "hidden_size": table["hidden_size"],
        "intermediate_size": table["inter_size"] / table["moe_tp_size"],
        "experts": table["num_experts"],
        "experts_per_token": table["topk"],
        "expert_parallel": table["moe_ep_size"],
        "gated": ~np.any(ungated, axis=0),
        "active_experts": np.array(active),
    }
    usable = known & ~(balanced & (table["moe_ep_size"] > 1)) & ~_select_throughput_kernels(table)
    for dtype, rows in _group_rows_by_dtype(table["moe_dtype"]):
        yield _build_sample_table("moe", dtype, table, rows & usable, **shape)


def _select_throughput_kernels(table: Table) -> RowMask:
    """Select the rows of TensorRT-LLM's throughput-oriented expert kernels on SM100.

    They are up to three times slower at decode sizes than the low-latency ones, which servers
    decode with and the other engines share.
    """
    source = table.get("kernel_source", np.full(len(table["latency"]), ""))
    deep_gemm = source == "deepgemm"
    cutlass = (table["moe_dtype"] == "nvfp4") & (source != "moe_torch_flow_min_latency")
    return np.asarray(deep_gemm | (cutlass & deep_gemm.any()))


def _add_convolution_latency(table: Table) -> tuple[Table, RowMask, dict[str, Any]]:
    """Add each convolution's latency to the delta-rule row of the same shape.

    Return the table, the mask of those rows, and their head columns.
    """
    names = (
        "phase",
        "batch_size",
        "seq_len",
        "num_k_heads",
        "num_v_heads",
        "head_k_dim",
        "head_v_dim",
    )
    shapes = list(zip(*(table[name].tolist() for name in names), strict=True))
    is_convolution = np.array(["conv1d" in source for source in table["kernel_source"]])
    convolution_ms = {shapes[row]: table["latency"][row] for row in np.flatnonzero(is_convolution)}
    table = table | {
        "latency": table["latency"] + [convolution_ms.get(shape, np.nan) for shape in shapes]
    }
    layer_rows = ~is_convolution & np.isfinite(table["latency"])
    heads = {
        "heads": table["num_v_heads"],
        "key_head_dim": table["head_k_dim"],
        "value_head_dim": table["head_v_dim"],
    }
    return table, layer_rows, heads


def _read_recurrent_verification(table: Table) -> Iterator[SampleTable]:
    """Read Kimi delta attention, the only recurrent kernel timed with several query tokens."""
    table, layer_rows, heads = _add_convolution_latency(table)
    shape = {"batch": table["batch_size"], "query_tokens": table["seq_len"], "state_bytes": 4}
    rows = layer_rows & (table["phase"] == "verify")
    yield _build_sample_table("recurrent_state", "bf16", table, rows, **shape, **heads)


def _read_recurrent(table: Table) -> Iterator[SampleTable]:
    table, layer_rows, heads = _add_convolution_latency(table)
    # The tables do not give the state's format.
    framework = str(table["framework"][0]).lower()
    state_bytes = next(
        (profile.timed_state_bytes for name, profile in ENGINES.items() if name == framework),
        EngineProfile.timed_state_bytes,
    )
    decode = {"batch": table["batch_size"], "query_tokens": 1, "state_bytes": state_bytes}
    yield _build_sample_table(
        "recurrent_state",
        "bf16",
        table,
        layer_rows & (table["phase"] == "generation"),
        **decode,
        **heads,
    )
    prompts = (
        layer_rows
        & (table["phase"] == "context")
        & (table["batch_size"] <= 2)
        & (table["seq_len"] >= 64)
    )
    tokens = table["batch_size"] * table["seq_len"]
    yield _build_sample_table("recurrent_prefill", "bf16", table, prompts, tokens=tokens, **heads)


def _read_all_reduce(table: Table) -> Iterator[SampleTable]:
    """Read the rows timed in a CUDA graph. `message_size` counts 16-bit values."""
    in_graph = np.array(["eager" not in source for source in table["kernel_source"]])
    message_bytes = table["message_size"] * ACTIVATION_BYTES
    for gpus in np.unique(table["num_gpus"]):
        rows = in_graph & (table["num_gpus"] == gpus)
        yield _build_sample_table(
            "all_reduce", "bf16", table, rows, gpus=gpus, message_bytes=message_bytes
        )


READERS: dict[str, Callable[[Table], Iterator[SampleTable]]] = {
    "gemm": _read_gemm,
    "generation_attention": _read_decode_attention,
    "context_attention": _read_prefill_attention,
    "generation_mla": _read_latent_attention,
    "moe": _read_moe,
    "gdn": _read_recurrent,
    "kda": _read_recurrent_verification,
    "custom_allreduce": _read_all_reduce,
}
