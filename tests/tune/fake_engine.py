"""A fake of `vllm`, `python -m sglang…` and `trtllm-serve`, as a server and as a client.

FAKE_ENGINE_FAILURES maps a regular expression over the server's arguments to a failure mode.
Every start is appended to the file FAKE_ENGINE_EVENTS.
"""

# ruff: noqa: PTH123
# Importing pathlib would dominate the start-up time.
import json
import os
import re
import signal
import socket
import sys
import time

ARGV = sys.argv[1:]
ACCEPTANCE_RATES = {"eagle3": 0.8, "dflash": 0.6}
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.16 GiB."


def get_option(name, default=None):
    return ARGV[ARGV.index(name) + 1] if name in ARGV else default


def record_event(**event):
    with open(os.environ["FAKE_ENGINE_EVENTS"], "a") as file:
        print(json.dumps({"pid": os.getpid(), "argv": ARGV} | event), file=file)


def run_server():
    text = " ".join(ARGV)
    if config := get_option("--config") or get_option("--extra_llm_api_options"):
        with open(config) as file:
            text += file.read()
    draft_length = re.search(r"(?:num_speculative_tokens|num-steps|max_draft_len)\D+(\d+)", text)
    failures = json.loads(os.environ.get("FAKE_ENGINE_FAILURES", "{}"))
    failure = next(
        (failure for pattern, failure in failures.items() if re.search(pattern, text)), None
    )
    state = {
        "draft_length": int(draft_length[1]) if draft_length else 0,
        "acceptance_rate": next(
            (rate for name, rate in ACCEPTANCE_RATES.items() if name in text.lower()), 0.2
        ),
        "failure": failure,
        "drafts": 0,
    }
    if failure == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if (worker := os.fork()) == 0:
        os.setsid()
        time.sleep(60)
        os._exit(0)
    record_event(
        kind="server", worker=worker, text=text, devices=os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    print(f"INFO non-default args: {ARGV} {os.environ.get('HF_TOKEN', '')}", flush=True)
    print(f"INFO endpoint: {os.environ.get('HF_ENDPOINT')}, proxy: http://u:pw@proxy", flush=True)
    if failure in ("crash", "oom"):
        sys.exit(OUT_OF_MEMORY if failure == "oom" else "ValueError: unknown architecture")
    if failure == "hang":
        time.sleep(60)
        return
    listener = socket.create_server((get_option("--host"), int(get_option("--port"))))
    listener.settimeout(60)
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as request:
            path, size = request.readline().split()[1].decode(), 0
            while (line := request.readline().lower()).strip():
                size = int(line.split(b":")[1]) if line.startswith(b"content-length") else size
            reply = build_response(path, request.read(size), state).encode()
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + reply)


def build_response(path, body, state):
    if path == "/v1/completions":
        record_event(kind="warm-up", prompt=json.loads(body)["prompt"])
    if path == "/benchmark":
        if state["failure"] == "dies":
            sys.exit(OUT_OF_MEMORY)
        state["drafts"] += 5000
        return json.dumps(state)
    if path == "/metrics" and state["draft_length"]:
        drafts, counts = (
            state["drafts"],
            [state["drafts"] * rate for rate in compute_position_rates(state)],
        )
        lines = [
            f'vllm:spec_decode_num_{name}_total{{engine="0",model_name="served"{label}}} {value}'
            for name, label, value in (
                ("drafts", "", drafts),
                ("draft_tokens", "", drafts * len(counts)),
                ("accepted_tokens", "", sum(counts)),
                *(("accepted_tokens_per_pos", f',position="{i}"', n) for i, n in enumerate(counts)),
            )
        ]
        return "\n".join(lines) + "\n"
    return json.dumps({"data": [{"id": "served"}]}) if path == "/v1/models" else ""


def compute_position_rates(state):
    return [
        round(state["acceptance_rate"] ** (1 + position), 3)
        for position in range(state["draft_length"])
    ]


def run_client():
    prompts = ""
    if path := get_option("--dataset-path"):
        with open(path) as file:
            prompts = file.read()
    record_event(kind="client", prompts=prompts)
    host, port = get_option("--base-url").removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(b"GET /benchmark HTTP/1.0\r\n\r\n")
        state = json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])
    if state["failure"] == "stalls":
        time.sleep(60)
    draft_length, accepted = state["draft_length"], sum(compute_position_rates(state))
    sent, concurrency = int(get_option("--num-prompts")), int(get_option("--max-concurrency"))
    mode = state["failure"]
    with open(os.environ["FAKE_ENGINE_EVENTS"]) as file:
        is_first_client = sum(json.loads(line)["kind"] == "client" for line in file) == 1
    lost = {"rejects_half": sent // 2, "rejects_one": 1, "rejects_one_once": is_first_client}
    completed = sent - lost.get(mode, 0)
    tpot_ms = 8 * (1 + 0.1 * draft_length) / (1 + accepted) * (4 if mode == "slow" else 1)
    output_tokens = 200
    # SGLang's client counts `max_tokens` unless a chunk with text carries the usage.
    stream_options = json.loads(get_option("--extra-request-body", "{}")).get("stream_options", {})
    if "--output-file" in ARGV and not stream_options.get("continuous_usage_stats"):
        output_tokens = int(get_option("--sharegpt-output-len"))
    tpot_ms *= 199 / (output_tokens - 1)
    result = {
        "max_concurrency": concurrency,
        "completed": completed,
        "total_input_tokens": 50 * completed,
        "total_output_tokens": output_tokens * completed,
        "output_throughput": 0.97 * concurrency * 1000 / tpot_ms,
        "mean_ttft_ms": 2025.0 if mode == "queues" else 25.0,
        "mean_tpot_ms": tpot_ms,
    }
    path = (
        get_option("--output-file")
        or f"{get_option('--result-dir')}/{get_option('--result-filename')}"
    )
    if "--output-file" in ARGV:
        result |= {"backend": "sglang-oai", "accept_length": 1 + accepted if draft_length else None}
        result |= {"server_info": {"tp_size": 1, "api_key": None}, "request_rate": float("inf")}
    elif "tensorrt_llm" in ARGV[1]:
        is_scalar = os.environ.get("FAKE_ENGINE_VERSION") == "1.1.0"
        value = 1 + accepted if is_scalar else {"mean": 1 + accepted}
        result |= {"backend": "openai-chat", "avg_decoded_tokens_per_iter": value}
    elif draft_length and os.environ.get("FAKE_ENGINE_VERSION") != "0.13.0":
        steps = round(199 * completed / (1 + accepted))
        result |= {
            "spec_decode_acceptance_length": 1 + accepted,
            "spec_decode_num_drafts": steps,
            "spec_decode_draft_tokens": steps * draft_length,
            "spec_decode_accepted_tokens": round(steps * accepted),
            "spec_decode_per_position_acceptance_rates": compute_position_rates(state),
        }
    with open(path, "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    if ARGV[0] == "-c":
        print(os.environ.get("FAKE_ENGINE_VERSION", ""))
    elif "--base-url" in ARGV:
        run_client()
    else:
        run_server()
