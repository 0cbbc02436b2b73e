"""POST /timings."""

from draftwise.advisor.catalog_digest import compute_timer_digest
from draftwise.advisor.evidence import build_evidence
from draftwise.advisor.resolve import resolve_timer
from draftwise.catalog.catalog import Catalog
from draftwise.core.kernels.any_kernel import estimate_latencies_s
from draftwise.schema.timings import Timings, TimingsRequest


def time_kernels(request: TimingsRequest, catalog: Catalog) -> Timings:
    timer = resolve_timer(request.gpu, request.engine, request.calibration, catalog)
    used = ((kernel.kernel, getattr(kernel, "dtype", None)) for kernel in request.kernels)
    return Timings(
        latency_us=(1e6 * estimate_latencies_s(timer, request.kernels)).tolist(),
        evidence=build_evidence(timer, used, compute_timer_digest(timer, catalog)),
    )
