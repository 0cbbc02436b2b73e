"""The time of one step: its kernels plus the engine's overheads."""

from dataclasses import dataclass

import numpy as np

from draftwise.core.arrays import map_fields
from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step_work import Batch, StepWork, estimate_step_work
from draftwise.core.speculation.drafters.off_gpu import LOOKUP_TOKEN_S
from draftwise.core.values import Array, Mask, Numbers


@dataclass
class GpuTime:
    """The target's kernel times, by kind."""

    linear_s: Numbers
    small_kernels_s: Numbers
    """Norms, residuals and activation functions."""
    attention_s: Numbers
    recurrent_s: Numbers
    experts_s: Numbers
    communication_s: Numbers
    head_and_sampling_s: Numbers

    @property
    def total_s(self) -> Numbers:
        total_s: Numbers = sum(vars(self).values())
        return total_s


@dataclass
class StepTime:
    verify_s: Array
    """T_verify, host time included."""
    draft_s: Array
    """T_draft, host time included."""
    host_s: Array
    """The part of `verify_s + draft_s` in which the GPU waits for the host."""
    gpu: GpuTime
    """The GPU's part of `verify_s`."""
    prefill_gpu_s: Numbers
    """The GPU time that the prompt chunk adds."""
    prefill_launch_s: Numbers
    """A lower bound on the time that the chunk adds, since the host launches such a step eagerly.
    """
    admission_s: Numbers
    """The time to initialize the drafter for a new request."""

    @property
    def decode_s(self) -> Array:
        return self.verify_s + self.draft_s

    @property
    def total_s(self) -> Array:
        prefill_s: Array = np.maximum(self.prefill_gpu_s, self.prefill_launch_s)
        return self.decode_s + prefill_s + self.admission_s

    def scale_times(self, factor: Array) -> "StepTime":
        """Scale step times by `factor`.

        Above 1, the increase goes to `host_s`. Below 1, host and GPU times scale equally.
        """
        gpu_factor = np.minimum(factor, 1.0)
        return StepTime(
            verify_s=self.verify_s * factor,
            draft_s=self.draft_s * factor,
            host_s=self.decode_s * factor - (self.decode_s - self.host_s) * gpu_factor,
            gpu=map_fields(lambda seconds: seconds * gpu_factor, self.gpu),
            prefill_gpu_s=self.prefill_gpu_s * factor,
            prefill_launch_s=self.prefill_launch_s * factor,
            admission_s=self.admission_s * factor,
        )


def estimate_step_time(replica: Replica, batch: Batch) -> StepTime:
    """Return the time of one step that runs `batch` on `replica`."""
    return compute_step_time(estimate_step_work(replica, batch), replica.engine.overheads)


def compute_step_time(work: StepWork, overheads: EngineOverheads) -> StepTime:
    """Return the step time of `work` under the engine's `overheads`."""
    draft, decodes = work.draft, work.requests > 0
    speculates = decodes & (draft.drafted_tokens > 0)

    state_passes = 1 + (speculates & work.untimed_states) * (overheads.state_passes - 1)
    gpu = compute_gpu_time(work.verification, overheads, work.is_sampling, state_passes)
    gpu_s = gpu.total_s
    eager_launch_s = (
        work.attention_layers * overheads.attention_layer_launch_s
        + work.recurrent_layers * overheads.recurrent_layer_launch_s
    )
    forward_s = np.maximum(gpu_s, work.is_eager * eager_launch_s)
    graphed_layers = work.graphs_prompt * (work.attention_layers + work.recurrent_layers)
    saved_s = graphed_layers * overheads.graphed_launch_share * overheads.attention_layer_launch_s
    prompt_launch_s = eager_launch_s - saved_s
    scheduling_s = _compute_scheduling_s(work, overheads, speculates)

    pass_host_s = overheads.draft_pass_s + work.draft_layers * overheads.draft_layer_s
    lookups_s = work.group_requests * (
        draft.host_lookups * LOOKUP_TOKEN_S + draft.has_python_lookup * overheads.python_lookup_s
    )
    draft_host_s = decodes * draft.passes * pass_host_s + lookups_s
    off_gpu_s = decodes * draft.drafted_tokens * work.off_gpu_token_s
    draft_gpu_s = compute_gpu_time(work.drafting, overheads).total_s
    launch_s = decodes * draft.passes * work.draft_layers * overheads.attention_layer_launch_s
    eager_wait_s = np.where(work.has_graphs, 0.0, np.maximum(launch_s - draft_gpu_s, 0.0))
    draft_host_s = draft_host_s + eager_wait_s
    draft_s = np.asarray(draft_gpu_s + draft_host_s + off_gpu_s)
    planning_s = (speculates & work.plans_states) * overheads.state_planning_s
    verify_s = np.maximum(forward_s + scheduling_s, planning_s - draft_s)
    return StepTime(
        verify_s=verify_s,
        draft_s=draft_s,
        host_s=verify_s - gpu_s + draft_host_s,
        gpu=gpu,
        prefill_gpu_s=compute_gpu_time(work.prefill, overheads).total_s,
        prefill_launch_s=work.has_prompt * (prompt_launch_s - work.mixes_prefill * forward_s),
        admission_s=np.where(work.has_prompt & (draft.passes > 0), overheads.admission_s, 0.0),
    )


def _compute_scheduling_s(
    work: StepWork, overheads: EngineOverheads, speculates: Mask | bool
) -> Numbers:
    """Return the GPU's idle time between two steps, which is longer without async scheduling."""
    is_synchronous = np.maximum(work.draft.stalls_host, work.stalls_host)
    return (
        overheads.step_s
        + is_synchronous * overheads.stalled_step_s
        + work.lockstep_layers * overheads.group_wait_s
        + work.group_requests * overheads.request_s
        + speculates
        * (overheads.speculation_s + work.recurrent_layers * overheads.state_rollback_s)
    )


def compute_gpu_time(
    times: KernelTimes,
    overheads: EngineOverheads,
    is_sampling: bool = False,
    state_passes: Numbers = 1.0,
) -> GpuTime:
    """Return kernel `times` adjusted by the engine's fitted `overheads`."""
    logit_passes = overheads.logit_passes + is_sampling * overheads.sampling_passes
    return GpuTime(
        linear_s=times.linear_s - overheads.hidden_floor_share * times.gemm_floors_s,
        small_kernels_s=overheads.small_kernel_launches * times.launches_s
        + overheads.activation_passes * times.activations_s,
        attention_s=times.attention_s,
        recurrent_s=times.recurrent_s * state_passes,
        experts_s=times.experts_s,
        communication_s=times.communication_s,
        head_and_sampling_s=times.head_s + logit_passes * times.logits_s,
    )
