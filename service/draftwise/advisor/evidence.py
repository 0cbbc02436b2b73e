"""Report the calibration behind a response, and the kernels that used a fallback fit."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version

from draftwise.advisor.catalog_digest import compute_scenarios_digest
from draftwise.advisor.scenario import Scenario
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.layers import Attention, Moe, Recurrent
from draftwise.core.model.layers.base import Mixer
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.serving.replica import Replica
from draftwise.schema.evidence import Evidence

SERVICE_VERSION = version("draftwise")

KernelUse = tuple[str, str | None]


def build_scenario_evidence(scenario: Scenario, replica: Replica) -> Evidence:
    """Return the evidence of an answer that runs `replica` in `scenario`."""
    digest = compute_scenarios_digest([scenario])
    kernels = list_kernels(replica.target)
    return build_evidence(replica.timer, kernels, digest, scenario.observed.used_ids)


def build_evidence(
    timer: KernelTimer,
    kernels: Iterable[KernelUse],
    catalog_digest: str,
    observations: Iterable[str] = (),
) -> Evidence:
    fallback_fits = {
        f"{kernel} {dtype or ''}".strip(): description
        for kernel, dtype in dict.fromkeys(kernels)
        if (description := timer.describe_fallback_fit(kernel, dtype))
    }
    return Evidence(
        timing_basis=timer.basis,
        calibrations=[calibration.id for calibration in timer.source_calibrations],
        stand_ins=fallback_fits,
        kernel_factors=timer.factors,
        observations=list(observations),
        catalog_digest=catalog_digest,
        service_version=SERVICE_VERSION,
    )


def list_kernels(target: ShardedModel) -> Iterator[KernelUse]:
    """Yield the (kernel, dtype) pairs that a forward pass of `target` runs."""
    for layer in target.architecture.layers:
        yield "moe" if isinstance(layer, Moe) else "gemm", layer.dtype
        if isinstance(layer, Recurrent):
            yield "recurrent_state", None
        elif isinstance(layer, Mixer):
            yield (
                ("attention" if isinstance(layer, Attention) else "latent_attention"),
                target.placement.kv_dtype,
            )
    if target.placement.parallelism.gpus > 1:
        yield "all_reduce", None
