"""Real timings. Set DRAFTWISE_TEST_TABLES to the aiconfigurator-core 0.12.0 wheel or directory."""

import os
from pathlib import Path

import numpy as np
import pytest

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.calibration.aiconfigurator.samples import convert_to_samples
from draftwise.calibration.sample_table import KERNEL_TRAITS
from tests.calibration.synthetic_samples import (
    DATASHEET,
    build_attention_kernels,
    get_latencies_us,
    post_calibration,
)

TABLES = os.environ.get("DRAFTWISE_TEST_TABLES")
MAX_ERRORS = {"gemm": 0.06, "attention": 0.08}

pytestmark = pytest.mark.skipif(
    not TABLES, reason="DRAFTWISE_TEST_TABLES does not name aiconfigurator's tables"
)


@pytest.mark.parametrize(
    "generation", ["hopper", "other"]
)  # As `other`, it cannot start from the built-in H200.
def test_held_out_error_on_h200_tables(isolated_client, generation):
    isolated_client.put("/gpus/new", json=DATASHEET | {"generation": generation})
    posted, held_out = [], {}
    for _, table in Package(Path(TABLES)).read_samples("h200_sxm", "vllm"):
        if table.kernel in MAX_ERRORS and table.dtype == "bf16":
            shapes = table.compute_group_ids(KERNEL_TRAITS[table.kernel].shape_columns)
            is_held_out = np.random.default_rng(7).permutation(shapes.max() + 1)[shapes] % 4 == 0
            posted += convert_to_samples(table.select(~is_held_out))
            held_out[table.kernel] = list(convert_to_samples(table.select(is_held_out)))
    assert post_calibration(isolated_client, posted, "new")["active"]
    for kernel, limit in MAX_ERRORS.items():
        measured_us = np.array([sample.pop("latency_us") for sample in held_out[kernel]])
        error = np.median(
            np.abs(get_latencies_us(isolated_client, held_out[kernel], "new") / measured_us - 1)
        )
        print(f"{generation}, {len(posted)} posted: {kernel} {error:.1%} on {len(measured_us)}")
        assert error < limit
    by_length = get_latencies_us(
        isolated_client, build_attention_kernels((64,), (32768,), [(32, 1)], range(1, 10)), "new"
    )
    assert by_length[3] < 1.3 * by_length[0]
    assert by_length[4] > 1.3 * by_length[3]
    assert by_length[7] < 1.05 * by_length[4]
    assert by_length[8] > 1.2 * by_length[7]
