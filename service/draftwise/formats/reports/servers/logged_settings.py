"""Read the deployment fields that change speed from the arguments in a startup log."""

import re

from draftwise.formats.reports.text import find_launch_argument, iter_lines_containing

LoggedSettings = dict[str, bool | str]

_TOKEN_MAP = re.compile(r"""\bspeculative_token_map(?:=|['"]: )['"]([\w./-]{1,200})['"]""")
_NO_GRAPHS = re.compile(r"""cudagraph_mode['"]: ?(?:<CUDAGraphMode\.NONE|0\b)""")


def read_vllm_settings(text: str) -> LoggedSettings | None:
    """Return the fields that the last startup in `text` changes from their defaults."""
    config, arguments = (
        _find_last_line(marker, text) for marker in ("LLM engine (v", "non-default args")
    )
    is_eager = _is_true(config, "enforce_eager") or _NO_GRAPHS.search(config)
    settings: LoggedSettings = {}
    if is_eager:
        settings["enforce_eager"] = True
    if find_launch_argument(config, "dtype") == "torch.float32":
        settings["weight_dtype"] = "fp32"
    # The log's own line on asynchronous scheduling also covers drafters that turn it off.
    if find_launch_argument(arguments, "async_scheduling") == "False":
        settings["overlap_scheduling"] = False
    if (dtype := find_launch_argument(arguments, "draft_lm_head_quantization")) in ("fp8", "nvfp4"):
        settings["draft_head_dtype"] = str(dtype)
    if _is_true(arguments, "enable_adaptive_verification"):
        settings["adaptive_verification"] = True
    return settings or None


def read_sglang_settings(text: str) -> LoggedSettings | None:
    """Return the fields that the last startup in `text` changes from their defaults."""
    arguments = _find_last_line("server_args=", text)
    settings: LoggedSettings = {}
    if _is_true(arguments, "disable_cuda_graph") or _is_true(
        arguments, "disable_decode_cuda_graph"
    ):
        settings["enforce_eager"] = True
    if find_launch_argument(arguments, "dtype") in ("float32", "float"):
        settings["weight_dtype"] = "fp32"
    # Before 0.5.11, which added `speculative_adaptive`, speculation itself sets this argument.
    is_implied = find_launch_argument(
        arguments, "speculative_algorithm"
    ) and not find_launch_argument(arguments, "speculative_adaptive")
    if _is_true(arguments, "disable_overlap_schedule") and not is_implied:
        settings["overlap_scheduling"] = False
    if find_launch_argument(arguments, "speculative_dspark_lm_head_dtype") in ("fp8", "mxfp8"):
        settings["draft_head_dtype"] = "fp8"
    if token_map := _TOKEN_MAP.search(arguments):
        settings["draft_token_map"] = token_map[1]
    return settings or None


def _find_last_line(marker: str, text: str) -> str:
    return ["", *iter_lines_containing(marker, text)][-1]


def _is_true(line: str, name: str) -> bool:
    return find_launch_argument(line, name) == "True"
