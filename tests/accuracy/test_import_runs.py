"""Importing synthetic tables of published runs."""

import json

from tests.request_builders import CONFIG as NON_CATALOG_CONFIG
from tests.request_builders import LLAMA_8B
from tools.accuracy import import_runs
from tools.accuracy.runs import Run

ROW = {"study": "dflash-paper", "url": "https://example.org/a", "scored": True, "flags": []}
ROW |= {"model": LLAMA_8B, "config": "model.json", "gpu": "h100-sxm", "extra": {}}
ROW |= {"engine": "vllm", "engine_release": "0.20.0", "tp": 1, "ep": None, "attention_dp": None}
ROW |= {"weight_dtype": "bf16", "kv_dtype": None, "concurrency": 4, "baseline_tpot_ms": 8.0}
OPEN_LOOP_ROW = ROW | {
    "concurrency": None,
    "method": None,
    "input_tokens": 4000,
    "ttft_ms": {"p50": 90},
}


def test_import_keeps_scored_valid_rows(tmp_path, monkeypatch, capsys):
    pair = {"method": "eagle3", "draft_checkpoint": "own head", "draft_length": 3, "speedup": 1.5}
    pair["extra"] = {"deployment": {"max_requests": 64}}
    tables = {
        "speedups": [ROW | pair, ROW | pair | {"scored": False}],
        "tpot": [ROW | {"gpu": "no-such-gpu"}],
        "fleet": [ROW | {"study": "someone-2", "concurrency": 64, "decode_concurrency": 9}],
        "open_loop": [OPEN_LOOP_ROW | {"request_rate": rate} for rate in (2, 0.5)],
    }
    for name, rows in tables.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "model.json").write_text(json.dumps(NON_CATALOG_CONFIG))
    for name in ("RUNS_FILE", "PROMPT_RUNS_FILE", "MODELS_FILE"):
        monkeypatch.setattr(import_runs, name, tmp_path / name)

    import_runs.main(tmp_path)

    first, second = map(Run.model_validate_json, (tmp_path / "RUNS_FILE").read_text().splitlines())
    assert (first.author, first.speculation.unpublished_checkpoint) == ("zlab", "own head")
    assert (second.author, second.deployment.role) == ("someone", "decode")
    assert first.deployment.max_requests == 64
    assert second.workload.concurrency == 9
    lowest_rate_run = Run.model_validate_json((tmp_path / "PROMPT_RUNS_FILE").read_text())
    assert (lowest_rate_run.workload.request_rate_per_s, lowest_rate_run.baseline.ttft_ms) == (
        0.5,
        90,
    )
    assert json.loads((tmp_path / "MODELS_FILE").read_text())["name"] == LLAMA_8B
    assert "no-such-gpu" in capsys.readouterr().out
