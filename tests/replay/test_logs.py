import gzip
import json
import re

import pytest

from draftwise.cli.request_logs import loader
from draftwise.cli.request_logs.loader import RequestLogs
from draftwise.core.errors import InvalidInputError
from tests.replay.logs import encode_words, save_lines, save_tokenizer

QUESTION = {"role": "user", "content": "w1 w2"}
REPLY = {"role": "assistant", "content": "w3 w4"}
RESPONSE = {"choices": [{"message": REPLY | {"tool_calls": None}}]}
CHAT = (encode_words("<s> user w1 w2 </s> assistant"), encode_words("w3 w4 </s>"))
TOKENS = {"prompt_token_ids": CHAT[0], "output_token_ids": CHAT[1]}


@pytest.fixture
def read_records(tmp_path):
    def read_logs(*records):
        path = save_lines(tmp_path / "log.jsonl", *records)
        return RequestLogs([path], str(save_tokenizer(tmp_path / "model")))

    return read_logs


@pytest.mark.parametrize(
    "record",
    [
        TOKENS,
        {"requests": [TOKENS]},
        {"prompt_token_ids": CHAT[0], "generated_token_ids": CHAT[1], "prompt": "w9"},
        {"prompt_token_ids": CHAT[0], "choices": [{"token_ids": CHAT[1], "text": "w9"}]},
        {
            "event": "request.finished",
            "obj": {"input_ids": CHAT[0]},
            "out": {"output_ids": CHAT[1]},
        },
        {"messages": [QUESTION, REPLY]},
        {"messages": [QUESTION], "response": RESPONSE},
        {"messages": [QUESTION], "response": "w3 w4"},
        {"messages": [QUESTION], **RESPONSE},
        {"prompt": [QUESTION], "completion": [REPLY]},
        {"request": {"messages": [QUESTION]}, "response": RESPONSE},
        {"messages": [{"role": "User", "content": [{"text": "w1 w2"}, {"image_url": ""}]}, REPLY]},
        {"conversations": [{"from": "human", "value": "w1 w2"}, {"from": "gpt", "value": "w3 w4"}]},
        {"conversations": [{"from": "gpt", "value": "w9"}, QUESTION, REPLY, QUESTION]},
        {"prompt": "<s> user w1 w2 </s> assistant", "completion": "w3 w4 </s>"},
    ],
)
def test_all_record_formats_give_same_tokens(read_records, record):
    assert read_records(record).requests == [CHAT]


@pytest.mark.parametrize(
    "encode",
    [
        lambda line: f"\ufeff{line}\r\n\r\n{line}".encode(),
        lambda line: f"{line}\n{line}\n".encode("utf-16"),
        lambda line: json.dumps([json.loads(line)] * 2, indent=2).encode(),
    ],
)
@pytest.mark.parametrize("name", ["log.json", "log.json.gz"])
def test_token_id_logs_in_any_encoding_need_no_tokenizer(tmp_path, encode, name):
    content = encode(json.dumps(TOKENS))
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert RequestLogs([tmp_path / name], "./nowhere").requests == [CHAT, CHAT]


def test_batch_records_are_joined_on_custom_id(read_records):
    other = {"messages": [{"role": "user", "content": "w9"}]}
    logs = read_records(
        {"custom_id": "failed", "body": other},
        {"custom_id": "a", "body": {"messages": [QUESTION]}},
        {"custom_id": "unanswered", "body": other},
        {"custom_id": "a", "response": {"status_code": 200, "body": RESPONSE}, "error": None},
        {"custom_id": "failed", "response": {"status_code": 400, "body": {"error": {"code": 1}}}},
    )
    assert logs.requests == [CHAT]
    (warning,) = logs.warnings
    assert (warning.code, re.findall(r"\d+", warning.message)) == ("records_left_out", ["1", "1"])


def test_repeated_history_turn_is_replayed_once(read_records):
    first, then = [QUESTION, REPLY], [QUESTION, {"role": "assistant", "content": "w5"}]
    second = (
        encode_words("<s> user w1 w2 </s> assistant w3 w4 </s>") + CHAT[0][1:],
        encode_words("w5 </s>"),
    )
    assert read_records({"messages": first + then}).requests == [CHAT, second]
    assert read_records({"messages": first}, {"messages": first + then}).requests == [CHAT, second]
    assert read_records({"messages": first}, {"messages": first}).requests == [CHAT, CHAT]


def test_template_renders_tools_and_tool_calls(read_records):
    call = {"function": {"name": "w7", "arguments": '{"a": "w8"}'}}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    assert read_records({"messages": [QUESTION, reply], "tools": [{"name": "w7"}]}).requests == [
        (encode_words("<s> w7 user w1 w2 </s> assistant"), encode_words("call w7 w8 </s>"))
    ]


def test_reasoning_dropped_by_template_is_kept(read_records):
    logs = read_records({"messages": [QUESTION, REPLY | {"reasoning_content": "think w6"}]})
    assert logs.requests == [(CHAT[0], encode_words("think w6 w3 w4 </s>"))]


def test_missing_chat_template_gives_warning(tmp_path):
    path = save_lines(tmp_path / "log.jsonl", {"messages": [QUESTION, REPLY]})
    logs = RequestLogs([path], str(save_tokenizer(tmp_path / "model", template=None)))
    assert [warning.code for warning in logs.warnings] == ["no_chat_template"]
    assert logs.requests[0].output == encode_words("w3 w4")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt_token_ids": [1, 2', "not a valid JSON record"),
        ("[" * 3 + "7", "must be a JSON object"),
        ('{"a":' * 5000, "nested too deeply"),
        ('{"id": 7}', "has no prompt"),
        ('{"prompt_token_ids": [1]}', "has no completion"),
        ('{"messages": [], "response": {"id": 7}}', "has no completion"),
        ('{"input_ids": [1], "output_ids": [2, -100]}', "Token 2 of the output is -100"),
        ('{"messages": [{"content": "w1"}]}', "has no role"),
        ('{"messages": [{"role": "wizard"}], "response": "w1"}', "(No such role)"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_record_error_has_line_and_cause(tmp_path, line, cause):
    (path := tmp_path / "log.jsonl").write_text(f"{json.dumps(TOKENS)}\n\n{line}\n")
    with pytest.raises(InvalidInputError) as raised:
        RequestLogs([path], str(save_tokenizer(tmp_path / "model")))
    assert str(raised.value).startswith(f"{path}, line 3: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize(("limit", "value"), [("MAX_REPLAYED_TOKENS", 20), ("MAX_LOG_BYTES", 200)])
def test_oversized_log_is_truncated_with_warning(read_records, monkeypatch, limit, value):
    monkeypatch.setattr(loader, limit, value)
    logs = read_records(*[TOKENS] * 5)
    assert (logs.requests, [warning.code for warning in logs.warnings]) == ([CHAT] * 2, ["log_cut"])
