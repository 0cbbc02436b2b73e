"""Prefill workers and decode workers together."""

from draftwise.core.values import Value


class Disaggregation(Value):
    """Both pools, with the recommendation and, under `baseline_`, without speculation."""

    prefill_gpus: int
    """Of one prefill worker."""
    prefill_workers_per_decode_worker: float
    """Those that keep one decode worker at this load, while they are busy 90% of the time."""
    baseline_prefill_workers_per_decode_worker: float
    """The same without speculation. A slower decode worker needs fewer."""
    output_tokens_per_s_per_gpu: float
    """Over the GPUs of both pools."""
    baseline_output_tokens_per_s_per_gpu: float
    """The same without speculation."""
    speedup: float
    """The ratio of those two. Speculation does not shorten prefill, so it is under the decode
    worker's.
    """
