"""Reading a command's schedule of D by batch size, and its CUDA graph limits."""

import json

import pytest

from draftwise.formats.commands import required_edits
from draftwise.formats.commands.dialects.base import SCHEDULE_DESCRIPTION
from draftwise.formats.commands.editor import apply_edits
from draftwise.formats.commands.reader import CommandText
from tests.commands.samples import MODEL
from tests.request_builders import get_recommendation

VLLM = "vllm serve m -sc.method mtp -sc.num_speculative_tokens 3 "
RANGES = VLLM + "-sc.num_speculative_tokens_per_batch_size "
SGLANG = "sglang serve m --speculative-algorithm EAGLE --speculative-num-steps 3 "
ADAPTIVE = SGLANG + "--speculative-adaptive --speculative-adaptive-config f "
TRTLLM = "trtllm-serve m --config f "
MTP = "speculative_config: {decoding_type: MTP, max_draft_len: 3, %s}"


def parse_setup(text, file=None):
    return CommandText(text, {"f": file} if file else {}).server.setup


def format_slots(slots):
    return json.dumps({lowest: {"candidate_steps": steps} for lowest, steps in slots.items()})


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_printed_schedule_parses_back(client, engine):
    body = {
        "model": MODEL,
        "gpu": "h100-sxm",
        "deployment": {"engine": engine},
        "workload": {"input_tokens": 200, "output_tokens": 200},
        "drafters": [{"method": "eagle3", "checkpoint": "own/head", "acceptance": {"rate": 0.5}}],
    }
    answer = client.post("/sweep", json=body).json()
    plan = answer["series"][0]["plan"]
    tiers = tuple((tier["max_concurrency"], tier["draft_length"]) for tier in plan["schedule"])
    launch = plan["schedule_launch"]
    setup = CommandText.from_argv(launch["command"], launch["files"]).server.setup
    assert len(tiers) > 1
    assert setup.drafter.schedule == (*tiers[:-1], (setup.max_requests, tiers[-1][1]))
    assert SCHEDULE_DESCRIPTION not in setup.unmodelled


@pytest.mark.parametrize(
    ("text", "file", "expected"),
    [
        (RANGES + "[[1,16,3],[17,64,1],[65,99,0]]", None, ((16, 3), (64, 1), (99, 0))),
        (RANGES + "[[1,8,5],[17,20,1]] --max-num-seqs 64", None, ((16, 3), (64, 1))),
        (RANGES + "[[2,8,3]]", None, ()),
        (RANGES + "[[1,8,3],[8,9,1]]", None, ()),
        (RANGES + "[[1,8]]", None, ()),
        (RANGES + '"[[1,$N,3]]"', None, ()),
        (VLLM + "-sc.disable_by_batch_size 8", None, ()),
        (ADAPTIVE, format_slots({1: [3], 17: [0]}), ((16, 3), (128, 0))),
        (ADAPTIVE + "--max-running-requests 64", format_slots({1: [3], 9: [1]}), ((8, 3), (64, 1))),
        (ADAPTIVE, format_slots({1: [1, 3], 17: [0]}), ()),
        (ADAPTIVE, "{", ()),
        (ADAPTIVE, None, ()),
        (TRTLLM, MTP % "draft_len_schedule: {16: 3, 64: 1}", ((16, 3), (64, 1), (2048, 0))),
        (
            TRTLLM + "--max_batch_size 64",
            MTP % "draft_len_schedule: {16: 3, 64: 1}",
            ((16, 3), (64, 1)),
        ),
        (TRTLLM + "--max_batch_size 64", MTP % "max_concurrency: 8", ((8, 3), (64, 0))),
        (TRTLLM, MTP % "max_concurrency: 8, draft_len_schedule: {16: 3}", ()),
        (TRTLLM, MTP.replace("MTP", "NGram") % "draft_len_schedule: {1: 3, 8: 1}", ()),
    ],
)
def test_schedule_is_read_whole_or_reported_as_unmodelled(text, file, expected):
    setup = parse_setup(text, file)
    assert setup.drafter.schedule == expected
    assert (SCHEDULE_DESCRIPTION in setup.unmodelled) == (not expected)


@pytest.mark.parametrize(
    ("text", "file", "expected"),
    [
        (VLLM, None, (None, None, False)),
        (VLLM + "--max-cudagraph-capture-size 640", None, (640, None, False)),
        (VLLM + "-cc.max_decode_cudagraph_capture_tokens 9000", None, (9000, None, False)),
        (VLLM + "--cudagraph-capture-sizes 1 8 32 --port 80", None, (32, None, True)),
        (VLLM + """-cc '{"cudagraph_capture_sizes": [1, 64]}'""", None, (64, None, True)),
        (SGLANG + "--cuda-graph-max-bs 16", None, (None, 16, False)),
        (SGLANG + "--cuda-graph-bs 1 2 24", None, (None, 24, True)),
        (TRTLLM, "max_seq_len: 9", (None, 32, False)),
        (TRTLLM, "cuda_graph_config: {batch_sizes: [1, 2, 8]}", (None, 2, True)),
        (TRTLLM, "cuda_graph_config: {batch_sizes: [1, 8], enable_padding: true}", (None, 8, True)),
    ],
)
def test_graph_limits(text, file, expected):
    setup = parse_setup(text, file)
    assert (setup.graph_tokens, setup.graph_requests, setup.has_fixed_graphs) == expected


@pytest.mark.parametrize(
    ("engine", "text", "file", "expected"),
    [
        ("sglang", SGLANG + "--cuda-graph-max-bs 16", "", 64),
        ("sglang", SGLANG + "--cuda-graph-max-bs 96", "", 96),
        ("sglang", SGLANG + "--cuda-graph-bs 1 2", "", 2),
        ("trtllm", TRTLLM, "max_seq_len: 9", 64),
        ("trtllm", TRTLLM, "cuda_graph_config: {max_batch_size: 96}", 96),
    ],
)
def test_floors_raise_graph_requests_unless_fixed(engine, text, file, expected):
    launch = get_recommendation(MODEL, engine=engine, concurrency=64).launch
    written = CommandText.from_argv(launch.command, launch.files).server
    command = CommandText(text, {"f": file})
    result = apply_edits(
        command, list(required_edits.build_minimum_limit_edits(command.server, written, 64))
    )
    assert result.server.setup.graph_requests == expected
