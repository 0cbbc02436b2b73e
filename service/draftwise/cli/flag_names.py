"""Map API field paths and remedy actions to the command line's flags and file names."""

from collections.abc import Mapping

_ACTION_TEXTS = {
    "choose_model": "Give a catalog name, a config.json, a directory or a Hub id.",
    "choose_gpu": "Give a catalog name, or a JSON file of datasheet values.",
    "add_gpu": "Give a catalog name, or first add its datasheet to the service (PUT /gpus/NAME).",
    "give_rate": "give a probability with --acceptance-rate",
    "fit_samples": "by importing a file that holds only the samples",
    "describe_layers": "give a config.json of that shape",
}
# Keyed by field path without list indexes. Any other field has a flag of the same name.
_FLAGS_BY_PATH = {
    "model": "MODEL",
    "model.name": "--model-name",
    "model.base_model": "--base-model",
    "model.hf_config": "config.json",
    "model.hf_quant_config": "hf_quant_config.json",
    "command_files": "--command-file",
    "deployment.prefill": "the --prefill flags",
    "drafter": "--drafter",
    "drafters": "--drafter",
    "drafters.method": "the METHOD of --drafter",
    "drafters.checkpoint": "the CHECKPOINT of --drafter",
    "drafters.hf_config": "the config of --drafter",
    "drafters.draft_lengths": "--draft-lengths",
    "drafters.draft_token_ms": "--draft-token-ms",
    "drafters.acceptance.length_by_draft_length": "--acceptance-length",
    "drafters.acceptance.per_position": "--per-position",
    "drafters.acceptance.rate": "--acceptance-rate",
    "baseline.reports": "--baseline",
    "baseline.tpot_ms": "--baseline-tpot-ms",
    "baseline.output_tokens_per_s": "--baseline-output-tokens-per-s",
    "speculative.reports": "--speculative",
    "speculative.tpot_ms": "--speculative-tpot-ms",
    "speculative.output_tokens_per_s": "--speculative-output-tokens-per-s",
    "trace": "--trace",
    "trace.text": "--trace",
    "trace.earlier_text": "--trace",
    "trace.interval_s": "--scrape-interval-s",
    "trace.block_tokens": "--block-tokens",
    "trace.time_scale": "--time-scale",
    "training.gpu": "--training-gpu",
    "limits.ttft_p99_ms": "--ttft-p99-ms",
    "limits.tpot_p99_ms": "--tpot-p99-ms",
}
_FLAG_PREFIXES = {
    "deployment": "--",
    "deployment.prefill": "--prefill-",
    "workload": "--",
    "speculative": "--",
    "training": "--",
    "vary": "--vary ",
    "design_space": "--design-space ",
}


def get_action_text(kind: str) -> str | None:
    return _ACTION_TEXTS.get(kind)


def get_flag_name(path: str, sources: Mapping[str, str]) -> str:
    """Return the flag for the field at `path`, or its file or URL if `sources` has one."""
    if path in sources:
        return sources[path]
    names = [name for name in path.split(".") if not name.isdigit()]
    for length in range(len(names), 0, -1):
        if flag := _find_flag(names[:length]):
            subpath = ".".join(_get_path_suffix(path, length))
            return f"{subpath} in {flag}" if subpath else flag
    return ""


def _find_flag(names: list[str]) -> str | None:
    *section, name = names
    prefix = _FLAG_PREFIXES.get(".".join(section)) if section else "--"
    return _FLAGS_BY_PATH.get(".".join(names)) or (prefix and prefix + name.replace("_", "-"))


def _get_path_suffix(path: str, name_count: int) -> list[str]:
    """Return the segments of `path` after its first `name_count` names, with list indexes."""
    segments = path.split(".")
    name_indexes = [index for index, segment in enumerate(segments) if not segment.isdigit()]
    return segments[name_indexes[name_count] :] if name_count < len(name_indexes) else []
