"""Settings that change speed are read, priced, printed and kept by an edit."""

import json

import pytest

from draftwise.advisor.command.observed import resolve_observation_command
from draftwise.advisor.observe import build_observation
from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.cli.text.alternatives import format_alternatives
from draftwise.core.errors import InvalidInputError
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest
from draftwise.web.answers.alternatives import build_alternative_links
from draftwise.web.form.body import build_body, parse_values
from draftwise.web.form.form import Form, decode_parameters
from draftwise.web.jobs import JOBS
from tests.decisions.answers import get_recommendation, read_input

MODEL, MTP_MODEL = "Qwen/Qwen3-8B", "Qwen/Qwen3.5-27B"
LAYERS, HIDDEN_SIZE, VOCAB_SIZE = 36, 5120, 248_320
"""The layers of `MODEL`, and the output head of `MTP_MODEL`."""
VLLM, TRTLLM = f"vllm serve {MODEL} ", f"trtllm-serve {MODEL} --config c.yaml"
SGLANG = f"python -m sglang.launch_server --model-path {MODEL} "
DSPARK = {"method": "dspark", "checkpoint": "deepseek-ai/dspark_qwen3_8b_block7"}
EAGLE3 = {"method": "eagle3", "checkpoint": "RedHatAI/Qwen3-8B-speculator.eagle3"}


def build_body_for(deployment=None, *, concurrency=8, **fields):
    workload = {"concurrency": concurrency}
    return {"gpu": "h100-sxm", "deployment": deployment or {}, "workload": workload} | fields


def predict(deployment=None, *, model=MODEL, drafter=EAGLE3, **fields):
    return get_recommendation(build_body_for(deployment, model=model, drafters=[drafter], **fields))


def assess(command, config=None, deployment=None, **fields):
    files = {"c.yaml": config} if config else None
    return get_recommendation(
        build_body_for(deployment, command=command, command_files=files, **fields)
    )


def list_unmodelled(answer):
    return [w.message for w in answer.warnings if w.code == "command_not_modelled"]


def build_speculative_flag(**config):
    return f"--speculative-config '{json.dumps({'num_speculative_tokens': 3} | config)}'"


EAGER_COMMANDS = [
    (VLLM + "--enforce-eager", None),
    (f"vllm serve -O0 {MODEL}", None),
    (VLLM + "-O 0", None),
    (VLLM + "--optimization-level=0", None),
    (VLLM + "-cc.cudagraph_mode NONE", None),
    (SGLANG + "--disable-cuda-graph", None),
    (SGLANG + "--disable-decode-cuda-graph --disable-prefill-cuda-graph", None),
    (SGLANG + "--cuda-graph-backend-decode disabled", None),
    (TRTLLM, "cuda_graph_config: null\n"),
]
SLOW_COMMANDS = [
    *((command, config, "enforce_eager", True, False) for command, config in EAGER_COMMANDS),
    (VLLM + "--no-async-scheduling", None, "overlap_scheduling", False, True),
    (SGLANG + "--disable-overlap-schedule", None, "overlap_scheduling", False, True),
    (TRTLLM, "disable_overlap_scheduler: true\n", "overlap_scheduling", False, True),
    (VLLM + "--dtype float32", None, "weight_dtype", "fp32", "bf16"),
    (SGLANG + "--dtype float", None, "weight_dtype", "fp32", "bf16"),
    (TRTLLM, "dtype: float32\n", "weight_dtype", "fp32", "bf16"),
]


def assess_edited(answer, config=None):
    config = answer.launch.files.get("c.yaml", config)
    return assess(answer.launch.edited, config, drafters=[EAGLE3])


@pytest.mark.parametrize(("command", "config", "field", "value", "default"), SLOW_COMMANDS)
def test_setting_is_read_and_edited_only_on_request(command, config, field, value, default):
    slow = assess(command, config, drafters=[EAGLE3])
    fast = assess(command, config, {field: default}, drafters=[EAGLE3])
    assert fast.baseline.tpot_ms < slow.baseline.tpot_ms
    assert not list_unmodelled(slow)
    for answer, expected in ((slow, value), (fast, default)):
        edited = assess_edited(answer, config)
        assert getattr(edited.deployment, field) == expected
        assert edited.recommendation.tpot_ms == pytest.approx(answer.recommendation.tpot_ms)


@pytest.mark.parametrize("command", [VLLM, SGLANG])
def test_requested_settings_are_added_to_command(command):
    fields = {"enforce_eager": True, "overlap_scheduling": False, "weight_dtype": "fp32"}
    edited = assess_edited(assess(command, deployment=fields, drafters=[EAGLE3]))
    assert edited.deployment.model_dump(include=set(fields)) == fields


@pytest.mark.parametrize("flags", ["-O3", "-O0 -cc.cudagraph_mode FULL", "--no-enforce-eager"])
def test_command_with_graphs_is_not_eager(flags):
    assert not assess(VLLM + flags, drafters=[EAGLE3]).deployment.enforce_eager


def test_eager_step_is_bounded_by_layer_launches():
    overheads = load_builtin_catalog().get_engine_profile("vllm").overheads
    drafter = EAGLE3 | {"draft_lengths": [3]}
    eager, normal = predict({"enforce_eager": True}, drafter=drafter), predict(drafter=drafter)
    launch_ms = 1e3 * overheads.attention_layer_launch_s
    assert LAYERS * launch_ms < eager.baseline.step_ms < LAYERS * launch_ms + 2
    assert eager.recommendation.draft_ms > max(3 * launch_ms, normal.recommendation.draft_ms)
    assert eager.baseline.kv_cache_gib > normal.baseline.kv_cache_gib
    assert "past_graph_limit" not in {warning.code for warning in eager.warnings}


def test_eager_mode_has_alternative_only_where_it_costs_ten_percent():
    eager = predict({"enforce_eager": True})
    (alternative,) = eager.alternatives
    gain = eager.recommendation.tpot_ms / predict().recommendation.tpot_ms
    assert not alternative.deployment.enforce_eager
    assert alternative.speedup_over_recommendation == pytest.approx(gain)
    assert "--no-enforce-eager" in format_alternatives(eager)[-1]
    form = Form(
        JOBS["recommend"].layout, {"model": MODEL, "gpu": "h100-sxm", "enforce_eager": "true"}
    )
    (link,) = build_alternative_links(form, eager)
    applied = Form(form.layout, decode_parameters(link.url.partition("?")[2].encode()))
    for inputs, expected in ((form, True), (applied, False)):
        request = RecommendRequest.model_validate(build_body(inputs, parse_values(inputs)))
        assert request.deployment.enforce_eager is expected
    memory_bound = predict({"enforce_eager": True}, gpu="l4", concurrency=1)
    assert all(other.deployment.enforce_eager for other in memory_bound.alternatives)


def test_step_without_overlap_waits_for_host():
    stall_ms = 1e3 * load_builtin_catalog().get_engine_profile("vllm").overheads.stalled_step_s
    step_ms = predict({"overlap_scheduling": False}).baseline.step_ms
    assert step_ms == pytest.approx(predict().baseline.step_ms + stall_ms)


def test_overlap_switch_of_old_drafter_is_removed_with_it():
    config = (
        "disable_overlap_scheduler: true\n"
        "speculative_config: {decoding_type: NGram, max_draft_len: 3}\n"
    )
    drafter = EAGLE3 | {"checkpoint": "./head", "acceptance": {"rate": 0.9}}
    answer = assess(TRTLLM, config, {"engine_version": "1.2.1"}, drafters=[drafter])
    assert (answer.recommendation.method, answer.deployment.overlap_scheduling) == ("eagle3", True)
    assert "disable_overlap_scheduler" not in answer.launch.files["c.yaml"]


def test_float32_doubles_weights_and_cache():
    wide, normal = predict({"weight_dtype": "fp32"}, concurrency=1), predict(concurrency=1)
    assert wide.model.kv_bytes_per_token == 2 * normal.model.kv_bytes_per_token
    assert wide.candidates[0].weight_bytes == 2 * normal.candidates[0].weight_bytes
    assert 1.6 < wide.baseline.step_ms / normal.baseline.step_ms < 2.3
    assert wide.deployment.attention_backend == "TRITON_ATTN"
    assert wide.alternatives[0].deployment.weight_dtype == "bf16"


@pytest.mark.parametrize(
    ("deployment", "head_bytes"),
    [
        ({"draft_head_dtype": "fp8"}, VOCAB_SIZE * HIDDEN_SIZE),
        ({"engine": "sglang", "draft_token_map": "hot.pt"}, 2 * 32_768 * HIDDEN_SIZE),
        ({"engine": "sglang", "draft_token_map": "hot_8k.pt"}, 2 * 8192 * HIDDEN_SIZE),
        (
            {"engine": "sglang", "draft_token_map": "hot_8k.pt", "draft_vocab_size": 64_000},
            2 * 64_000 * HIDDEN_SIZE,
        ),
    ],
)
def test_smaller_draft_head_saves_its_bytes_per_pass(deployment, head_bytes):
    drafter = {"method": "mtp", "draft_lengths": [3]}
    small, full = (
        predict(fields, model=MTP_MODEL, drafter=drafter, concurrency=1).candidates[0]
        for fields in (deployment, {"engine": deployment.get("engine", "vllm")})
    )
    assert small.weight_bytes - full.weight_bytes == pytest.approx(head_bytes, abs=1)
    saved_ms = 3 * (2 * VOCAB_SIZE * HIDDEN_SIZE - head_bytes) / 3.35e9
    assert full.curve[0].draft_ms - small.curve[0].draft_ms == pytest.approx(saved_ms, rel=0.25)
    loses_acceptance = small.curve[0].acceptance_length < full.curve[0].acceptance_length
    assert loses_acceptance == ("draft_token_map" in deployment)


def test_drafter_option_follows_request_in_edit():
    command = f"vllm serve {MTP_MODEL} " + build_speculative_flag(
        method="mtp", draft_lm_head_quantization="fp8"
    )
    drafters = [{"method": "mtp"}]
    for deployment, expected in (({}, "fp8"), ({"draft_head_dtype": "nvfp4"}, "nvfp4")):
        edited = assess(command, deployment=deployment, drafters=drafters).launch.edited
        assert assess(edited, drafters=drafters).deployment.draft_head_dtype == expected


def test_sglang_dspark_head_is_mxfp8_on_blackwell():
    deployment = {"engine": "sglang", "draft_head_dtype": "fp8"}
    launch = predict(deployment, drafter=DSPARK, gpu="b200").launch
    assert launch.speculative_config["speculative_dspark_lm_head_dtype"] == "mxfp8"
    assert assess(launch.shell, gpu="b200").deployment.draft_head_dtype == "fp8"


@pytest.mark.parametrize(("concurrency", "min_gain"), [(1, 1.0), (128, 1.05)])
def test_adaptive_verification_is_close_to_best_fixed_length(concurrency, min_gain):
    drafter = DSPARK | {"acceptance": {"rate": 0.7}}
    fixed, adaptive = (
        predict({"adaptive_verification": is_on}, drafter=drafter, concurrency=concurrency)
        .candidates[0]
        .curve
        for is_on in (False, True)
    )
    assert fixed[-1].tpot_ms / adaptive[-1].tpot_ms >= min_gain
    assert 0.92 < min(point.tpot_ms for point in fixed) / adaptive[-1].tpot_ms < 1.08


def test_adaptive_verification_skips_drafts_past_trained_block():
    """Drafts past the block of 7 are never accepted, so verifying 16 only costs time."""
    drafter = DSPARK | {"draft_lengths": [7, 16]}
    block, longer = (
        predict({"adaptive_verification": True}, drafter=drafter, concurrency=32)
        .candidates[0]
        .curve
    )
    assert longer.verify_ms == pytest.approx(block.verify_ms, rel=0.03)


@pytest.mark.parametrize(
    ("deployment", "field"),
    [
        ({"engine": "trtllm", "adaptive_verification": True}, "adaptive_verification"),
        ({"enforce_eager": True, "adaptive_verification": True}, "adaptive_verification"),
        ({"engine_version": "0.32", "draft_head_dtype": "fp8"}, "draft_head_dtype"),
        ({"engine": "sglang", "draft_head_dtype": "fp8"}, "draft_head_dtype"),
        ({"draft_token_map": "hot.pt"}, "draft_token_map"),
        ({"engine": "sglang", "draft_vocab_size": 9000}, "draft_vocab_size"),
        ({"kv_dtype": "fp32"}, "kv_dtype"),
    ],
)
def test_setting_that_engine_lacks_is_rejected(deployment, field):
    with pytest.raises(InvalidInputError) as error:
        predict(deployment)
    assert error.value.field == f"deployment.{field}"


def test_option_of_other_drafter_is_named_and_kept():
    flag = build_speculative_flag(
        method="eagle3", model=EAGLE3["checkpoint"], enable_adaptive_verification=True
    )
    answer = assess(VLLM + flag, drafters=[EAGLE3])
    assert "enable_adaptive_verification" in list_unmodelled(answer)[0]
    assert "enable_adaptive_verification" in answer.launch.edited


def observe(body):
    catalog = load_builtin_catalog()
    request, _ = resolve_observation_command(ObservationRequest.model_validate(body), catalog)
    return build_observation(request, catalog)


def test_eager_observation_corrects_only_eager_commands():
    body = json.loads(read_input("eager-observation.json"))
    scope = [observe(body | {"baseline": {"tpot_ms": 20}})]

    def predict_baseline_ms(command, observations):
        request = RecommendRequest.model_validate(build_body_for(command=command))
        return recommend(request, load_builtin_catalog(), observations).baseline.tpot_ms

    normal = body["command"].replace(" --enforce-eager", "")
    assert predict_baseline_ms(normal, scope) == predict_baseline_ms(normal, [])
    assert predict_baseline_ms(body["command"], scope) == pytest.approx(20, rel=0.03)
    assert predict_baseline_ms(body["command"], []) == pytest.approx(16, rel=0.15)


def test_adaptive_observation_does_not_update_acceptance():
    run = {"drafter": DSPARK, "draft_length": 7, "speculative": {"acceptance_length": 2.2}}
    for is_on in (False, True):
        observation = observe(build_body_for({"adaptive_verification": is_on}, model=MODEL, **run))
        assert ("acceptance" in observation.teaches) != is_on


VLLM_LOG = "INFO Initializing a V1 LLM engine (v0.35.0) with config: speculative_config=None, {}\n"
SGLANG_LOG = (
    "[2027-01-01] server_args=ServerArgs(tp_size=1, speculative_algorithm=None, {})\n"
    "[2027-01-01] KV Cache is allocated. #tokens: 90000, K size: 6.00 GB, V size: 6.00 GB\n"
)


def observe_log(log, **runs):
    baseline = {"reports": [log], "tpot_ms": 16}
    return observe(build_body_for(model=MODEL, baseline=baseline, **runs))


@pytest.mark.parametrize(
    ("log", "argument", "field", "expected"),
    [
        (VLLM_LOG, "enforce_eager=True", "enforce_eager", True),
        (VLLM_LOG, "enforce_eager=False", "enforce_eager", False),
        (VLLM_LOG, "{'cudagraph_mode': <CUDAGraphMode.NONE: 0>}", "enforce_eager", True),
        (VLLM_LOG, "dtype=torch.float32", "kv_dtype", "fp32"),
        (VLLM_LOG, "\nnon-default args: {'async_scheduling': False}", "overlap_scheduling", False),
        (SGLANG_LOG, "disable_cuda_graph=True", "enforce_eager", True),
        (SGLANG_LOG, "disable_overlap_schedule=True", "overlap_scheduling", False),
        (SGLANG_LOG, "speculative_token_map='a/hot.pt'", "draft_token_map", "a/hot.pt"),
    ],
)
def test_startup_log_sets_field_and_keeps_id(log, argument, field, expected):
    observation = observe_log(log.format(argument))
    assert getattr(observation.deployment, field) == expected
    assert observation.id == observe_log(log.format("")).id


def test_pair_with_one_eager_run_is_rejected():
    log = VLLM_LOG.replace("speculative_config=None, ", "").format("enforce_eager=True")
    run = {"drafter": EAGLE3, "draft_length": 3, "speculative": {"reports": [log], "tpot_ms": 9}}
    with pytest.raises(InvalidInputError) as error:
        observe_log(VLLM_LOG.format("enforce_eager=False"), **run)
    assert error.value.field == "baseline"
