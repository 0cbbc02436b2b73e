"""GPU-hours of a training run: the target's passes by the serving model, the head's by FLOPs."""

from dataclasses import replace
from typing import NamedTuple

from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.model.architecture import count_layer_parameters
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters.heads import build_fusion_matrix, build_head_layers
from draftwise.core.training.plan import Dataset
from draftwise.core.values import Value

SECONDS_PER_HOUR = 3600
FLOPS_PER_PARAMETER = 6
"""A forward and a backward pass over one position."""
POSITIONS_PER_TOKEN = 3
"""The head's positions per training token: EAGLE-3's unrolled steps, or anchors × block size over
the sequence length. It is the value in the examples of speculators 0.9.0."""
GENERATION_CONCURRENCY = 128
"""An estimate of the batch of an offline generation job."""
_PREFILL_CONCURRENCY = 8


class CostFit(Value):
    """The efficiencies that `python -m tools.training` fits to published runs."""

    flops_utilization: float
    """The head's FLOPs over the GPU's peak bf16 rate."""
    generation_efficiency: float
    """The throughput of a generation job over the serving model's steady throughput."""
    interval_factor: float
    """The 80% interval of GPU-hours is the estimate divided and multiplied by this."""


class TargetRates(NamedTuple):
    """Throughputs per GPU, for samples of one length."""

    generated_samples_per_s: float
    prefilled_samples_per_s: float
    peak_flops_per_s: float


class GpuHours(NamedTuple):
    generation: float
    hidden_states: float
    head: float

    @property
    def training(self) -> float:
        return self.hidden_states + self.head

    @property
    def total(self) -> float:
        return self.generation + self.training


def build_generation_workload(prompt_tokens: float, response_tokens: float) -> Workload:
    return Workload(
        concurrency=GENERATION_CONCURRENCY,
        input_tokens=prompt_tokens,
        output_tokens=response_tokens,
    )


def estimate_target_rates(replica: Replica) -> TargetRates:
    """Return the rates of `replica`, whose workload is from `build_generation_workload`."""

    def estimate_samples_per_s(workload: Workload) -> float:
        load = build_load(replace(replica, workload=workload), workload.concurrency)
        tokens_per_s = load.predict().metrics.tokens_per_s.item()
        return float(tokens_per_s / workload.output_tokens / replica.parallelism.gpus)

    prefill = Workload(
        concurrency=_PREFILL_CONCURRENCY,
        input_tokens=replica.workload.full_tokens - 1,
        output_tokens=1,
    )
    return TargetRates(
        estimate_samples_per_s(replica.workload),
        estimate_samples_per_s(prefill),
        get_peak_rates(replica.gpu).flops_per_s,
    )


def compute_flops_per_token(shape: HeadShape, target: ShardedModel) -> float:
    """Return the training FLOPs per token of a head of the complete `shape`."""
    hidden_size = shape.hidden_size or target.architecture.hidden_size
    layers = tuple(build_head_layers(shape, target, typical_layers=1))
    layer_parameters = count_layer_parameters(layers, hidden_size, active_only=True)
    output_parameters = (shape.vocab_size or 0) * (hidden_size + (shape.markov_rank or 0))
    fusion = build_fusion_matrix(shape, target, default_taps=1)
    return FLOPS_PER_PARAMETER * (
        POSITIONS_PER_TOKEN * (layer_parameters + output_parameters)
        + fusion.outputs * fusion.inputs
    )


def estimate_gpu_hours(
    dataset: Dataset, flops_per_token: float, rates: TargetRates, fit: CostFit
) -> GpuHours:
    """Price `dataset`. Responses are generated once, and hidden states in every epoch."""
    generation_s = dataset.samples / (rates.generated_samples_per_s * fit.generation_efficiency)
    hidden_states_s = dataset.samples * dataset.epochs / rates.prefilled_samples_per_s
    head_flops = dataset.trained_tokens * flops_per_token
    head_s = head_flops / (rates.peak_flops_per_s * fit.flops_utilization)
    return GpuHours(
        *(time_s / SECONDS_PER_HOUR for time_s in (generation_s, hidden_states_s, head_s))
    )
