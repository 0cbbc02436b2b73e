"""The trainers' configs describe the head that was priced."""

import json

import pytest
import yaml

from draftwise.formats.draft_config import read_draft_config
from tests.request_builders import LLAMA_8B
from tests.training.test_training import get_distill_answer, get_first_option


@pytest.mark.parametrize(("method", "block_size"), [("dflash", 16), ("dspark", 7)])
def test_speculators_config_has_priced_shape(method, block_size):
    option = get_first_option(LLAMA_8B, {"methods": [method], "layers": 5})
    config = yaml.safe_load(option.trainer.files["train.yaml"])["train"]
    decoder = json.loads(option.trainer.files[config["draft"]["draft_config"]])
    assert (config["speculator_type"], config["trainer"]["epochs"]) == (method, 2)
    assert config["dflash"] == {"block_size": block_size}
    assert config["draft"]["target_layer_ids"] == [2, 8, 15, 22, 29]
    assert config["draft"]["draft_vocab_size"] == option.draft_vocab_size == 32_000
    assert config["data"]["max_anchors"] * block_size / 8192 == pytest.approx(3, rel=0.01)
    assert (decoder["num_hidden_layers"], decoder["intermediate_size"]) == (5, 14_336)
    shape = read_draft_config(option.drafter.hf_config, method)
    assert (shape.layers, shape.feature_taps, shape.vocab_size) == (5, 5, 32_000)
    assert shape.max_draft_length == block_size - (method == "dflash")


def test_sglang_gets_specforge_config_with_full_vocabulary():
    option = get_first_option(LLAMA_8B, {"methods": ["dflash"]}, engine="sglang")
    draft = yaml.safe_load(option.trainer.files["train.yaml"])["draft"]
    assert option.trainer.name == "specforge"
    assert (draft["num_hidden_layers"], draft["draft_vocab_size"]) == (option.layers, 128_256)
    assert draft["spec_config"]["target_features"]["target_layer_ids"] == [1, 7, 14, 21, 28]


def test_head_in_another_format_is_converted_before_adaptation():
    option = get_distill_answer().recommendation
    convert, _ = option.trainer.commands
    config = yaml.safe_load(option.trainer.files["train.yaml"])["train"]
    assert (convert[1], convert[-1]) == ("convert", option.initial_checkpoint)
    assert config["draft"] == {"from_pretrained": convert[convert.index("--output-path") + 1]}


def test_adaptation_for_sglang_has_no_trainer():
    option = get_first_option(LLAMA_8B, {"from_scratch": False}, engine="sglang")
    assert (bool(option.initial_checkpoint), option.trainer) == (True, None)
