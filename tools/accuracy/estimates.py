"""Prior estimates of the engine overheads, and which of them are fitted."""

ESTIMATES = {
    "step_s": 3e-4,
    "request_s": 5e-6,
    "stalled_step_s": 1e-3,
    "group_wait_s": 4e-5,
    "small_kernel_launches": 0.7,
    "hidden_floor_share": 0.3,
    "activation_passes": 8.0,
    "logit_passes": 4.0,
    "sampling_passes": 10.0,
    "speculation_s": 7e-4,
    "draft_pass_s": 1.5e-4,
    "draft_layer_s": 3e-5,
    "python_lookup_s": 2e-4,
    "state_rollback_s": 2e-5,
    "state_planning_s": 6e-3,
    "state_passes": 1.3,
    "attention_layer_launch_s": 4e-4,
    "recurrent_layer_launch_s": 7e-4,
    "graphed_launch_share": 0.5,
    "admission_s": 2e-3,
    "acceptance_spread": 0.35,
}

FITTED = (
    "step_s",
    "stalled_step_s",
    "group_wait_s",
    "speculation_s",
    "draft_pass_s",
    "draft_layer_s",
    "python_lookup_s",
    "state_rollback_s",
    "state_planning_s",
    "state_passes",
    "admission_s",
    "acceptance_spread",
)
"""The overheads to fit. Fitting the others did not reduce the error on held-out authors."""

BY_ENGINE = ("draft_layer_s", "state_passes")
"""The fitted overheads that may differ between engines."""
