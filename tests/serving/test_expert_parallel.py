"""Dispatch, combine and micro-batches, against published timings."""

import numpy as np
import pytest

from draftwise.core.kernels.all_to_all import AllToAllFit, count_copies_per_peer
from draftwise.core.kernels.expert_parallel_fits import ALL_TO_ALL, DISPATCHED_EXPERTS
from draftwise.core.model.dispatch import estimate_all_to_all_s
from draftwise.core.model.forward import estimate_forward_pass
from draftwise.core.serving.step_work import Batch, estimate_step_work
from tests.request_builders import build_drafter, get_curve, get_recommendation
from tests.serving.test_data_parallel import R1, resolve_replica
from tools.calibrations.expert_parallel import (
    FITS_FILE,
    fit_with_cross_validation,
    render_fits_module,
)
from tools.calibrations.expert_parallel_timings import TimedKernels


def build_wide_ep_fields(gpus, **fields):
    size_fields = ("tensor_parallel", "expert_parallel", "attention_data_parallel")
    return dict.fromkeys(size_fields, gpus) | {"engine": "sglang", "role": "decode"} | fields


def estimate_round_trip_us(gpu, gpus, tokens, **fields):
    stack = resolve_replica(R1, gpu, **build_wide_ep_fields(gpus, **fields)).target.stack
    return 1e6 * estimate_all_to_all_s(stack.placement, stack.moes[0], 7168, np.array(tokens), 0.0)


@pytest.mark.parametrize(
    ("gpus", "measured_us"),
    [(8, (45, 112, 203)), (16, (101, 288, 521)), (32, (141, 406, 765)), (64, (158, 472, 881))],
)
def test_all_to_all_matches_deepep_on_one_to_eight_nodes(gpus, measured_us):
    assert estimate_round_trip_us("h200-sxm", gpus, (32, 128, 256)) == pytest.approx(
        measured_us, rel=0.12
    )


def test_all_to_all_within_rack_matches_one_sided_kernels():
    predicted = estimate_round_trip_us(
        "gb200", 32, (32, 128, 256, 512), engine="trtllm", weight_dtype="nvfp4"
    )
    assert predicted == pytest.approx((60, 73, 101, 174), rel=0.12)


def test_token_is_copied_once_per_peer():
    peers = np.random.default_rng(0).integers(8, size=(20000, 6))
    others = [len(set(row) - {0}) for row in peers.tolist()]
    assert count_copies_per_peer(6, 8) == pytest.approx(np.mean(others), rel=0.01)


def test_every_verified_token_is_dispatched():
    stack = resolve_replica(R1, "h200-sxm", **build_wide_ep_fields(32)).target.stack
    drafted = estimate_forward_pass(stack, 32 * 32.0, 1000, query_tokens=4.0).communication_s
    assert drafted == pytest.approx(58 * 406e-6, rel=0.05)


def test_speedup_is_lower_across_network_than_within_rack():
    mtp = build_drafter("mtp", rate=0.8, draft_lengths=[3])
    load = build_wide_ep_fields(32, engine="trtllm", concurrency=32 * 64, drafters=[mtp])
    network, rack = (
        get_curve(get_recommendation(R1, gpu, **load))[3].speedup for gpu in ("b200", "gb200")
    )
    assert network < 0.9 * rack


@pytest.mark.parametrize(
    ("gpu", "fields", "overlaps"),
    [
        ("h200-sxm", {}, [False, True]),
        ("h200-sxm", {"engine": "vllm"}, [False, True]),
        ("h200-sxm", {"engine": "vllm", "role": "both"}, [False, False]),
        ("h200-sxm", {"engine": "trtllm"}, [False, False]),
        ("gb200", {}, [False, False]),
    ],
)
def test_micro_batches_overlap_only_for_large_inter_node_steps(gpu, fields, overlaps):
    replica = resolve_replica(R1, gpu, **build_wide_ep_fields(64, **fields))
    work = estimate_step_work(replica, Batch(64 * np.array([32.0, 256.0]), 2000))
    assert np.broadcast_to(work.overlaps, 2).tolist() == overlaps
    whole_s = estimate_forward_pass(replica.target.stack, 64 * 256.0, 2000).communication_s
    assert (work.verification.communication_s[1] < 0.6 * whole_s) == overlaps[1]


def test_fit_recovers_synthetic_kernel_parameters():
    tokens = 2.0 ** np.arange(12)

    def predict_s(fit):
        return fit.estimate_time_s(50e9, 2, tokens * 1e5)

    truth = AllToAllFit(latency_us=80, link_efficiency=0.9, sharpness=1.2)
    fit = fit_with_cross_validation(
        AllToAllFit(), TimedKernels("made up", tokens, predict_s(truth), predict_s)
    )
    assert (fit.latency_us, fit.link_efficiency) == pytest.approx((80, 0.9), rel=0.05)
    assert fit.errors.p90 < 0.05


def test_fits_module_matches_generated_text():
    assert FITS_FILE.read_text(encoding="utf-8") == render_fits_module(
        ALL_TO_ALL, DISPATCHED_EXPERTS
    )


def test_trtllm_uses_grouped_kernel_for_large_single_node_batch():
    """TensorRT-LLM's table has 766 µs for 8,192 tokens on eight GB200s."""
    stack = resolve_replica(R1, "gb200", **build_wide_ep_fields(8, engine="trtllm")).target.stack
    assert estimate_forward_pass(stack, 8192.0, 1000).experts_s == pytest.approx(
        58 * 766e-6, rel=0.2
    )
