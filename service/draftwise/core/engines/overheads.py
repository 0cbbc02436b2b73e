"""An engine's time outside the calibrated kernels. Each field has a physical bound."""

from typing import Annotated

from pydantic import Field

from draftwise.core.values import Value


class EngineOverheads(Value):
    """The fitted overheads of one engine."""

    step_s: Annotated[float, Field(ge=0, le=3e-3)]
    """Time between steps that the GPU spends waiting for the host."""
    request_s: Annotated[float, Field(ge=0, le=50e-6)]
    """Host time between steps, per request in the step."""
    stalled_step_s: Annotated[float, Field(ge=0, le=6e-3)]
    """Additional host time in a release that prepares a step only after the previous one ends."""
    group_wait_s: Annotated[float, Field(ge=0, le=150e-6)]
    """The wait for the slowest data-parallel group, per shared MoE layer."""
    small_kernel_launches: Annotated[float, Field(ge=0.1, le=2)]
    """Kernel launches per small operation. Below 1 if the engine fuses them."""
    hidden_floor_share: Annotated[float, Field(ge=0, le=1)]
    """The share of a GEMM's fixed time, as timed alone, that fusion and overlap with its neighbours
    hide.
    """
    activation_passes: Annotated[float, Field(ge=2, le=30)]
    """Reads and writes of a block's activations by its norm, residual and activation function."""
    logit_passes: Annotated[float, Field(ge=1, le=30)]
    """Reads and writes of the logits to choose a token greedily."""
    sampling_passes: Annotated[float, Field(ge=0, le=60)]
    """Additional passes over the logits at a temperature above 0."""
    speculation_s: Annotated[float, Field(ge=0, le=5e-3)]
    """Additional host time per speculative step: rejection sampling, and scheduling that depends on
    it.
    """
    draft_pass_s: Annotated[float, Field(ge=0, le=2e-3)]
    """Preparing one draft pass and sampling from it."""
    draft_layer_s: Annotated[float, Field(ge=0, le=300e-6)]
    """Host time for each layer of a draft pass, where the pass is not one CUDA graph."""
    python_lookup_s: Annotated[float, Field(ge=0, le=1e-3)]
    """Host time per request and step to update and search an n-gram pool written in Python."""
    state_rollback_s: Annotated[float, Field(ge=0, le=150e-6)]
    """Tracking and restoring one recurrent layer's states in a speculative step."""
    state_planning_s: Annotated[float, Field(ge=0, le=20e-3)]
    """The minimum time of a speculative step if the host plans recurrent states, as in vLLM."""
    state_passes: Annotated[float, Field(ge=0.5, le=4)]
    """Gated DeltaNet's verification time with grouped key heads, relative to the timed kernel."""
    attention_layer_launch_s: Annotated[float, Field(ge=50e-6, le=1.5e-3)]
    """Host time to launch an attention layer outside a CUDA graph: a lower bound on prefill time.
    """
    recurrent_layer_launch_s: Annotated[float, Field(ge=50e-6, le=3e-3)]
    """Host time to launch a recurrent layer, whose prefill is many small kernels."""
    graphed_launch_share: Annotated[float, Field(ge=0, le=0.9)]
    """The share of an attention layer's launches that piecewise CUDA graphs save in any layer."""
    admission_s: Annotated[float, Field(ge=0, le=15e-3)]
    """Additional host time to initialize a drafter for a new request."""
    acceptance_spread: Annotated[float, Field(ge=0, le=0.8)]
    """The spread of the speedup between a job's requests, which lengthens the job's tail."""
    error_floor: Annotated[float, Field(ge=0, le=1)]
    """The 80% error of log(speedup) if speculation adds no time to a step."""
    error_slope: Annotated[float, Field(ge=0, le=1)]
    """The growth of that error with the share of a step that speculation adds."""
