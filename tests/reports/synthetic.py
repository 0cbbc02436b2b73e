"""Synthetic reports, written from the formats' documentation and the engines' sources.

By default they describe one run: 10 requests with 100 input and 201 output tokens, at concurrency
4, with EAGLE-3 at D = 3. Of its 1,000 steps, 600, 300 and 100 accepted the first, second and third
draft token, so AL is 2.
"""

import json

from draftwise.formats.reports import read_reports

API_KEY = "sk-do-not-repeat"
RUN = {
    "model_id": API_KEY,
    "max_concurrency": 4,
    "completed": 10,
    "total_input_tokens": 1000,
    "total_output_tokens": 2010,
    "output_throughput": 750.0,
    "mean_ttft_ms": 40.0,
    "mean_tpot_ms": 5.0,
    "median_tpot_ms": 4.0,
    "mean_itl_ms": 10.0,
}


def read_speculative(*texts, method="eagle3", draft_length=3):
    return read_reports(texts, method=method, draft_length=draft_length)


def read_baseline(*texts):
    return read_reports(texts, method=None, draft_length=None)


def build_vllm_json(speculative=True, indent=None, **changes):
    counts = {
        "spec_decode_acceptance_rate": 33.33,
        "spec_decode_acceptance_length": 2.0,
        "spec_decode_num_drafts": 1000,
        "spec_decode_draft_tokens": 3000,
        "spec_decode_accepted_tokens": 1000,
        "spec_decode_per_position_acceptance_rates": [0.6, 0.3, 0.1],
    }
    return json.dumps(
        {**RUN, "request_rate": "inf", **(counts if speculative else {}), **changes}, indent=indent
    )


def _build_console_table(rows):
    body = "".join(f"{label + ':':<40} {value:<10}\n" for label, value in rows.items())
    return (
        f"Namespace(api_key='{API_KEY}')\n{' Serving Benchmark Result ':=^50}\n{body}{'=' * 50}\n"
    )


_ROWS = {
    "Successful requests": 10,
    "Total input tokens": 1000,
    "Total generated tokens": 2010,
    "Output token throughput (tok/s)": "750.00",
    "Peak output token throughput (tok/s)": "900.00",
    "Peak concurrent requests": 8,
    "Mean TTFT (ms)": "40.00",
    "Mean TPOT (ms)": "5.00",
    "Mean ITL (ms)": "10.00",
}
VLLM_CONSOLE = _build_console_table(
    _ROWS
    | {
        "Maximum request concurrency": 4,
        "Acceptance rate (%)": "33.33",
        "Acceptance length": "2.00",
        "Drafts": 1000,
    }
    | {"Draft tokens": 3000, "Accepted tokens": 1000}
    | {"  Position 0": "60.00", "  Position 1": "30.00", "  Position 2": "10.00"}
)
SGLANG_CONSOLE = _build_console_table(
    _ROWS | {"Max request concurrency": "not set", "Concurrency": "3.90", "Accept length": "2.00"}
)


def build_vllm_scrape(runs=1, engines=1, generated=2010, verified=(), started=1.7e9):
    """Return the counters after `runs` runs on each of `engines` engines."""
    counters = {
        "spec_decode_num_drafts_total": 1000,
        "spec_decode_num_draft_tokens_total": 3000,
        "spec_decode_num_accepted_tokens_total": 1000,
        "generation_tokens_total": generated,
        "time_to_first_token_seconds_count": 10,
        "time_to_first_token_seconds_sum": 0.4,
        "inter_token_latency_seconds_count": 1000,
        "inter_token_latency_seconds_sum": 10,
        "request_time_per_output_token_seconds_count": 10,
        "request_time_per_output_token_seconds_sum": 0.05,
    }
    lines = [f"process_start_time_seconds {started:e}"]
    for labels in (f'engine="{engine}",model_name="{API_KEY}"' for engine in range(engines)):
        lines += [
            f"vllm:num_requests_running{{{labels}}} 0.0",
            f"vllm:spec_decode_num_drafts_created{{{labels}}} 1.7e+09",
        ]
        for name, value in counters.items():
            lines += [f"# TYPE vllm:{name} counter", f"vllm:{name}{{{labels}}} {value * runs:e}"]
        for kind, counts in (("accepted", (600, 300, 100)), ("verified", verified)):
            name = f"vllm:spec_decode_num_{kind}_tokens_per_pos_total"
            lines += [
                f'{name}{{{labels},position="{position}"}} {count * runs:.1f}'
                for position, count in enumerate(counts)
            ]
    return "\n".join(lines) + "\n"


def drop_lines_containing(word, text):
    return "".join(line for line in text.splitlines(keepends=True) if word not in line)


def build_vllm_startup_line(method="eagle3", draft_length=3):
    config = (
        method
        and f"SpeculativeConfig(method='{method}', model='{API_KEY}',"
        f" num_spec_tokens={draft_length})"
    )
    return (
        "Initializing a V1 LLM engine (v0.21.0) with config: model='m',"
        f" speculative_config={config}, seed=0\n"
    )


def build_vllm_throughput_line(tokens_per_s, running=4, engine=0):
    return (
        f"Engine {engine:03}: Avg prompt throughput: 100.0 tokens/s, Avg generation throughput:"
        f" {tokens_per_s:.1f} tokens/s, Running: {running} reqs, Waiting: 0 reqs, GPU KV cache"
        " usage: 0.2%\n"
    )


def build_vllm_acceptance_line(
    steps=1000, rates=(0.6, 0.3, 0.1), drafted=None, seconds=10, verified=""
):
    accepted, drafted = round(steps * sum(rates)), drafted or steps * len(rates)
    return (
        f"SpecDecoding metrics: Mean acceptance length: {1 + sum(rates):.2f}, Accepted throughput:"
        f" {accepted / seconds:.2f} tokens/s, Drafted throughput: {drafted / seconds:.2f} tokens/s,"
        f" Accepted: {accepted} tokens, Drafted: {drafted} tokens, {verified}Per-position"
        f" acceptance rate: {', '.join(f'{rate:.3f}' for rate in rates)}, Avg Draft acceptance"
        f" rate: {100 * accepted / drafted:.1f}%\n"
    )


def build_sglang_jsonl(algorithm="EAGLE3", accept_length=2.0, **arguments):
    launch = {
        "num_steps": 3,
        "eagle_topk": 1,
        "num_draft_tokens": 4,
        "algorithm": algorithm,
    } | arguments
    server_info = {"api_key": API_KEY} | {
        f"speculative_{name}": value for name, value in launch.items()
    }
    sglang_fields = {
        "request_rate": float("inf"),
        "concurrency": 3.9,
        "accept_length": accept_length,
    }
    return json.dumps(RUN | sglang_fields | {"server_info": server_info}) + "\n"


def build_sglang_scrape(runs=1):
    counters = {
        "spec_verify_calls_total": 1000,
        "generation_tokens_total": 2010,
        "prompt_tokens_total": 1000,
        "num_requests_total": 10,
        "inter_token_latency_seconds_count": 2000,
        "inter_token_latency_seconds_sum": 10,
    }
    lines = [
        f'sglang:{name}{{model_name="{API_KEY}"}} {value * runs:.1f}'
        for name, value in counters.items()
        if runs
    ]
    for rank, length in enumerate((2.5, 2.7, 0.0)):
        for name, value in (
            ("spec_accept_length", length),
            ("spec_num_steps", 3.0),
            ("spec_num_draft_tokens", 4.0),
        ):
            lines.append(f'sglang:{name}{{model_name="{API_KEY}",tp_rank="{rank}"}} {value}')
    return "\n".join(lines) + "\n"


def build_sglang_decode_line(running=25, length=2.0, rate=None, tokens_per_s=750, rank="TP0"):
    accepted = (
        f"accept len: {length:.2f}, accept rate: {rate or (length - 1) / 3:.2f}, " if length else ""
    )
    return (
        f"[2026-01-05 10:00:00 {rank}] Decode batch, #running-req: {running}, #token: 900, token"
        f" usage: 0.01, {accepted}cuda graph: True, gen throughput (token/s): {tokens_per_s:.2f},"
        " #queue-req: 0\n"
    )


def build_trtllm_json(mode="EAGLE3", **stats):
    averages = {
        "acceptance_length": 2.05,
        "draft_acceptance_rate": 0.35,
        "num_accepted_draft_tokens": 101,
    } | stats
    load = {
        "num_requests": 10,
        "avg_num_concurrent_requests": 3.9,
        "avg_input_length": 100,
        "avg_output_length": 201,
    }
    percentiles = {
        f"{name}_percentiles": {"p50": 0, "average": value}
        for name, value in averages.items()
        if value
    }
    report = {
        "engine": {"model": API_KEY},
        "request_info": load,
        "performance": {
            "system_output_throughput_tok_s": 750.0,
            "output_throughput_per_user_tok_s": 190.0,
        },
        "streaming_metrics": {"avg_ttft_ms": 40.0, "avg_tpot_ms": 5.0},
        "decoding_stats": {"mode": mode, **percentiles},
    }
    return json.dumps(report, indent=4)


def build_specdec_acceptance(histogram=None, runs=1):
    entry = {
        "Average_AL": 2.1,
        "Category_AL": {"coding": 2.6, "Roleplay": 1.6, API_KEY: 2.0},
        "Acceptance_Length_Histogram": histogram or {"1": 400, "2": 300, "3": 200, "4": 100},
        "Conditional_Acceptance_Rate": {"1": 1.0, "2": 0.6, "3": 0.5, "4": 0.333},
    }
    return json.dumps(
        [entry | {"Category_AL": {"coding": 3 + run / 10}} for run in range(runs - 1)] + [entry],
        indent=4,
    )


SPECDEC_TIMING = json.dumps(
    [
        {
            "Output TPS": 750.0,
            "Output TPS/gpu": 375.0,
            "E2E Request Time": {"mean": "1.0400"},
            "TTFT Time": {"mean": "0.0400"},
            "Request Generation Step Time": {"mean": "0.0103"},
            "Number of Output Tokens": {"mean": "201.0000"},
        }
    ],
    indent=4,
)


def build_specdec_configuration(**changes):
    arguments = {
        "engine": "VLLM",
        "model_dir": API_KEY,
        "speculative_algorithm": "EAGLE3",
        "draft_length": 3,
    }
    return json.dumps(arguments | {"concurrency": 4} | changes, indent=4)


VLLM_THROUGHPUT = "Throughput: 3.75 requests/s, 1125.00 total tokens/s, 750.00 output tokens/s\n"
TRTLLM_CONSOLE = f"""\
Model:\t\t\t{API_KEY}
TensorRT LLM Version:\t1.2.0rc5
Number of requests:             10
Number of concurrent requests:  3.9000
Average Input Length (tokens):  100.0000
Average Output Length (tokens): 201.0000
TP Size:                1
= PERFORMANCE OVERVIEW
Total Output Throughput (tokens/sec):             750.0000
Total Token Throughput (tokens/sec):              1123.0000
Average time-per-output-token [TPOT] (ms):        5.0000
= DECODING STATISTICS (EAGLE3)
[AL] AVERAGE: 2.05
===========================================================
"""
AIPERF_CSV = """\
Metric,avg,min,max
Input Sequence Length (tokens),100.00,90.00,110.00
Inter Chunk Latency (ms),10.00,9.00,11.00
Inter Token Latency (ms),5.00,4.00,6.00
Output Sequence Length (tokens),201.00,201.00,201.00
Request Latency (ms),1040.00,900.00,1200.00

Metric,Value
Output Token Throughput (tokens/sec),750.00
Request Throughput (requests/sec),3.73
Total Token Throughput (tokens/sec),1123.00
"""
AIPERF_JSON = json.dumps(
    {
        "inter_token_latency": {"unit": "ms", "avg": 5.0},
        "inter_chunk_latency": {"unit": "ms", "avg": 10.0},
        "output_token_throughput": {"unit": "tokens/sec", "avg": 750.0},
    },
    indent=2,
)
EVALSCOPE = {
    "Concurrency": 4,
    "Success Requests": 10,
    "Avg TPOT (ms)": 5.0,
    "Avg ITL (ms)": 10.0,
    "Output Throughput (tok/s)": 750.0,
}
EVALSCOPE_CONSOLE = "".join(f"│ {label:26} │ {value:7} │\n" for label, value in EVALSCOPE.items())


def build_guidellm_json(*loads):
    def build_benchmark(concurrency):
        means = {
            "request_concurrency": 0.97 * concurrency,
            "time_per_output_token_ms": 5.2,
            "inter_token_latency_ms": 1.0 + concurrency,
            "output_tokens_per_second": 750.0,
        }
        return {"metrics": {name: {"successful": {"mean": mean}} for name, mean in means.items()}}

    return json.dumps({"benchmarks": [build_benchmark(load) for load in loads]}, indent=1)


SPEED_ONLY = {
    "specdec_bench_timing": SPECDEC_TIMING,
    "vllm_throughput_console": VLLM_THROUGHPUT,
    "aiperf_csv": AIPERF_CSV,
    "aiperf_json": AIPERF_JSON,
    "evalscope_console": EVALSCOPE_CONSOLE,
    "evalscope_json": json.dumps(EVALSCOPE, indent=2),
    "guidellm_json": build_guidellm_json(4),
}
WITH_ACCEPTANCE = {
    "trtllm_bench_console": TRTLLM_CONSOLE,
    "vllm_bench_json": build_vllm_json(indent=2),
    "vllm_bench_console": VLLM_CONSOLE,
    "vllm_metrics": build_vllm_scrape(),
    "vllm_log": build_vllm_startup_line()
    + build_vllm_throughput_line(200)
    + build_vllm_acceptance_line(),
    "sglang_bench_jsonl": build_sglang_jsonl(),
    "sglang_bench_console": SGLANG_CONSOLE,
    "sglang_metrics": build_sglang_scrape(),
    "sglang_log": build_sglang_decode_line(),
    "trtllm_bench_json": build_trtllm_json(),
    "specdec_bench_acceptance": build_specdec_acceptance(),
}
REPORTS_BY_FORMAT = SPEED_ONLY | WITH_ACCEPTANCE
