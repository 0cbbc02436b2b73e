"""Falcon-H1, whose every layer has both Mamba2 and attention, and vision-only config keys."""

import json
from pathlib import Path

import pytest

from draftwise.core.errors import UnsupportedModelError
from draftwise.formats.hf_config import read_architecture
from tests.models.samples import compute_cache_bytes
from tests.request_builders import CONFIG, get_recommendation

FALCON_H1 = json.loads(Path(__file__).with_name("falcon-h1-7b.json").read_text())


def test_falcon_h1_has_state_and_cache_in_every_layer():
    model = read_architecture(FALCON_H1)
    mamba = 3072 * (2 * 3072 + 2 * 256 + 24) + 3072 * 3072
    attention, mlp = 3072 * 128 * (2 * 12 + 2 * 2), 3 * 3072 * 12288
    expected = 44 * (mamba + attention + mlp) + 2 * 130048 * 3072
    assert model.total_parameters == pytest.approx(expected, rel=1e-3)
    assert compute_cache_bytes(model, 1) == 44 * 2 * 2 * 128 * 2
    state_bytes = 24 * 128 * 256 * 4 + (3072 + 2 * 256) * 3 * 2
    assert (model.layers[0].count, model.layers[0].compute_state_bytes(1)) == (44, state_bytes)
    assert get_recommendation({"hf_config": FALCON_H1}).start_error is None


def test_null_mamba_d_ssm_uses_expansion_factor():
    mamba = read_architecture(FALCON_H1 | {"mamba_d_ssm": None}).layers[0]
    assert (mamba.kind, mamba.value_heads * mamba.value_head_dim) == ("recurrent", 2 * 3072)


@pytest.mark.parametrize(
    "keys",
    [{"embd_layer": {"embedding_cls": "image"}}, {"vit_layers": [-2, -9]}, {"query_num": 64}],
)
def test_vision_only_key_is_ignored(keys):
    config = CONFIG | {"model_type": "phi3_v"}
    assert read_architecture(config | keys) == read_architecture(config)
    with pytest.raises(UnsupportedModelError):
        read_architecture(config | keys | {"loop_layers": [1, 2]})
