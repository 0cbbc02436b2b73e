"""The command line, the client and the page give the route's answer."""

import re

from draftwise.client import Client
from tests.cli.runner import get_json_answer, run_cli
from tests.page.page_helpers import get_raw_text, get_text
from tests.request_builders import LLAMA_8B, ROOT
from tests.training.test_training import DISTILL, get_distill_answer

TUTORIAL = (ROOT / "docs/tutorials/training.md").read_text(encoding="utf-8")
COMMAND = re.search(r"draftwise (training .*?)\n```", TUTORIAL, re.S)[1].replace("\\\n", "")


def test_command_prints_route_answer_and_writes_config(tmp_path):
    expected = get_distill_answer()
    assert get_json_answer(COMMAND, "--config-to", tmp_path) == expected.model_dump(mode="json")
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == expected.recommendation.trainer.files


def test_command_does_not_replace_another_config(tmp_path):
    (tmp_path / "train.yaml").write_text("edited")
    assert run_cli(COMMAND, "--config-to", tmp_path, "--option", 1).exit_code == 2
    assert (tmp_path / "train.yaml").read_text() == "edited"


def test_config_without_recommendation_exits_with_1(tmp_path):
    assert run_cli(COMMAND, "--replicas", 1, "--config-to", tmp_path).exit_code == 1


def test_client_gets_answer_from_worker_pool(server_url):
    with Client(server_url) as service:
        assert service.training(DISTILL).options == get_distill_answer().options


def test_page_plots_every_option_and_shows_config(client):
    expected, drafter = get_distill_answer(), DISTILL["drafters"][0]
    fields = {
        "model": DISTILL["model"]["name"],
        "base_model": LLAMA_8B,
        "gpu": "h100-sxm",
        "concurrency": 16,
        "replicas": 12,
        "gpu_prices_per_hour": "h100-sxm 2.50",
        "methods": "eagle3",
        "from_scratch": "false",
        "method": "eagle3",
        "checkpoint": drafter["checkpoint"],
        "acceptance_length": 1.76,
        "draft_length": 4,
    }
    page = client.get("/pages/training", params=fields)
    assert expected.summary in get_text(page, "verdict")
    assert page.text.count('class="dot lead"') == len(expected.options)
    assert (
        get_raw_text(page, "trainer-file-1") == expected.recommendation.trainer.files["train.yaml"]
    )


def test_page_for_one_replica_shows_break_even_and_config(client):
    body = {"model": "Qwen/Qwen2.5-32B-Instruct", "gpu": "h100-sxm"}
    training = {"samples": 100_000, "epochs": 3}
    answer = client.post("/training", json=body | {"training": training | {"methods": ["eagle3"]}})
    best = answer.json()["best_option"]
    page = client.get("/pages/training", params=body | training | {"methods": "eagle3"})
    assert f'"Pays from replicas">{best["break_even_replicas"]}<' in page.text
    assert get_raw_text(page, "trainer-file-2") == best["trainer"]["files"]["train.yaml"]
