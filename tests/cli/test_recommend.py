import json
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest

from draftwise.cli.flags import DeploymentFlags, WorkloadFlags
from draftwise.core.serving.deployment import Deployment, PrefillSplit
from draftwise.core.serving.workload import Workload
from tests.cli.mocks import Reply, reply_in_sequence, reserve_closed_port, start_mock_server
from tests.cli.runner import (
    FP8,
    QWEN,
    get_error_line,
    get_json_answer,
    list_loaded_modules,
    run_cli,
)
from tests.request_builders import CONFIG

BODY = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}


@pytest.mark.parametrize(
    ("flags", "section"), [(DeploymentFlags, Deployment), (WorkloadFlags, Workload)]
)
def test_every_request_field_has_flag(flags, section):
    names = set(section.model_fields)
    if "prefill" in names:
        names = names - {"prefill"} | {f"prefill_{name}" for name in PrefillSplit.model_fields}
    assert {field.name for field in fields(flags)} == names


def test_local_and_remote_answers_match_api(client, server_url, tmp_path):
    line = (
        f"recommend {QWEN} --engine sglang --tensor-parallel 2 --concurrency 24 --input-tokens"
        " 2000.5 --domain coding --objective throughput --no-scope --drafter eagle3=acme/head"
        " --acceptance-length 3=2.6 --draft-lengths 2,3"
    )
    drafter = {"method": "eagle3", "checkpoint": "acme/head", "draft_lengths": [2, 3]}
    body = BODY | {
        "deployment": {"engine": "sglang", "tensor_parallel": 2},
        "workload": {"concurrency": 24, "input_tokens": 2000.5, "domain": "coding"},
        "objective": "throughput",
        "drafters": [drafter | {"acceptance": {"length_by_draft_length": {"3": 2.6}}}],
    }
    assert (
        get_json_answer(line)
        == get_json_answer(line, "--url", server_url)
        == client.post("/recommend", json=body).json()
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "length"),
    [
        ("--drafter ngram --per-position 0.5,0.25", 1.75),
        ("--drafter ngram --acceptance-rate 0.4", 1.56),
        ("""--drafter '{"method": "ngram", "acceptance": {"rate": 0.2}}'""", 1.24),
    ],
)
def test_explicit_acceptance_is_used(flags, length):
    [point] = get_json_answer(f"recommend {QWEN} {flags} --draft-lengths 2")["candidates"][0][
        "curve"
    ]
    assert point["acceptance_length"] == pytest.approx(length)


def test_text_has_summary_candidate_rows_and_command():
    line = f"recommend {QWEN} --drafter eagle3 --drafter ngram"
    response, lines = get_json_answer(line), run_cli(line).stdout.splitlines()
    best = response["recommendation"]
    assert (lines[0], lines[-1]) == (best["summary"], response["launch"]["shell"])
    assert [row.split()[0] for row in lines[3:6]] == ["none", "eagle3", "ngram"]
    assert lines[4].split()[1:4] == [
        str(best["draft_length"]),
        f"{best['acceptance_length']:.2f}",
        f"{best['speedup']:.2f}×",
    ]


def test_control_characters_are_escaped():
    shown = run_cli(f"recommend {QWEN} --drafter", "eagle3=[bold]a\x9b31m\u202eb").stdout
    assert r"[bold]a\x9b31m\u202eb" in shown
    assert shown.replace("\n", "").isprintable()
    assert r"\x1b[2J" in get_error_line(2, "recommend --gpu l4", "./\x1b[2J.json")


@pytest.mark.parametrize("engine", ["vllm", "trtllm"])
def test_printed_launch_script_runs_in_shell(engine):
    line = f'recommend {QWEN} --engine {engine} --drafter "eagle3=a/it\'s $HOME %s"'
    launch, script = get_json_answer(line)["launch"], run_cli(line, "--launch").stdout
    program, *arguments = launch["command"]
    stub = f"{program}() {{ printf '%s\\n' \"$@\"; }}\n"
    assert (
        subprocess.check_output(["bash", "-c", stub + script], text=True).splitlines() == arguments
    )
    written = {path.name: path.read_text() for path in Path().iterdir()}
    assert written == {name: text for name, text in launch["files"].items() if name in arguments}
    assert bool(written) == (engine == "trtllm")


def test_min_low_speedup_fails_where_min_speedup_passes():
    chosen = get_json_answer(f"recommend {QWEN}")["recommendation"]
    low = chosen["speedup_interval"][0]
    assert run_cli(f"recommend {QWEN} --min-low-speedup {low}").exit_code == 0
    between = (low + chosen["speedup"]) / 2
    line = f"recommend {QWEN} --launch --min-speedup {between} --min-low-speedup {between}"
    assert "below --min-low-speedup" in get_error_line(1, line)


def test_min_speedup_boundary():
    speedup = get_json_answer(f"recommend {QWEN}")["recommendation"]["speedup"]
    assert run_cli(f"recommend {QWEN} --min-speedup {speedup}").exit_code == 0
    below = run_cli(f"recommend {QWEN} --json --min-speedup {speedup + 0.01}")
    assert (below.exit_code, json.loads(below.stdout)["recommendation"]["speedup"]) == (1, speedup)
    assert "below --min-speedup" in get_error_line(
        1, f"recommend {QWEN} --launch --min-speedup {speedup + 0.01}"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_checkpoint_directory_includes_quantization(tmp_path, server_url, encoding):
    (directory := tmp_path / "tuned").mkdir()
    for name, value in (
        ("config", CONFIG | {"time_step_limit": [0, float("inf")]}),
        ("hf_quant_config", FP8),
    ):
        (directory / f"{name}.json").write_text(
            json.dumps(value, indent=2), encoding=encoding, newline="\r\n"
        )
    response = get_json_answer("recommend tuned --gpu h100")
    assert (response["deployment"]["weight_dtype"], response["launch"]["command"][2]) == (
        "fp8",
        str(directory),
    )
    assert response == get_json_answer("recommend tuned --gpu h100 --url", server_url)
    assert (
        get_json_answer("recommend tuned/config.json --gpu h100")["deployment"]
        == response["deployment"]
    )


def test_model_name_finds_published_drafters():
    Path("config.json").write_text(json.dumps(CONFIG))
    response = get_json_answer(
        "recommend config.json --gpu h100 --model-name meta-llama/Llama-3.1-8B-Instruct --drafter"
        " eagle3"
    )
    assert response["candidates"][0]["available"]


def test_catalog_entries_are_accepted_as_files(client):
    Path("gpu.json").write_text(client.get("/gpus/h100-sxm").text)
    Path("model.json").write_text(client.get("/models/Qwen/Qwen3-8B").text)
    assert (
        get_json_answer("recommend model.json --gpu gpu.json")["baseline"]
        == get_json_answer(f"recommend {QWEN}")["baseline"]
    )


def test_drafter_directory_supplies_config(tmp_path):
    (directory := tmp_path / "small").mkdir()
    (directory / "config.json").write_text(
        json.dumps(CONFIG | {"num_hidden_layers": 1, "vocab_size": 151936})
    )
    [candidate] = get_json_answer(f"recommend {QWEN} --drafter external=small")["candidates"]
    assert candidate["checkpoint"] == str(directory)
    assert candidate["weight_bytes"] == pytest.approx(2 * (2 * 151936 * 4096 + 218e6), rel=0.01)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Qwen/Qwen3-8B", "Missing option '--gpu'"),
        ("qwen3-8 --gpu h100", "Did you mean Qwen/Qwen3-8B"),
        ("Qwen/Qwen3-8B --gpu h100-sx", "--gpu: No GPU is named 'h100-sx'. Did you mean h100-sxm"),
        ("missing.json --gpu h100", "Cannot read missing.json"),
        ("broken.json --gpu h100", "broken.json is not JSON"),
        ("empty.json --gpu h100", "num_attention_heads in config.json is missing"),
        (". --gpu h100", "Cannot read config.json"),
        ("Qwen/Qwen3-8B --gpu empty.json", "generation in --gpu: This is required."),
        ("Qwen/Qwen3-32B --gpu l4 --tensor-parallel 1", "The weights"),
        (f"{QWEN} --concurency 4", "--concurrency"),
        (f"{QWEN} --concurrency many", "'--concurrency'"),
        (f"{QWEN} --input-tokens nan", "--input-tokens: This should be"),
        (f"{QWEN} --engine tgi", "--engine: This should be 'vllm', 'sglang' or 'trtllm'"),
        (f"{QWEN} --drafter medusa", "the METHOD of --drafter: This should be"),
        (f"{QWEN} --drafter ngram --acceptance-length 2.6", "as in 3=2.6"),
        (
            f"{QWEN} --drafter ngram --acceptance-length 3=5",
            "--acceptance-length: an acceptance length of 5",
        ),
        (f"{QWEN} --drafter ngram --per-position 0.5,x", "--per-position: This should be"),
        (f"{QWEN} --acceptance-rate 0.7", "Give one --drafter"),
        (
            f"{QWEN} --drafter eagle3 --draft-token-ms 0.1 --launch",
            "--launch: There is no launch command",
        ),
        (f"{QWEN} --json --launch", "not both"),
        (f"{QWEN} --url localhost:8000", "not a web address"),
    ],
)
def test_invalid_input_exits_2_and_names_input(line, expected):
    Path("broken.json").write_text("{")
    Path("empty.json").write_text("{}")
    assert expected in get_error_line(2, f"recommend {line}")


def test_local_and_remote_errors_match(server_url):
    line = f"recommend {QWEN} --tensor-parallel 2 --expert-parallel 2"
    assert get_error_line(2, line) == get_error_line(2, line, "--url", server_url)


def test_service_or_database_failure_exits_3(server_url, tmp_path):
    with reserve_closed_port() as url:
        assert f"No answer from {url}" in get_error_line(3, f"recommend {QWEN} --url {url}")
    with start_mock_server(reply_in_sequence(Reply(401))) as mock:
        assert "DRAFTWISE_API_KEY" in get_error_line(3, f"recommend {QWEN} --url {mock.url}")
    assert "no such route" in get_error_line(3, f"recommend {QWEN} --url {server_url}/recommend")
    (tmp_path / "draftwise.db").write_text("This is not SQLite. " * 100)
    assert "not a database" in get_error_line(3, f"recommend {QWEN}")


def test_unexpected_exception_exits_3(monkeypatch):
    monkeypatch.setattr("draftwise.advisor.recommend.recommend", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in get_error_line(3, f"recommend {QWEN} --min-speedup 1.1")


UNUSED_BY_RECOMMEND = {"alembic", "fastapi", "httpx", "huggingface_hub", "scipy", "yaml"}


def test_recommend_with_database_imports_only_required_modules(seeded_database, tmp_path):
    seeded_database(tmp_path)
    loaded = list_loaded_modules(
        f"from draftwise.cli import app; app(['recommend', *{QWEN.split()}])"
    )
    assert loaded & {"sqlalchemy", *UNUSED_BY_RECOMMEND} == {"sqlalchemy"}


@pytest.mark.parametrize(
    ("line", "unloaded"),
    [
        ("--help", {"pydantic", "numpy", "httpx", "rich"}),
        ("sweep --help", {"numpy", "httpx", "rich"}),
        (f"recommend {QWEN}", {"sqlalchemy", *UNUSED_BY_RECOMMEND}),
    ],
)
def test_subcommand_imports_only_required_modules(line, unloaded):
    assert (
        list_loaded_modules(f"from draftwise.cli import app; app({line.split()})") & unloaded
        == set()
    )
