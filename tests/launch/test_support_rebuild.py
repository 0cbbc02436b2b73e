"""The rebuild of the support registries, and the defaults that changed between releases."""

import shlex

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_support import load_builtin_registry
from tests.launch.launch_builders import parse_flags
from tests.request_builders import build_drafter, get_recommendation
from tools.engine_support import READERS
from tools.engine_support.__main__ import rebuild_registry

SGLANG_COMMAND = "python -m sglang.launch_server --model-path Qwen/Qwen3-8B"


def rebuild_without(monkeypatch, kind, missing_names, removed_names=()):
    """Add a release of SGLang that equals the newest, less `missing_names` of `kind`."""
    registry = load_builtin_registry("sglang")
    names = registry.get_names(registry.releases[-1])
    names[kind] -= missing_names or set(names[kind])
    monkeypatch.setitem(READERS, "sglang", lambda _: names)
    return rebuild_registry("sglang", {"9.0.0": None}, removed_names)


def test_rebuild_fails_on_shorter_list(monkeypatch):
    with pytest.raises(SystemExit, match=r"mtp_targets: DeepseekV3ForCausalLM$"):
        rebuild_without(monkeypatch, "mtp_targets", {"DeepseekV3ForCausalLM"})


def test_rebuild_accepts_declared_removal(monkeypatch):
    removed = {"DeepseekV3ForCausalLM"}
    registry = rebuild_without(monkeypatch, "mtp_targets", removed, removed)
    previous, added = (registry.get_names(release) for release in registry.releases[-2:])
    assert previous["mtp_targets"] - added["mtp_targets"] == removed


def test_rebuild_fails_on_empty_list_despite_declared_removal(monkeypatch):
    with pytest.raises(SystemExit, match="speculators"):
        rebuild_without(monkeypatch, "speculators", None, {"dspark"})


def test_sglang_mtp_targets_are_read_from_registrations(tmp_path):
    files = {
        "configs/a.py": "NAME = 'Constant'\nregister_draft_model_config(NAME, rewrite)\n"
        "register_draft_model_arch('Literal', 'Draft')\n"
        "register_draft_model_arch('BlockOnly', 'Draft', speculative_algorithm='DSPARK')\n"
        "for a, b in (('Pair', 'Draft'),):\n    register_draft_model_arch(a, b)\n",
        "layers/quantization/modelopt_quant.py": "".join(
            f"class ModelOpt{name}Config:\n    def get_min_capability(cls):\n        return 89\n"
            for name in ("Fp4", "Fp8")
        ),
    }
    for name, text in files.items():
        (tmp_path / "sglang/srt" / name).parent.mkdir(parents=True)
        (tmp_path / "sglang/srt" / name).write_text(text)
    assert READERS["sglang"](tmp_path)["mtp_targets"] == {"Constant", "Literal", "Pair"}


@pytest.mark.parametrize(
    ("version", "gpu", "expected"),
    [
        ("1.0.1", "h100-sxm", [48, 48, 48, 48, 48]),
        ("1.0.2", "l40s", [48, 48, 48, 48, 48]),
        ("1.0.2", "h100-sxm", [128, 128, 96, 64, 48]),
    ],
)
def test_sglang_default_request_limit_follows_draft_length(version, gpu, expected):
    catalog = load_builtin_catalog()
    engine, device = catalog.get_engine_profile("sglang", version), catalog.get_gpu(gpu, "gpu")
    limits = [engine.get_default_request_limit(device, 1, length) for length in (1, 3, 4, 7, 15)]
    assert limits == expected


@pytest.mark.parametrize(
    ("version", "concurrency", "flag_value", "priced_limit"),
    [
        ("1.0.1", 64, "64", 64),
        ("1.0.2", 8, None, 128),
        ("1.0.2", 64, None, 128),
        ("1.0.2", 144, "144", 144),
    ],
)
def test_sglang_edit_sets_request_limit_only_above_default(
    version, concurrency, flag_value, priced_limit
):
    answer = get_recommendation(
        None,
        command=SGLANG_COMMAND,
        engine_version=version,
        concurrency=concurrency,
        input_tokens=64,
        drafters=[build_drafter(rate=0.95, draft_lengths=[3])],
    )
    flags = parse_flags(shlex.split(answer.launch.edited))
    assert flags["--speculative-num-steps"] == "3"
    assert flags.get("--max-running-requests") == flag_value
    assert parse_flags(answer.launch.command)["--max-running-requests"] == str(priced_limit)
