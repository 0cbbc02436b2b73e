"""Synthetic engine scrapes, generated with the Prometheus client library."""

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

BUCKET_EDGES = [step * 10**power for power in range(6) for step in (1, 2, 5)]


def build_vllm_scrapes(*periods, cached_share=0.25):
    """Return a scrape after each of `periods`, a list of (input, output) token counts."""
    registry = CollectorRegistry()
    prompts, outputs = (
        Histogram(
            f"vllm:request_{part}_tokens", "", ["engine"], buckets=BUCKET_EDGES, registry=registry
        )
        for part in ("prompt", "generation")
    )
    queries, hits = (
        Counter(f"vllm:prefix_cache_{name}", "", registry=registry) for name in ("queries", "hits")
    )
    prompts.labels(0), outputs.labels(0)
    prompts.labels(1), outputs.labels(1)
    scrapes = []
    for period in periods:
        for position, (prompt, output) in enumerate(period):
            prompts.labels(position % 2).observe(prompt)
            outputs.labels(position % 2).observe(output)
            queries.inc(prompt)
            hits.inc(cached_share * prompt)
        scrapes.append(generate_latest(registry).decode())
    return scrapes


SGLANG_WITHOUT_HISTOGRAMS = """\
sglang:num_requests_total{is_streaming="true"} 30.0
sglang:num_requests_total{is_streaming="false"} 10.0
sglang:prompt_tokens_total{is_streaming="true"} 40000.0
sglang:generation_tokens_total{is_streaming="true"} 2000.0
sglang:cached_tokens_total{cache_source="device"} 15000.0
sglang:cached_tokens_total{cache_source="host"} 5000.0
"""
