"""The same error as formatted by the API, the CLI and the page."""

import json
from html import unescape
from pathlib import Path

import pytest

from draftwise.core.message_templates import Part, build_phrase, render_phrase
from tests.cli.conftest import _isolated_settings  # noqa: F401
from tests.cli.runner import QWEN, get_error_line
from tests.page.page_helpers import BODY, get_page, submit_form
from tests.request_builders import CONFIG

UNKNOWN_FORMAT = CONFIG | {"quantization_config": {"quant_method": "hqq"}}


def test_unbound_placeholder_becomes_field_part():
    parts = build_phrase("Set {deployment.engine} to {name}.", name="{gpu}")
    assert render_phrase(parts) == "Set engine to {gpu}."
    assert [part for part in parts if part.kind != "text"] == [
        Part("engine", "field", "deployment.engine")
    ]


def test_problem_has_structured_suggestions_and_remedy(client):
    (error,) = client.post("/recommend", json=BODY | {"gpu": "h100-sxn"}).json()["errors"]
    assert error["suggestions"][0] == "h100-sxm"
    assert [part["kind"] for part in error["remedy"]] == ["choose_gpu"]
    assert error["message"].startswith(f"{error['cause'][0]['text']} GET /gpus lists the catalog")


def test_field_name_is_formatted_per_interface(client, server_url):
    answer = client.post("/recommend", json=BODY | {"model": {"hf_config": UNKNOWN_FORMAT}})
    assert "set deployment.weight_dtype to the nearest" in answer.json()["detail"]

    page = unescape(submit_form(client, hf_config=json.dumps(UNKNOWN_FORMAT)).text)
    assert "quantization_config.quant_method in config.json asks for" in page
    assert "set “Weights” to the nearest" in page

    Path("config.json").write_text(json.dumps(UNKNOWN_FORMAT))
    command_line = "recommend config.json --gpu h100-sxm"
    assert "set --weight-dtype to the nearest" in get_error_line(2, command_line)
    assert get_error_line(2, command_line, "--url", server_url) == get_error_line(2, command_line)


def test_does_not_fit_error_suggests_tensor_parallel(client):
    case = {"model": "Qwen/Qwen3-32B", "gpu": "l40s"}  # 66 GB of weights on 48 GB
    body = case | {"deployment": {"tensor_parallel": 1}}
    (error,) = client.post("/recommend", json=body).json()["errors"]
    assert error["suggestions"] == ["2"]
    assert "Set tensor_parallel to 2 or more" in error["message"]
    page = unescape(get_page(client, **case, tensor_parallel=1).text)
    assert "Set “GPUs per replica” to 2 or more" in page
    stderr = get_error_line(2, f"recommend {case['model']} --gpu l40s --tensor-parallel 1")
    assert "Set --tensor-parallel to 2 or more, or use a smaller --weight-dtype" in stderr


@pytest.mark.parametrize(
    ("command_line", "ending"),
    [
        ("Qwen/Qwen3-8B --gpu zzz", "or a JSON file of datasheet values.\n"),
        ("zzz --gpu h100-sxm", "a directory or a Hub id.\n"),
        (f"{QWEN} --calibration zzz", "Give an id from an answer's evidence.\n"),
        (f"{QWEN} --drafter eagle3 --acceptance-rate 2.5", "use --acceptance-length.\n"),
    ],
)
def test_cli_formats_remedy_with_flags(command_line, ending, server_url):
    assert get_error_line(2, f"recommend {command_line} --url {server_url}").endswith(ending)


def test_route_like_name_is_not_truncated(client):
    name = "x GET /gpus lists y"
    assert f"'{name}'. Choose one from the list." in unescape(get_page(client, gpu=name).text)
    assert f"'{name}'. Give a catalog name" in get_error_line(
        2, "recommend Qwen/Qwen3-8B --gpu", name
    )
