"""Check commands with an engine's parser and config validation, inside its environment.

    python worker.py JOB.json RESULTS.json

The working directory holds a directory with a config.json for each checkpoint.
"""

import json
import logging
import os
import sys
import traceback
from functools import cache
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

import mock_gpu


@cache
def build_vllm_parser():
    import vllm.platforms as platforms

    platforms.builtin_platform_plugins.clear()
    platforms.builtin_platform_plugins["cuda"] = lambda: "vllm.platforms.cuda.NonNvmlCudaPlatform"
    platforms._current_platform = None

    import vllm.config.model
    from vllm.entrypoints.cli.serve import make_arg_parser
    from vllm.model_executor.models import registry
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    registry._run_in_subprocess = lambda inspect: inspect()  # A subprocess would lack the stubs.
    vllm.config.model.processor_has_attr = lambda *_, **__: False  # Processors need torchvision.
    return make_arg_parser(FlexibleArgumentParser())


def check_vllm(argv, _):
    parser = build_vllm_parser()
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext

    arguments = parser.parse_args(argv[argv.index("serve") + 1 :])
    arguments.model = arguments.model_tag
    requested = dict(arguments.speculative_config or {})
    config = AsyncEngineArgs.from_cli_args(arguments).create_engine_config(
        UsageContext.OPENAI_API_SERVER
    )
    model, speculation = config.model_config, config.speculative_config
    assert model.max_model_len == arguments.max_model_len, "The context limit was lowered."
    if "num_speculative_tokens_per_batch_size" in requested:
        assert speculation.uses_dynamic_speculative_decoding(), "The schedule was dropped."
    if speculation and speculation.uses_aux_hidden_states:
        target, _ = model.registry.resolve_model_cls(model.architectures, model)
        assert hasattr(target, "supports_eagle3"), "The target gives no hidden states to a head."


def check_sglang(argv, warned):
    """Validate `argv`. `warned` means that the answer had a `launch_may_not_start` warning."""
    from sglang.srt.arg_groups.model_override_base import resolved_view
    from sglang.srt.configs.model_config import ModelConfig
    from sglang.srt.models.registry import ModelRegistry
    from sglang.srt.server_args import prepare_server_args

    def get_native_class(config):
        return ModelRegistry.models[config.hf_config.architectures[0]]

    ModelRegistry.get_supported_archs()
    arguments = prepare_server_args(argv[argv.index("sglang.launch_server") + 1 :])
    arguments.resolve_once()
    arguments.check_server_args()
    resolved = resolved_view(arguments)
    if "--speculative-adaptive" in argv:
        assert resolved.speculative_adaptive, "The schedule was dropped."
    algorithm = resolved.speculative_algorithm
    model = ModelConfig.from_server_args(arguments)
    if algorithm in (None, "NGRAM"):
        assert warned or get_native_class(model)
        return
    target = get_native_class(model)
    path = resolved.speculative_draft_model_path
    draft = get_native_class(
        ModelConfig.from_server_args(arguments, model_path=path, is_draft_model=True)
    )
    assert algorithm == "STANDALONE" or draft is not target, "The head would load as a whole model."
    hooks = {"EAGLE3": ["eagle3"], "DFLASH": ["dflash"], "DSPARK": ["dspark", "dflash"]}
    assert algorithm not in hooks or any(
        hasattr(target, f"set_{name}_layers_to_capture") for name in hooks[algorithm]
    ), "The target gives no hidden states to a head."


def find_error(check, command):
    """Return the error that `check` raises for `command`, or None."""
    for name, text in command["files"].items():
        Path(name).write_text(text, encoding="utf-8")
    argv = command["argv"]
    settings = [word.split("=") for word in takewhile(lambda word: "=" in word, argv[1:])]
    try:
        with patch.dict(os.environ, settings):
            check(argv, command["warned"])
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return None


def main(job_file, results_file):
    job = json.loads(Path(job_file).read_text(encoding="utf-8"))
    mock_gpu.install(job["gpu"])
    logging.disable(logging.INFO)
    check = {"vllm": check_vllm, "sglang": check_sglang}[job["engine"]]
    results = [find_error(check, command) for command in job["commands"]]
    Path(results_file).write_text(json.dumps(results), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
