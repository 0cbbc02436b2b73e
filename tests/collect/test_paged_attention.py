"""Paged attention: kernel selection, call arguments and (marked `cuda`) results."""

import sys
from unittest.mock import Mock

import pytest

from tests.requirements import require_module

torch = require_module("torch")
require_module("torch.nn.attention.varlen")

from draftwise.collect.device import Device, PagedKernel  # noqa: E402
from draftwise.collect.kernels.paged_attention import (  # noqa: E402
    FLASH_ATTENTION_2,
    VLLM_FLASH_ATTENTION_3,
    build_paged_calls,
    list_paged_kernels,
    select_attention_kernel,
)
from draftwise.collect.runner import describe_environment  # noqa: E402
from draftwise.collect.shapes import AttentionShape  # noqa: E402
from draftwise.collect.timing import build_calls  # noqa: E402
from tests.collect.test_kernels import MetaDevice, compute_relative_error  # noqa: E402

SHAPE = AttentionShape(3, 300, query_tokens=5, query_heads=8, kv_heads=2, head_dim=64)
KERNELS = [FLASH_ATTENTION_2, PagedKernel("flash_attention_3", 16)]


@pytest.mark.parametrize(
    ("engine", "major", "expected"),
    [
        ("vllm", 8, [("flash_attention_2", 256, "torch")]),
        ("vllm", 9, [("flash_attention_3", 16, "vllm"), ("flash_attention_3", 16, "torch")]),
        ("sglang", 9, [("flash_attention_3", 1, "torch")]),
        ("sglang", 8, []),
        ("vllm", 10, []),
        ("trtllm", 9, []),
    ],
)
def test_paged_kernels_by_engine_and_capability(engine, major, expected):
    assert list_paged_kernels(engine, major) == expected


@pytest.mark.parametrize("kernel", KERNELS)
def test_block_table_gives_requests_distinct_pages(kernel):
    call = build_paged_calls(SHAPE, Device(), kernel)[0]
    table, pages = call.keywords["block_table"], call.args[1]
    assert sorted(table.flatten().tolist()) == list(range(len(pages))) != table.flatten().tolist()
    assert 300 <= pages[table[0]].flatten(0, 1).shape[0] < 300 + kernel.page_tokens
    assert call.keywords["seqused_k"].tolist() == [300] * 3
    assert call.keywords["cu_seq_q"].tolist() == [0, 5, 10, 15]
    assert build_paged_calls(SHAPE, MetaDevice(), kernel)[0]().shape == (15, 8, 64)


@pytest.mark.parametrize(("major", "requirement"), [(8, "PyTorch 2.13"), (9, "flash_attn_3")])
def test_failed_probe_records_no_paged_kernel(major, requirement):
    device = Device()
    device.capability_major = major
    assert requirement in select_attention_kernel("vllm", device)
    assert "attention_kernel" not in describe_environment(device)


def test_successful_probe_records_paged_kernel():
    device = MetaDevice()
    device.capability_major = 8
    select_attention_kernel("vllm", device)
    assert describe_environment(device)["attention_kernel"] == "flash_attention_2"
    assert "block_table" in build_calls(SHAPE, device)[0].keywords


def test_installed_vllm_is_preferred_on_hopper(monkeypatch):
    flash_attn = Mock()
    monkeypatch.setitem(sys.modules, "vllm.vllm_flash_attn", flash_attn)
    device = Device()
    device.capability_major = 9
    select_attention_kernel("vllm", device)
    assert device.paged_kernel == VLLM_FLASH_ATTENTION_3
    flash_attn.reset_mock()
    call = build_calls(SHAPE, device)[0]
    call()
    call()
    flash_attn.get_scheduler_metadata.assert_called_once()
    arguments = flash_attn.flash_attn_varlen_func.call_args.kwargs
    assert (arguments["fa_version"], arguments["causal"]) == (3, True)
    assert arguments["scheduler_metadata"] is flash_attn.get_scheduler_metadata.return_value
    assert arguments["seqused_k"].tolist() == [300] * 3
    assert arguments["cu_seqlens_q"].tolist() == [0, 5, 10, 15]


@pytest.mark.cuda
@pytest.mark.parametrize(
    "shape",
    [
        SHAPE,
        AttentionShape(1, 8192, 1, 32, 8, 128),
        AttentionShape(4, 4096, 17, 16, 2, 128),
        AttentionShape(40, 500, 4, 16, 2, 256),
    ],
    ids=["small", "split_kv", "two_tiles", "head_dim_256"],
)
def test_paged_attention_matches_causal_reference(gpu, shape):
    status = select_attention_kernel("vllm", gpu)
    if gpu.paged_kernel is None:
        pytest.skip(status)
    call = build_calls(shape, gpu)[0]
    queries = call.args[0].unflatten(0, (shape.batch, -1)).transpose(1, 2).double()
    keys, values = (
        cache[call.keywords["block_table"]]
        .flatten(1, 2)[:, : shape.context_tokens]
        .repeat_interleave(shape.query_heads // shape.kv_heads, 2)
        .double()
        for cache in call.args[1:]
    )
    scores = queries @ keys.permute(0, 2, 3, 1) / shape.head_dim**0.5
    future = torch.ones_like(scores).triu(shape.context_tokens - shape.query_tokens + 1).bool()
    weights = scores.masked_fill(future, -torch.inf).softmax(-1)
    expected = (weights @ values.transpose(1, 2)).transpose(1, 2).flatten(0, 1)
    assert compute_relative_error(call(), expected) < 0.01
