"""Published config.json files against their published sizes and the catalog."""

import json

import pytest

from draftwise.catalog.models import load_builtin_models
from draftwise.core.errors import UnsupportedModelError
from draftwise.formats.hf_config import read_architecture
from tests.published_data import PUBLISHED_DATA

pytestmark = pytest.mark.published_data("configs", "drafter-configs")

MODEL_NAMES = sorted(
    path.name.removesuffix("_config.json")
    for path in PUBLISHED_DATA.glob("configs/*")
    if "hf_quant" not in path.name
)

# Published parameter counts, keyed by a substring of the model name. The longest match applies.
PARAMETER_BILLIONS = {
    **{"MiniMax-M2": 229, "MiniMax-M3": 428, "MiMo-7B": 7.8, "MiMo-V2-Flash": 309, "Step-3.7": 196},
    **{"Qwen2.5-7B": 7.6, "Qwen3-0.6B": 0.6, "Qwen3-1.7B": 1.7, "Qwen3-4B": 4, "Qwen3-8B": 8.2},
    **{"Qwen3-14B": 14.8, "32B": 32.8, "30B-A3B": 30.5, "235B": 235, "480B": 480, "Next-80B": 80},
    **{"VL-2B": 1.7, "VL-4B": 4, "VL-8B": 8.2},  # Their language models, which are Qwen3's.
    **{"Qwen3.5-4B": 4.2, "27B": 27, "35B": 35, "122B": 122, "397B": 397},
    **{"DeepSeek-R1": 671, "DeepSeek-V3": 671, "V4-Flash": 284, "V4-Pro": 1600},
    **{
        "26B-A4B": 25.2,
        "31B-IT": 30.7,
        "Llama-3.2-1B": 1.24,
        "3.1-8B": 8,
        "70B": 70.6,
        "405B": 405,
    },
    **{"Maverick": 400, "Scout": 109, "8x7B": 46.7, "8x22B": 141, "Kimi-K2": 1000, "Kimi-K3": 2800},
    **{"GLM-4.7-Flash": 30, "GLM-5": 744, "oss-120b": 117, "oss-20b": 21},
    **{"49B": 49, "56B": 56, "120B-A12B": 120, "550B": 550},
}


def load_config(name, kind="config"):
    path = PUBLISHED_DATA / "configs" / f"{name}_{kind}.json"
    return json.loads(path.read_text()) if path.exists() else None


def load_architecture(name):
    return read_architecture(load_config(name), load_config(name, "hf_quant_config"))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_parameter_count_and_dtype_match_published(name):
    architecture = load_architecture(name)
    billions = PARAMETER_BILLIONS[max((key for key in PARAMETER_BILLIONS if key in name), key=len)]
    assert architecture.total_parameters == pytest.approx(billions * 1e9, rel=0.05)
    for suffix in ("NVFP4", "FP8", "BF16"):
        assert suffix not in name or architecture.weight_dtype == suffix.lower()


def test_inline_and_sidecar_quantization_give_same_layers():
    names = [
        name
        for name in MODEL_NAMES
        if "quantization_config" in load_config(name) and load_config(name, "hf_quant_config")
    ]
    assert len(names) >= 5
    for name in names:
        assert read_architecture(load_config(name)).layers == load_architecture(name).layers, name


def test_draft_head_is_refused_as_target():
    paths = sorted(PUBLISHED_DATA.glob("drafter-configs/*.json"))
    assert len(paths) >= 5
    for path in paths:
        with pytest.raises(UnsupportedModelError, match="draft head"):
            read_architecture(json.loads(path.read_text()))


def test_catalog_layers_match_published_configs():
    catalog = {entry.name.replace("/", "--"): entry.architecture for entry in load_builtin_models()}
    # The config that is packaged as GLM-5.3 is the 16-bit one, and that id holds fp8 weights.
    catalog["zai-org--GLM-5.3"] = catalog["zai-org--GLM-5.3-BF16"]
    # The catalog restores head counts that the copy of Step-3.7's config lacks.
    names = [name for name in MODEL_NAMES if name in catalog and "Step-3.7" not in name]
    assert len(names) >= 50
    for name in names:
        assert catalog[name].layers == load_architecture(name).layers, name
