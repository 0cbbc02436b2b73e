"""Selecting an attention backend by name, in a request and in a launch command."""

import pytest

from draftwise.advisor.evaluation import evaluate
from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.engines.attention import list_attention_backends
from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.formats.commands.reader import CommandText
from draftwise.observations.step_features import extract_step_features
from draftwise.schema.request import RecommendRequest
from tests.request_builders import (
    LLAMA_8B,
    build_drafter,
    build_request,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

A100, B200 = "a100-sxm-80gb", "b200"
GPT_OSS, DEEPSEEK = "openai/gpt-oss-20b", "deepseek-ai/DeepSeek-R1"
NGRAM = [build_drafter("ngram", lengths={3: 2.5}, draft_lengths=[3])]
LONG_CONTEXT = {"input_tokens": 30_000, "concurrency": 2, "drafters": NGRAM}


def evaluate_request(model=LLAMA_8B, gpu=A100, **fields):
    request = RecommendRequest.model_validate(
        build_request(model, gpu, **{"drafters": NGRAM} | fields)
    )
    return evaluate(request, load_builtin_catalog(), ())[:2]


def recommend_command(command, **deployment):
    request = build_request(None, A100, command=command, **LONG_CONTEXT, **deployment)
    return recommend(RecommendRequest.model_validate(request), load_builtin_catalog())


@pytest.mark.parametrize(
    ("model", "gpu", "fields", "expected"),
    [
        (LLAMA_8B, A100, {}, ["FLASH_ATTN", "FLASHINFER"]),
        (LLAMA_8B, "rtx-4090", {}, ["FLASH_ATTN", "FLASHINFER"]),
        (LLAMA_8B, A100, {"kv_dtype": "fp8"}, ["FLASHINFER"]),
        (LLAMA_8B, A100, {"engine_version": "0.11.0"}, ["FLASH_ATTN"]),
        (LLAMA_8B, A100, {"engine": "sglang"}, ["flashinfer"]),
        (LLAMA_8B, A100, {"engine": "trtllm"}, ["TRTLLM"]),
        (LLAMA_8B, "h100-sxm", {}, ["FLASH_ATTN"]),
        (LLAMA_8B, "mi300x", {}, ["ROCM_ATTN", "ROCM_AITER_FA"]),
        ("Qwen/Qwen3.8-27B", A100, {}, ["FLASH_ATTN", "FLASHINFER"]),
        (GPT_OSS, A100, {}, ["auto"]),
        ("google/gemma-4-31B-it", A100, {}, ["auto"]),
        (DEEPSEEK, B200, {"kv_dtype": "fp8"}, ["FLASHINFER_MLA", "TOKENSPEED_MLA"]),
        (DEEPSEEK, B200, {"kv_dtype": "bf16"}, ["FLASHINFER_MLA"]),
        (DEEPSEEK, B200, {"kv_dtype": "fp8", "engine": "sglang"}, ["auto"]),
        ("deepseek-ai/DeepSeek-V3.2", B200, {"kv_dtype": "fp8"}, ["auto"]),
    ],
)
def test_listed_backends_start_and_are_priced_as_listed(model, gpu, fields, expected):
    default = evaluate_request(model, gpu, **fields)[0].replica
    backends = list_attention_backends(
        default.engine, default.timer, default.target.architecture, default.deployment.kv_dtype
    )
    assert list(backends) == expected
    assert default.deployment.attention_backend is None
    assert (default.attention_backend or "auto") == expected[0]
    for name, kernels in backends.items():
        scenario, _ = evaluate_request(model, gpu, attention_backend=name, **fields)
        assert scenario.replica.target.placement.backends == kernels
        assert scenario.startup.model_error is None


def test_requested_backend_is_priced_and_printed():
    default, flashinfer = (
        get_recommendation(gpu=A100, attention_backend=name, **LONG_CONTEXT)
        for name in ("flash_attn", "FlashInfer")
    )
    assert get_curve(flashinfer)[3].verify_ms < 0.6 * get_curve(default)[3].verify_ms
    assert flashinfer.deployment.attention_backend == "FLASHINFER"
    assert "--attention-backend" not in default.launch.command
    for command in (flashinfer.launch.command, flashinfer.launch.baseline_command):
        assert command[command.index("--attention-backend") + 1] == "FLASHINFER"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"attention_backend": "flashinfer"}, "FLASHINFER"),
        ({"attention_backend": "flashinfer", "engine_version": "0.12.0"}, "FLASHINFER"),
        ({"attention_backend": "TRITON", "engine": "sglang"}, "triton"),
    ],
)
def test_printed_backend_parses_back(fields, expected):
    launch = get_recommendation(gpu=A100, **fields, **LONG_CONTEXT).launch
    setup = CommandText.from_argv(launch.command, launch.files).server.setup
    assert setup.attention_backend == expected
    assert setup.is_backend_from_variable == ("engine_version" in fields)


@pytest.mark.parametrize("name", ["FLEX_ATTENTION", "fa3", "nonesuch"])
def test_unmodelled_backend_in_request_is_rejected(name):
    with pytest.raises(InvalidInputError) as raised:
        get_recommendation(attention_backend=name)
    assert raised.value.field == "deployment.attention_backend"
    assert {"auto", "FLASHINFER"} <= set(raised.value.suggestions)


@pytest.mark.parametrize(
    ("model", "gpu", "fields"),
    [
        (GPT_OSS, A100, {"attention_backend": "FLASHINFER"}),
        (LLAMA_8B, A100, {"attention_backend": "FLASH_ATTN", "kv_dtype": "fp8"}),
        (LLAMA_8B, A100, {"attention_backend": "ROCM_AITER_FA"}),
        (LLAMA_8B, A100, {"attention_backend": "FLASHMLA"}),
        (LLAMA_8B, B200, {"attention_backend": "fa3", "engine": "sglang"}),
        ("google/gemma-4-31B-it", A100, {"attention_backend": "FLASH_ATTN"}),
        (DEEPSEEK, B200, {"attention_backend": "TOKENSPEED_MLA", "kv_dtype": "bf16"}),
    ],
)
def test_incompatible_backend_has_no_launch(model, gpu, fields):
    assert get_recommendation(model, gpu, drafters=NGRAM, **fields).launch is None
    assert get_recommendation(
        model, gpu, drafters=NGRAM, **fields | {"attention_backend": "auto"}
    ).launch


@pytest.mark.parametrize(
    ("model", "gpu", "fields", "method", "is_rejected"),
    [
        (
            LLAMA_8B,
            A100,
            {"attention_backend": "FLASHINFER", "engine_version": "0.20"},
            "dflash",
            True,
        ),
        (LLAMA_8B, A100, {"attention_backend": "auto", "engine_version": "0.20"}, "dflash", False),
        (LLAMA_8B, A100, {"attention_backend": "FLASHINFER"}, "dflash", False),
        (
            DEEPSEEK,
            B200,
            {"attention_backend": "TOKENSPEED_MLA", "kv_dtype": "fp8"},
            "eagle3",
            True,
        ),
        (DEEPSEEK, B200, {"attention_backend": "auto", "kv_dtype": "fp8"}, "eagle3", False),
        (DEEPSEEK, B200, {"attention_backend": "TOKENSPEED_MLA", "kv_dtype": "fp8"}, "mtp", False),
    ],
)
def test_drafter_inherits_backend_limits(model, gpu, fields, method, is_rejected):
    startup = evaluate_request(model, gpu, **fields)[0].startup
    assert bool(startup.find_drafter_error(DrafterConfig(method=method))) == is_rejected


def test_step_layout_differs_by_backend_in_effect():
    def get_layout(name):
        scenario, ranking = evaluate_request(attention_backend=name)
        return extract_step_features(scenario.replica, ranking.baseline).layout

    assert get_layout(None) == get_layout("FLASH_ATTN") != get_layout("FLASHINFER")


@pytest.mark.parametrize(
    ("command", "version"),
    [
        (f"vllm serve {LLAMA_8B} --attention-backend flashinfer", None),
        (f"vllm serve {LLAMA_8B} -ac.backend=FLASHINFER", None),
        (f"""vllm serve {LLAMA_8B} --attention-config '{{"backend": "FLASHINFER"}}'""", None),
        (f"VLLM_ATTENTION_BACKEND=FLASHINFER vllm serve {LLAMA_8B}", "0.12.0"),
    ],
)
def test_command_backend_is_priced_and_edited(command, version):
    answer = recommend_command(command, engine_version=version)
    expected = get_recommendation(
        gpu=A100, attention_backend="FLASHINFER", engine_version=version, **LONG_CONTEXT
    )
    assert get_curve(answer)[3].verify_ms == get_curve(expected)[3].verify_ms
    launch = recommend_command(
        command, engine_version=version, attention_backend="triton_attn"
    ).launch
    assert "flashinfer" not in launch.edited.lower()
    assert CommandText(launch.edited, {}).server.setup.attention_backend == "TRITON_ATTN"


@pytest.mark.parametrize("version", ["0.12.0", "0.35.0"])
def test_edit_adds_backend_in_the_spelling_of_the_release(version):
    command = f"vllm serve {LLAMA_8B}"
    launch = recommend_command(
        command, engine_version=version, attention_backend="FLASHINFER"
    ).launch
    setup = CommandText(launch.edited, {}).server.setup
    assert setup.attention_backend == "FLASHINFER"
    assert setup.is_backend_from_variable == (version == "0.12.0")


@pytest.mark.parametrize(
    "command",
    [
        f"vllm serve {LLAMA_8B} --attention-backend FLEX_ATTENTION",
        f"VLLM_ATTENTION_BACKEND=FLASHINFER vllm serve {LLAMA_8B}",
        f"sglang serve {LLAMA_8B} --attention-backend torch_native",
        f"sglang serve {LLAMA_8B} --decode-attention-backend triton",
    ],
)
def test_unmodelled_backend_in_command_is_reported(command):
    answer = recommend_command(command, attention_backend="auto")
    assert "command_not_modelled" in get_warning_codes(answer)
    assert "command_overridden" not in get_warning_codes(answer)
