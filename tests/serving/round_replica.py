"""A replica with round kernel times, so that tests can compute expected values independently."""

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.engines import ENGINES
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.architecture import Architecture
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.sizing import build_replica
from draftwise.core.serving.workload import Workload
from tests.request_builders import build_dense_model

US = 1e-6
LAYERS = 10
MODEL = Architecture.model_validate(build_dense_model(layers=LAYERS)["architecture"])
LAYER_GEMMS = 4 * LAYERS


class RoundTimer(KernelTimer):
    """A GEMM takes 100 µs and 1 µs a row. Attention takes 1 µs for each 100 cached tokens."""

    launch_s = 0.0

    def estimate_gemm_s(self, dtype, m, n, k):
        return (100 + m + 0 * n) * US

    def estimate_attention_s(self, dtype, batch, context_tokens, *_shape, **_kernel):
        return batch * context_tokens / 100 * US

    def estimate_prefill_attention_s(self, dtype, batch, query_tokens, *_shape):
        return query_tokens / 10 * US

    def estimate_all_reduce_s(self, gpus, message_bytes):
        return 5 * US * (gpus > 1) + 0 * message_bytes

    def estimate_memory_transfer_s(self, moved_bytes):
        return 0.0


def compute_gemms_us(count, rows):
    return count * (100 + rows)


def build_round_replica(
    engine="vllm", *, gpus=1, groups=1, overheads=None, model=MODEL, **workload
):
    """Build a replica whose engine overheads are all neutral, except those in `overheads`."""
    catalog = load_builtin_catalog()
    gpu, profile = catalog.get_gpu("h100-sxm"), catalog.get_engine_profile(engine)
    timer = RoundTimer(gpu, select_calibration(gpu, engine, catalog.calibrations))
    neutral = {
        name: 1.0 if name in ("verification_attention", "state_passes") else 0.0
        for name, _ in profile.overheads
    }
    profile = ENGINES[engine](
        profile.overheads.model_copy(update=neutral | (overheads or {})), profile.support.registry
    )
    deployment = Deployment(engine=engine, tensor_parallel=gpus, attention_data_parallel=groups)
    return build_replica(model, deployment, Workload(**workload), timer, profile)
