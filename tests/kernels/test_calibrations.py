"""The built-in calibrations, and their selection for a GPU."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

import pytest
from pydantic import ValidationError

from draftwise.catalog.calibrations import load_builtin_calibrations
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.moe import MoeFit
from draftwise.core.kernels.recurrent import RecurrentFit
from draftwise.core.kernels.timer import KernelTimer
from draftwise.schema.calibrations import Calibration
from tools.calibrations.error_tables import format_error_tables, list_table_errors
from tools.calibrations.rebuild import SYSTEMS, add_borrowed_fits
from tools.doc_tables import format_generated_sections

TimerFor = Callable[..., KernelTimer]


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
@pytest.mark.parametrize("gpu", SYSTEMS)
def test_measured_gpu_has_fits_for_all_kernel_types(
    gpu: str, engine: str, timer_for: TimerFor
) -> None:
    timer = timer_for(gpu, engine)
    assert timer.basis == "calibrated", "The datasheet has changed: rebuild the calibrations."
    assert len({kernel for kernel, _, fit in timer.calibration.iter_fits() if fit.source}) == 8
    assert 1e-6 < timer.launch_s < 5e-6


@pytest.mark.parametrize(("kernel", "target"), [("gemm", 0.06), ("attention", 0.08), ("moe", 0.15)])
def test_held_out_errors_meet_target(kernel: str, target: float) -> None:
    errors = [
        table.errors.median
        for table in list_table_errors(load_builtin_calibrations())
        if table.kernel == kernel
    ]
    assert len(errors) >= 27
    assert median(errors) <= target


def test_documented_errors_are_current() -> None:
    page = Path(__file__).parents[2] / "docs" / "appendix" / "kernels.md"
    assert page.read_text(encoding="utf-8").endswith(
        format_generated_sections(format_error_tables(load_builtin_calibrations()))
    )


def test_times_match_measurements(timer_for: TimerFor) -> None:
    """Single rows of aiconfigurator-core 0.12.0's vLLM tables, in microseconds."""
    timer = timer_for("h100-sxm")
    for predicted_s, measured_us in [
        (timer.estimate_gemm_s("bf16", 1, 4096, 4096), 15.0),
        (timer.estimate_gemm_s("bf16", 2048, 8192, 8192), 366.3),
        (timer.estimate_gemm_s("fp8", 64, 51200, 5120), 109.1),
        (timer.estimate_attention_s("bf16", 32, 8192, 1, 32, 8, 128), 354.3),
        (timer.estimate_prefill_attention_s("bf16", 1, 8192, 4096, 32, 8, 128), 912.2),
        (timer.estimate_moe_s("bf16", 64, 4096, 1536 / 4, 128, 8, 1), 390.5),
        (timer.estimate_recurrent_s(64, 1, 32, 128, 128), 4.0 + 95.1),
        (timer.estimate_all_reduce_s(8, 2**20), 15.0),
    ]:
        assert predicted_s * 1e6 == pytest.approx(measured_us, rel=0.15)


@pytest.mark.parametrize(
    ("gpu", "relative"),
    [
        ("rtx-5090", "rtx-pro-6000"),
        ("l4", "l40s"),
        ("h100-pcie", "h100-sxm"),
        ("a100-sxm-40gb", "a100-sxm-80gb"),
    ],
)
def test_unmeasured_gpu_uses_nearest_calibration(
    gpu: str, relative: str, timer_for: TimerFor
) -> None:
    timer = timer_for(gpu, "sglang")
    assert timer.basis == "transferred"
    assert timer.source_calibrations == [timer_for(relative, "sglang").calibration]


def test_calibrated_basis_requires_matching_name_and_specs(
    gpus: dict[str, Gpu], timer_for: TimerFor
) -> None:
    assert (
        timer_for(gpus["h100-sxm"].model_copy(update={"memory_bandwidth_gb_per_s": 3000})).basis
        == "transferred"
    )
    assert timer_for(gpus["h100-sxm"].model_copy(update={"name": "mine"})).basis == "transferred"


def test_gpu_of_unknown_generation_uses_analytic_defaults(
    gpus: dict[str, Gpu], timer_for: TimerFor
) -> None:
    timer = timer_for(gpus["h100-sxm"].model_copy(update={"generation": "other"}), "trtllm")
    assert (timer.basis, timer.calibration.engine) == ("analytic", "trtllm")
    assert {fit.source for _, _, fit in timer.calibration.iter_fits()} == {None}
    assert timer.describe_fallback_fit("gemm", "fp8") is not None


def test_fallback_description_names_source(timer_for: TimerFor) -> None:
    timer = timer_for("h200-sxm")
    assert timer.describe_fallback_fit("gemm", "fp8") is None
    assert timer.describe_fallback_fit("gemm", "fp16") is None
    assert "sglang" in str(timer.describe_fallback_fit("gemm", "fp8_block"))
    assert "bf16" in str(timer.describe_fallback_fit("gemm", "int4"))
    assert "int4" in str(timer.describe_fallback_fit("moe", "nvfp4"))


def test_missing_fits_prefer_other_engines_over_other_gpus(gpus: dict[str, Gpu]) -> None:
    h100, h200, l40s = gpus["h100-sxm"], gpus["h200-sxm"], gpus["l40s"]
    fits = add_borrowed_fits(
        h100,
        "vllm",
        {
            (h100, "vllm"): {("gemm", "bf16"): GemmFit(source="own")},
            (h100, "sglang"): {
                ("gemm", "bf16"): GemmFit(source="no"),
                ("moe", "bf16"): MoeFit(source="engine"),
            },
            (l40s, "vllm"): {("recurrent_state", ""): RecurrentFit(source="far")},
            (h200, "vllm"): {
                ("recurrent_state", ""): RecurrentFit(source="near"),
                ("moe", "fp8"): MoeFit(),
            },
        },
    )
    assert {(fit.source, fit.borrowed) for fit in fits.values()} == {
        ("own", False),
        ("engine", True),
        ("near", True),
    }


def test_calibration_json_round_trip_and_content_id() -> None:
    for calibration in load_builtin_calibrations():
        restored = Calibration.model_validate_json(calibration.model_dump_json())
        assert restored == calibration
        assert (
            restored.model_copy(update={"attention_tile_rows": 64}).assign_content_id().id
            != restored.assign_content_id().id
        )


def test_calibration_rejects_invalid_fits() -> None:
    content = load_builtin_calibrations()[0].model_dump()
    for change, location, error_type in [
        (
            {"gemm": {"bf16": {"memory_efficiency": 7}}},
            ("gemm", "bf16", "memory_efficiency"),
            "less_than_equal",
        ),
        ({"moe": {}}, ("moe",), "value_error"),
    ]:
        with pytest.raises(ValidationError) as raised:
            Calibration.model_validate(content | change)
        (error,) = raised.value.errors()
        assert (error["loc"], error["type"]) == (location, error_type)
