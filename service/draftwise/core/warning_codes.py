"""The registry of warning codes, with the severity and meaning of each.

After a change, run `python -m tools.warning_reference` to rewrite docs/appendix/warnings.md.
"""

from typing import Literal, NamedTuple, get_args

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class WarningDefinition(NamedTuple):
    severity: Severity
    meaning: str


WARNINGS_BY_TOPIC: dict[str, dict[str, WarningDefinition]] = {
    "The model": {
        "approximated_architecture": WarningDefinition(
            "info", "Part of the model is approximated, or its format is inferred from its name."
        ),
        "model_assumed_copy": WarningDefinition(
            "info", "A re-upload or a path is priced as the model that its last component names."
        ),
        "weights_converted": WarningDefinition(
            "info", "`weight_dtype` is not the checkpoint's, so a typical quantization is assumed."
        ),
        "no_published_drafters": WarningDefinition(
            "warning",
            "No drafter is known for this model's name, but some are for a model of the same"
            " shape.",
        ),
    },
    "The GPU and the engine": {
        "no_native_dtype": WarningDefinition(
            "info",
            "The GPU has no arithmetic for the weights' format, so they are priced as unpacked.",
        ),
        "transferred_timings": WarningDefinition(
            "info", "The GPU has no calibration in use, and borrows that of a similar GPU."
        ),
        "analytic_timings": WarningDefinition(
            "warning", "The GPU is priced from its datasheet and estimated efficiencies."
        ),
        "calibration_not_applied": WarningDefinition(
            "warning",
            "The GPU's calibration was fitted with other datasheet values, and is not used.",
        ),
        "spans_nodes": WarningDefinition(
            "info", "The replica crosses a network whose speed is an estimate."
        ),
        "engine_version_unknown": WarningDefinition(
            "warning",
            "`engine_version` is outside the known range, so the nearest known one is used.",
        ),
        "engine_version_from_log": WarningDefinition(
            "info", "`engine_version` was taken from the start-up log of an observation."
        ),
        "unknown_scope": WarningDefinition("warning", "No observation has this `scope`."),
        "observation_expired": WarningDefinition(
            "info", "The run is older than those that a full scope keeps, and was not stored."
        ),
        "untested_regime": WarningDefinition(
            "warning",
            "Fewer than five published runs cover the context, batch, GPU, drafter or layout.",
        ),
        "host_bound": WarningDefinition(
            "info", "Over a fifth of the step is host time, which varies by build."
        ),
        "past_graph_limit": WarningDefinition(
            "info", "The step is too large for a CUDA graph, and is priced without one."
        ),
    },
    "Load and memory": {
        "rate_not_sustained": WarningDefinition(
            "error", "Requests arrive faster than the replica can serve them."
        ),
        "rate_near_limit": WarningDefinition(
            "warning", "The request rate is near the maximum that the replica sustains."
        ),
        "baseline_does_not_fit": WarningDefinition(
            "warning", "Requests queue even without speculation, so throughput is compared."
        ),
        "drafter_queues_requests": WarningDefinition(
            "warning", "With the drafter, memory holds fewer requests than are in flight."
        ),
        "request_limit_queues": WarningDefinition(
            "warning", "The server's limits run fewer requests than are in flight."
        ),
        "capacity_reduced": WarningDefinition(
            "info", "The drafter cuts the number of requests that fit in memory by over a quarter."
        ),
        "memory_setting_needed": WarningDefinition(
            "info",
            "The prediction and the command use another memory fraction than the default or the"
            " stated one.",
        ),
        "memory_fraction_too_high": WarningDefinition(
            "error",
            "The stated `memory_fraction` leaves too little memory for the runtime, activations"
            " and graphs.",
        ),
        "logged_cache_larger": WarningDefinition(
            "warning", "`kv_cache_gib` is well above what the command's settings should give."
        ),
        "kv_cache_gib_from_log": WarningDefinition(
            "info", "`kv_cache_gib` was taken from the start-up log of an observation."
        ),
        "prefix_cache_assumed": WarningDefinition(
            "warning", "The answer relies on the prefix cache hit rate, which a drafter may lower."
        ),
    },
    "Drafters and acceptance": {
        "may_be_slower": WarningDefinition(
            "warning", "The speedup's interval includes a slowdown."
        ),
        "drafter_shape_unknown": WarningDefinition(
            "info",
            "The head's shape is not known, so its memory and the interval allow for a large one.",
        ),
        "unknown_checkpoint": WarningDefinition(
            "warning",
            "The checkpoint is not in the catalog, so a typical shape is assumed.",
        ),
        "acceptance_names_no_checkpoint": WarningDefinition(
            "warning",
            "A stated or observed acceptance names no checkpoint, and may be credited to any.",
        ),
        "drafter_not_loaded": WarningDefinition(
            "warning",
            "The engine would reject a listed drafter, which is priced and never recommended.",
        ),
        "incompatible_drafter": WarningDefinition(
            "warning", "The drafter's vocabulary or hidden size is not the target's."
        ),
        "checkpoints_left_out": WarningDefinition(
            "info", "Only some of the many stored or observed checkpoints were priced."
        ),
        "drafter_for_another_model": WarningDefinition(
            "warning", "The drafter was trained for another target."
        ),
        "external_pair_unmeasured": WarningDefinition(
            "warning", "The draft model was never measured with this target."
        ),
        "past_trained_block": WarningDefinition(
            "warning", "A requested D is longer than the drafter was trained for."
        ),
        "draft_length_not_allowed": WarningDefinition(
            "warning", "The engine rejects a requested D, which is priced and never recommended."
        ),
        "context_beyond_evidence": WarningDefinition(
            "warning", "The drafter's acceptance is unmeasured at this context length."
        ),
        "acceptance_falls_with_context": WarningDefinition(
            "warning", "The drafter is known to lose acceptance at this context length."
        ),
        "acceptance_falls_with_length": WarningDefinition(
            "warning", "A stated AL is lower at a longer draft."
        ),
        "acceptance_drift": WarningDefinition(
            "warning", "The observed AL has changed, so only the runs since the change are used."
        ),
        "metrics_mismatch": WarningDefinition(
            "warning", "The latest metrics do not match the launch file, so they were not stored."
        ),
        "metrics_missing": WarningDefinition(
            "warning", "Prometheus lacks a metric, so an estimate or the inventory's value is used."
        ),
        "metrics_stale": WarningDefinition(
            "warning", "The latest traffic in Prometheus is hours old."
        ),
        "random_prompts": WarningDefinition(
            "warning", "Acceptance on random prompts says nothing about real traffic."
        ),
        "repetition_estimated": WarningDefinition(
            "warning",
            "The acceptance of an n-gram or suffix drafter at this `repetition` is an estimate.",
        ),
    },
    "The launch command": {
        "launch_not_expressible": WarningDefinition(
            "error", "There is no command, since the engine cannot run what was priced."
        ),
        "launch_may_not_start": WarningDefinition(
            "warning", "The engine may reject the model, the drafter or the context limit."
        ),
        "launch_needs_checkpoint": WarningDefinition(
            "error", "There is no command, since the checkpoint is not the one that was priced."
        ),
        "launch_greedy_only": WarningDefinition(
            "warning", "With this drafter, the engine's release may ignore a request's temperature."
        ),
        "launch_drafter_misses_prompt": WarningDefinition(
            "warning", "The drafter does not see all of the prompt, which lowers its acceptance."
        ),
        "launch_needs_download": WarningDefinition(
            "warning", "The engine will not download the drafter, so do that first."
        ),
        "launch_needs_remote_code": WarningDefinition(
            "error", "The engine loads the checkpoint only with `trust_remote_code`."
        ),
        "launch_unnamed_drafter": WarningDefinition(
            "error", "The command has a placeholder for the drafter's checkpoint."
        ),
        "launch_context_limit": WarningDefinition(
            "warning", "The command's context limit is near the mean request length."
        ),
        "launch_spans_nodes": WarningDefinition(
            "warning", "The replica spans nodes, which takes more than this one command."
        ),
        "launch_expert_kernels": WarningDefinition(
            "warning",
            "Wide expert parallelism needs all-to-all kernels that must be installed or selected.",
        ),
    },
    "Decode workers": {
        "decode_worker_only": WarningDefinition(
            "info", "The times and costs are those of the decode worker alone."
        ),
        "prefill_bound": WarningDefinition(
            "warning", "The prefill workers limit what speculation gains for the fleet."
        ),
        "launch_needs_router": WarningDefinition(
            "info", "The prefill and decode workers need a router in front of them."
        ),
        "launch_prefill_not_expressible": WarningDefinition(
            "error", "There is no command for the prefill workers."
        ),
    },
    "Your own command": {
        "command_config_ignored": WarningDefinition(
            "error", "The engine does not read a config file that is given as `--config=FILE`."
        ),
        "command_overridden": WarningDefinition(
            "info", "A field of the request differs from its `command`, and the field is used."
        ),
        "command_assumed_value": WarningDefinition(
            "info", "A variable is taken at its default, or a local path for a catalog model."
        ),
        "command_unknown_value": WarningDefinition(
            "warning",
            "A value cannot be known without running the command, so the default is priced.",
        ),
        "command_not_modelled": WarningDefinition(
            "warning", "The command has settings that predictions leave out."
        ),
        "command_replicas": WarningDefinition(
            "info", "The command starts several replicas, and the answer is for one."
        ),
        "command_not_edited": WarningDefinition(
            "error", "The command could not be edited, so `launch.edited` is null."
        ),
        "command_new_file": WarningDefinition(
            "warning", "The edited command reads a new file, which is in `launch.files`."
        ),
    },
    "Sweeps": {
        "series_does_not_fit": WarningDefinition(
            "info", "A replica size cannot run the model, and is left out."
        ),
        "acceptance_held_fixed": WarningDefinition(
            "info", "Quality is not predicted, and a change to the target keeps its acceptance."
        ),
        "designs_have_no_head": WarningDefinition(
            "warning", "Only lookups compete, since no drafter with weights is known or listed."
        ),
        "gpu_without_price": WarningDefinition("warning", "Only some of the GPUs have a price."),
    },
    "Training": {
        "training_baseline_unmeasured": WarningDefinition(
            "warning", "Today's best head was trained for another model, and not measured on this."
        ),
        "training_baseline_restricted": WarningDefinition(
            "warning", "`drafters` omits a method that has a drafter, which may need no training."
        ),
        "training_extrapolated": WarningDefinition(
            "warning", "The samples, their length or the epochs are outside the published runs."
        ),
    },
    "Simulations and traces": {
        "requests_rejected": WarningDefinition(
            "warning", "Some requests are too long for the context limit or for memory."
        ),
        "requests_preempted": WarningDefinition(
            "warning", "Some requests lost their KV cache and were computed again."
        ),
        "few_requests": WarningDefinition(
            "warning",
            "There are too few requests for a 99th percentile, or for a replay's acceptance.",
        ),
        "trace_rows_left_out": WarningDefinition(
            "warning", "Some rows of the trace could not be used."
        ),
        "trace_columns_ignored": WarningDefinition(
            "info", "Some columns of the trace were not used."
        ),
        "trace_without_times": WarningDefinition("info", "The trace has no arrival times."),
        "trace_of_several_models": WarningDefinition(
            "warning", "The trace holds requests for several models, which are simulated as one."
        ),
        "trace_of_sessions": WarningDefinition(
            "warning",
            "The trace holds sessions, whose turns are simulated as independent requests.",
        ),
        "traffic_from_scrape": WarningDefinition(
            "info", "The traffic was derived from Prometheus scrapes."
        ),
        "scrape_without_spread": WarningDefinition(
            "warning", "The scrapes have no histogram of lengths, so their spread is assumed."
        ),
    },
    "Replays": {
        "match_differs_from_launch": WarningDefinition(
            "warning", "The replay used other match lengths than launch commands set."
        ),
        "own_match_not_read": WarningDefinition(
            "warning", "The match lengths of the command were not read."
        ),
        "records_left_out": WarningDefinition(
            "warning", "Some records of the request log could not be used."
        ),
        "no_chat_template": WarningDefinition(
            "warning", "The tokenizer has no chat template, so messages were joined as plain text."
        ),
        "log_cut": WarningDefinition("info", "Only the beginning of a long request log was read."),
    },
    "Observations and the catalog": {
        "report_names_another_model": WarningDefinition(
            "warning", "A benchmark report names another model than the observation."
        ),
        "report_overridden": WarningDefinition(
            "warning", "A metric that was given explicitly replaces a different one in the reports."
        ),
        "name_differs_from_path": WarningDefinition(
            "info", "The body of a `PUT` has another `name` than its path, and the path is used."
        ),
        "unknown_target": WarningDefinition(
            "warning", "A stored drafter names a target that the catalog lacks."
        ),
    },
    "Calibrations": {
        "too_few_samples": WarningDefinition(
            "warning", "A kernel has too few samples, and is not fitted."
        ),
        "narrow_samples": WarningDefinition(
            "warning", "A kernel's samples cover too narrow a range, and it is not fitted."
        ),
        "samples_set_aside": WarningDefinition(
            "warning", "Some samples are implausible or unusable, and are excluded."
        ),
        "suspect_timings": WarningDefinition(
            "warning", "Some samples are suspect, and are still fitted."
        ),
        "poor_fit": WarningDefinition(
            "warning", "The fit's error is large, so the calibration is not activated."
        ),
        "worse_fit": WarningDefinition(
            "warning",
            "The fit is worse than the timings in use, so the calibration is not activated.",
        ),
        "engine_fits_kept": WarningDefinition(
            "info", "Fits of the engine's own kernels are kept in place of PyTorch samples."
        ),
        "pytorch_kernels": WarningDefinition(
            "info", "The samples time PyTorch's kernels, which may differ from the engine's."
        ),
        "verification_not_fitted": WarningDefinition(
            "info", "PyTorch samples do not calibrate verification attention."
        ),
        "incomplete_run": WarningDefinition(
            "warning", "The measurement ended before it had timed every shape."
        ),
        "other_device": WarningDefinition(
            "warning", "The samples name another device than the GPU that they were posted for."
        ),
        "not_rolled_back": WarningDefinition(
            "warning", "Another GPU keeps a calibration that was fitted on top of the one replaced."
        ),
    },
}

WARNING_CODES = {
    code: definition
    for definitions in WARNINGS_BY_TOPIC.values()
    for code, definition in definitions.items()
}
