"""A command uses the flags and spellings of the release that it is for."""

import json

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_support import load_builtin_registry
from draftwise.core.engines.support.registry import Registry
from draftwise.core.engines.version import Version, parse_version
from tests.launch.launch_builders import (
    BUILT_IN_MTP,
    DEEPSEEK,
    ENGINES,
    build_launch,
    build_launch_with_warnings,
    build_named_model,
    get_schedule_error,
    load_config_file,
    parse_flags,
)
from tools.engine_support import READERS

SHORT = {"input_tokens": 64, "output_tokens": 64}
DEPLOYMENTS = [
    {
        "weight_dtype": "fp8",
        "kv_dtype": "fp8",
        "concurrency": 4096,
        "max_step_tokens": 32768,
        **SHORT,
    },
    {"model": build_named_model("a/b", kv_dtype="fp8"), "kv_dtype": "fp16", "weight_dtype": "fp16"},
    {
        "schedule": [(16, 3), (200, 0)],
        "concurrency": 200,
        "trust_remote_code": True,
        "memory_fraction": 0.8,
    },
    {"drafter": BUILT_IN_MTP, "expert_parallel": 8, "attention_data_parallel": 8, **DEEPSEEK},
]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_flags_keys_and_choices_exist_in_release(engine):
    registry = load_builtin_registry(engine)
    for release in registry.releases:
        written = set()
        for fields in DEPLOYMENTS:
            if "schedule" in fields and get_schedule_error(engine, engine_version=release):
                continue
            if fields.get("kv_dtype") == "fp16" and engine == "sglang":
                # SGLang has no fp16 KV cache setting.
                fields = fields | {"kv_dtype": "bf16", "weight_dtype": "bf16"}
            result = build_launch(engine, engine_version=release, **fields)
            flags = parse_flags(result.command)
            written |= flags.keys()
            if engine == "vllm":
                written |= {
                    *result.speculative_config,
                    *json.loads(flags.get("--compilation-config", "{}")),
                }
                written |= {
                    f"{flag}={flags[flag]}"
                    for flag in flags.keys() & {"--quantization", "--kv-cache-dtype"}
                }
        assert written - registry.get_names(release)["settings"] == set(), release


@pytest.mark.parametrize("engine", ENGINES)
def test_registry_covers_profile_version_range(engine):
    profile, releases = (
        load_builtin_catalog().get_engine_profile(engine),
        load_builtin_registry(engine).releases,
    )
    known = (profile.oldest_version, profile.newest_version)
    assert (parse_version(releases[0]), parse_version(releases[-1])) == known


@pytest.mark.parametrize(
    ("version", "flag"),
    [("0.11.0", "--cuda-graph-sizes"), ("0.12.0", "--max-cudagraph-capture-size")],
)
def test_early_vllm_graph_limit_includes_drafts(version, flag):
    assert (
        parse_flags(build_launch("vllm", engine_version=version, concurrency=32).command)[flag]
        == "128"
    )
    assert "graph" not in build_launch("vllm", engine_version="0.13.0", concurrency=32).shell


@pytest.mark.parametrize(
    ("version", "flag"), [("0.5.21", "--dp-size"), ("0.5.22", "--attn-dp-size")]
)
def test_sglang_attention_dp_flag_by_version(version, flag):
    result = build_launch(
        "sglang", None, 0, engine_version=version, attention_data_parallel=8, **DEEPSEEK
    )
    assert parse_flags(result.command)[flag] == "8"
    assert ("--enable-dp-attention" in result.command) == (flag == "--dp-size")


@pytest.mark.parametrize(
    ("engine", "without", "first"),
    [("vllm", "0.23.0", "0.24.0"), ("sglang", "0.5.13", "0.5.14"), ("trtllm", "1.2.0", "1.3.0")],
)
def test_schedule_needs_release_that_has_one(engine, without, first):
    assert first in get_schedule_error(engine, engine_version=without)
    assert get_schedule_error(engine, engine_version=first) is None


@pytest.mark.parametrize(
    ("drafter", "fields", "expected"),
    [
        (
            "eagle3",
            {},
            {"decoding_type": "Eagle", "max_draft_len": 3, "speculative_model_dir": "org/head"},
        ),
        ("ngram", {}, {"decoding_type": "NGram", "max_draft_len": 3, "max_matching_ngram_size": 5}),
        (BUILT_IN_MTP, DEEPSEEK, {"decoding_type": "MTP", "num_nextn_predict_layers": 3}),
    ],
)
def test_trtllm_legacy_config_before_1_3(drafter, fields, expected):
    result, warnings = build_launch_with_warnings(
        "trtllm", drafter, engine_version="1.2.1", **fields
    )
    file = load_config_file(
        result, [word.replace("extra_llm_api_options", "config") for word in result.command]
    )
    assert "--config" not in result.command
    assert file["speculative_config"] == expected | {"allow_advanced_sampling": True}
    assert file.get("disable_overlap_scheduler", False) == (drafter == "ngram")
    assert ("launch_needs_download" in warnings) == (drafter == "eagle3")


def test_registry_keeps_disjoint_spans():
    read = {"0.9.0": {"A", "B"}, "0.10.0": {"A"}, "0.11.0": {"A", "B"}}
    registry = Registry.from_releases(
        {release: {"classes": names} for release, names in read.items()}, {"classes": ""}
    )
    assert {
        release: registry.get_names(release)["classes"] for release in registry.releases
    } == read
    assert registry.find_span("classes", ["B"]) == ["0.11.0", "0.11.0"]
    assert registry.select_release(Version(0, 10, 7)) == "0.10.0"


def build_quantization_source(*names):
    return "".join(
        f"class {name}:\n    def get_min_capability(cls):\n        return {min_capability}\n"
        for name, min_capability in names
    )


def read_release(engine, directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return READERS[engine](directory)


def test_vllm_source_is_parsed_without_execution(tmp_path):
    files = {
        "model_executor/models/registry.py": "raise SystemExit\n_TEXT_GENERATION_MODELS = {"
        "'OldLM': ('a', 'Base'), 'NewLM': ('a', 'Child')}\n_EMBEDDING_MODELS = {'E': ('a', 'E')}",
        "model_executor/models/a.py": "class Base(Module):\n    pass\n"
        "class Tapped(\n    Base, SupportsEagle3\n):\n    pass\nclass Child(Tapped):\n    pass\n",
        "config/speculative.py": "EagleTypes = Literal['eagle3', 'medusa']\n"
        "SpeculativeMethod = Literal['ngram', 'draft_model', EagleTypes]\n"
        "def hf_config_override(config):\n    if config.model_type in ('new',): pass\n",
        "engine/arg_utils.py": "add('--one'); add(\"--two\")",
        "model_executor/layers/quantization/modelopt.py": build_quantization_source(
            ("ModelOptFp8Config", 89), ("ModelOptNvFp4Config", 75)
        ),
    }
    names = read_release("vllm", tmp_path, {f"vllm/{name}": text for name, text in files.items()})
    assert {kind: found for kind, found in names.items() if found} == {
        "classes": {"OldLM", "NewLM"},
        "methods": {"eagle3", "ngram"},
        "mtp_targets": {"new"},
        "eagle3_targets": {"NewLM"},
        "settings": {"--one", "--two"},
        "features": {"nvfp4_before_blackwell"},
    }


def test_sglang_source_is_parsed_without_execution(tmp_path):
    files = {
        "models/a.py": "class Base:\n    def set_dflash_layers_to_capture(self): pass\n"
        "class NewLM(Base):\n    pass\nEntryClass = [\n    NewLM,  # Not Other\n    OldLM,\n]\n",
        "speculative/spec_info.py": "class Algorithm(Enum):\n    DFLASH = auto()\n",
        "configs/model_config.py": "OLD = ('OldLM',)\ndef _config_draft_model(a):\n    a in OLD\n",
        "arg_groups/fields/a.py": "class Parallel:\n    tp_size: int = 1\n",
        "layers/quantization/modelopt_quant.py": build_quantization_source(
            ("ModelOptFp8Config", 89), ("ModelOptFp4Config", 100)
        ),
    }
    names = read_release(
        "sglang", tmp_path, {f"sglang/srt/{name}": text for name, text in files.items()}
    )
    assert {kind: found for kind, found in names.items() if found} == {
        "classes": {"OldLM", "NewLM"},
        "methods": {"dflash"},
        "mtp_targets": {"OldLM"},
        "dflash_targets": {"NewLM"},
        "settings": {"--tp-size"},
    }
