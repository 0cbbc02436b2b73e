import json

import httpx
import pytest

from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli
from tests.replay.logs import build_edit_requests, save_lines, save_tokenizer

SGLANG = "python -m sglang.launch_server --model-path Qwen/Qwen3-8B"


@pytest.fixture
def log(tmp_path):
    return save_lines(tmp_path / "log.jsonl", *build_edit_requests(200))


def get_ngram_lengths(recommended):
    (ngram,) = (item for item in recommended["candidates"] if item["method"] == "ngram")
    return {str(point["draft_length"]): point["acceptance_length"] for point in ngram["curve"]}


def test_text_has_acceptance_lengths_and_new_recommendation(log):
    text = run_cli(f"replay {QWEN}", log).stdout
    assert "Replayed 200 requests, of 200 tokens in and 200 out" in text
    (row,) = (line.split() for line in text.splitlines() if line.startswith(" 8 "))
    assert (row[1], row[3]) == (f"{199 / 59:.2f}", f"{199 / 39:.2f}")
    best = get_json_answer(f"replay {QWEN}", log)["recommend"]["recommendation"]
    assert (best["method"], best["draft_length"]) == ("suffix", 8)
    assert best["headline"] in text
    assert "\neagle3 " in text
    assert '"method": "suffix"' in text.splitlines()[-1]


def test_command_supplies_model_and_engine(log, tmp_path):
    (tmp_path / "run.sh").write_text(f"{SGLANG} --speculative-algorithm NGRAM\n")
    result = get_json_answer("replay --gpu h100 --command run.sh", log)
    assert (result["replay"]["engine"], result["replay"]["requests"]) == ("sglang", 200)
    assert [item["code"] for item in result["replay"]["warnings"]] == ["own_match_not_read"]


def test_stored_replay_applies_to_every_d_in_its_scope(log):
    stored = get_json_answer(f"replay {QWEN} --scope edits --store", log)
    replayed = stored["replay"]["drafters"][0]["acceptance"]["length_by_draft_length"]
    assert len(stored["observations"]) == 2
    assert "unknown_scope" not in {item["code"] for item in stored["recommend"]["warnings"]}
    later = f"recommend {QWEN} --input-tokens 200 --output-tokens 200"
    assert get_ngram_lengths(get_json_answer(later, "--scope", "edits")) == pytest.approx(
        replayed, rel=0.02
    )
    assert get_ngram_lengths(get_json_answer(later))["8"] < 0.6 * replayed["8"]


def test_log_text_and_tokens_are_not_sent(tmp_path, server_url, monkeypatch):
    text = " ".join(f"w{number}" for number in range(10, 50))
    log = save_lines(tmp_path / "log.jsonl", {"prompt": text, "completion": text})
    sent, send = [], httpx.Client.send

    def record_request(client, request, **options):
        sent.append((request.url.path, json.loads(request.content)))
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", record_request)
    tokenizer = save_tokenizer(tmp_path / "model")
    replayed = get_json_answer(f"replay {QWEN} --url {server_url}", log, "--tokenizer", tokenizer)[
        "replay"
    ]
    assert replayed["drafters"][0]["steps"] == 4
    assert {path for path, _ in sent} == {"/recommend"}
    assert "w10" not in str(sent)
    assert "token_ids" not in str(sent)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--engine sglang --method suffix", "--method: SGLang"),
        ("--method mtp", "--method: "),
        ("--max-draft-length 65", "--max-draft-length: "),
        ("--store --max-match-tokens 7", "--store: "),
        ("", "Cannot read absent.jsonl"),
    ],
)
def test_invalid_flags_fail_before_log_is_read(flags, message):
    assert get_error_line(2, f"replay {QWEN} absent.jsonl {flags}").startswith(message)


def test_text_log_without_tokenizer_exits_2(tmp_path):
    log = save_lines(tmp_path / "log.jsonl", {"prompt": "w1", "completion": "w2 w3"})
    assert "Give --tokenizer" in get_error_line(2, f"replay {QWEN} --tokenizer .", log)
