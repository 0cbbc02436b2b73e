import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.editor import SettingEdit, apply_edits
from draftwise.formats.commands.reader import CommandText
from tests.commands.samples import (
    MODEL,
    SAMPLE_TEXTS,
    SECRET,
    convert_to_windows_text,
    load_sample,
    parse_server,
)

VLLM, SGLANG = "vllm serve m ", "python -m sglang.launch_server --model-path m "
TRTLLM = "trtllm-serve m --config c.yaml "


@pytest.mark.parametrize("encode", [str, convert_to_windows_text])
@pytest.mark.parametrize("name", SAMPLE_TEXTS)
def test_sample_settings_are_parsed(name, encode):
    server = load_sample(name, encode).server
    setup = server.setup
    assert (server.engine, setup.model) == (name.split()[0], MODEL)
    assert (setup.tensor_parallel, setup.max_context_tokens, server.unknown_fields) == (2, 8192, {})
    speculates = "ngram" in SAMPLE_TEXTS[name].lower()
    assert setup.drafter == (("ngram", None, 5, None, ()) if speculates else None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (VLLM, {"tensor_parallel": 1, "max_requests": None, "trust_remote_code": False}),
        (
            VLLM + "-tp 2 -dp 4 -ep --max-num-seqs 16",
            {"tensor_parallel": 8, "expert_parallel": 8, "max_requests": 64},
        ),
        (VLLM + "-ep --no-enable-expert-parallel -tp 2", {"expert_parallel": 1}),
        (VLLM + "-ep --disable-expert-parallel -tp 2", {"expert_parallel": 1}),
        (VLLM + "--device-memory-utilization 0.5", {"memory_fraction": 0.5}),
        (VLLM + "-tp 2 -tp 4 -pp 2", {"tensor_parallel": 4, "pipeline_and_context_size": 2}),
        (VLLM + "--max-model-len 32k", {"max_context_tokens": 32000}),
        (VLLM + "--max-model-len -1", {"max_context_tokens": None}),
        (VLLM + "--gpu-mem .85 --kv-cache-dtype fp8_e5m2", {"memory_fraction": 0.85}),
        (VLLM + """--kv-transfer-config '{"kv_role":"kv_consumer"}'""", {"role": "decode"}),
        ("vllm serve --trust-remote-code --port 1 m", {"model": "m", "trust_remote_code": True}),
        ("vllm serve --api-key a b --model m", {"model": "m"}),
        ("vllm serve --api-key a b", {"model": None}),
        ("python -m dynamo.vllm --model m --is-decode-worker", {"role": "decode"}),
        (SGLANG + "--tp 2 --dp 4", {"tensor_parallel": 2, "replicas": 4}),
        (
            SGLANG + "--tp 8 --dp 4 --enable-dp-attention --chunked-prefill-size 8192",
            {"attention_data_parallel": 4, "replicas": 1, "max_step_tokens": 2048},
        ),
        (SGLANG + "--tp 8 --moe-a2a-backend deepep", {"expert_parallel": 8}),
        (SGLANG + "--tp 8 --moe-a2a-backend none --ep 2", {"expert_parallel": 2}),
        ("```bash\n$ vllm serve m \\\n  -tp 2\n```", {"tensor_parallel": 2}),
        ("vllm serve m > log -tp 2", {"tensor_parallel": 2}),
        ("vllm serve org/mo\\\ndel", {"model": "org/model"}),
        ('A="-tp 2"; A+=" -ep"; C="vllm serve m $A"; $C', {"expert_parallel": 2}),
        ("N=2; N=4 vllm serve m -tp $N", {"tensor_parallel": 2}),
        (": ${N:=4}; vllm serve m -tp $N", {"tensor_parallel": 4}),
        ("vllm serve '$M'", {"model": "$M"}),
        (
            "echo vllm serve a; pkill -f 'vllm serve'; vllm bench serve; vllm serve m",
            {"model": "m"},
        ),
        ("docker run $OPTS -it vllm/vllm-openai m", {"model": "m"}),
    ],
)
def test_flag_semantics_match_engine(text, expected):
    setup = parse_server(text).setup
    assert {name: getattr(setup, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "config", "expected"),
    [
        (VLLM + "--spec-method mtp --spec-tokens 2", "", ("mtp", None, 2, None)),
        (
            VLLM + "-sc.model a/b-EAGLE3 -sc.num_speculative_tokens=3",
            "",
            ("eagle3", "a/b-EAGLE3", 3, None),
        ),
        (
            VLLM + """-sc.method suffix -sc '{"method": "mtp", "num_speculative_tokens": 2}'""",
            "",
            ("suffix", None, None, None),
        ),
        (
            VLLM + """--config c.yaml -sc '{"method": "deepseek_mtp"}'""",
            "speculative-config: {num_speculative_tokens: 4}",
            ("mtp", None, None, None),
        ),
        (
            SGLANG + "--speculative-algorithm EAGLE --speculative-num-steps 3",
            "",
            ("mtp", None, 3, None),
        ),
        (
            SGLANG + "--speculative-algorithm EAGLE3 --speculative-draft-model h"
            " --speculative-num-steps 3 --speculative-eagle-topk 4"
            " --speculative-num-draft-tokens 16",
            "",
            ("eagle3", "h", 15, 3),
        ),
        (SGLANG + "--speculative-algorithm NGRAM", "", ("ngram", None, 11, 11)),
        (
            SGLANG + "--speculative-algorithm DFLASH --speculative-dflash-block-size 8",
            "",
            ("dflash", None, 7, None),
        ),
        (
            TRTLLM,
            "speculative_config: {decoding_type: MTP, num_nextn_predict_layers: 3}",
            ("mtp", None, 3, None),
        ),
        (
            TRTLLM + "--set speculative_config.max_draft_len=4",
            "speculative_config: {decoding_type: Eagle, speculative_model_dir: /h}",
            ("eagle3", "/h", 4, None),
        ),
    ],
)
def test_drafter_is_parsed(text, config, expected):
    assert parse_server(text, c=config).setup.drafter == (*expected, ())


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("vllm serve m -tp $N", "$N on line 1"),
        ("vllm serve m -tp $(nproc)", "a computed value on line 1"),
        ("N=2\nvllm serve m -tp $((N * 2))", "a computed value on line 2"),
        ("vllm serve m -tp <gpus>", "a placeholder on line 1"),
        ("N=1\nif big; then N=8; else N=2; fi\nvllm serve m -tp $N", "$N on line 3"),
        ("N=1\nfor N in 2 4; do vllm serve m -tp $N; done", "$N on line 2"),
        ("N=1\nread N\nvllm serve m -tp $N", "$N on line 3"),
        ("N=2\nbash -c 'vllm serve m -tp $N'", "$N on line 2"),
        ("export N=2\ndocker run i sh -c 'vllm serve m -tp $N'", "$N on line 2"),
        ("(N=2)\nvllm serve m -tp $N", "$N on line 2"),
        ("f() { local N=2; }; f\nvllm serve m -tp $N", "$N on line 2"),
        ("N=2\n((N = 4))\nvllm serve m -tp $N", "$N on line 3"),
        ("vllm serve m -tp $HOME", "$HOME on line 1"),
    ],
)
def test_runtime_value_is_reported_as_unknown(text, source):
    assert parse_server(text).unknown_fields == {"tensor_parallel": f"{source} of the command"}


def test_default_or_conditional_value_is_assumed():
    server = parse_server("L=4096\n[ -n $E ] && L=1\nvllm serve m -tp ${N:-2} --max-model-len $L")
    assert (server.setup.tensor_parallel, server.setup.max_context_tokens) == (2, 4096)
    assert server.assumed_fields.keys() == {"tensor_parallel", "max_context_tokens"}


def test_missing_sourced_file_makes_variables_assumed():
    assert parse_server("N=2\n. ./site.env\nvllm serve m -tp $N").assumed_fields
    assert not parse_server("N=2\n. venv/bin/activate\nvllm serve m -tp $N").assumed_fields


@pytest.mark.parametrize(
    "text",
    [
        'A=(-tp 2)\nif big; then A+=(-pp 2); fi\nvllm serve m "${A[@]}"',
        'A="-tp 2"\nif big; then A="$A -pp 2"; fi\nvllm serve m $A',
        "vllm serve m -tp 2 --async-scheduling $EXTRA_ARGS",
    ],
)
def test_unknown_extra_flags_are_recorded(text):
    server = parse_server(text)
    assert (server.setup.tensor_parallel, len(server.settings.unknown_words)) == (2, 1)
    assert (
        apply_edits(CommandText(text, {}), [SettingEdit("port", 9)]).server.get_count("port") == 9
    )


def test_parsing_executes_nothing(tmp_path):
    marker = tmp_path / "ran"
    parse_server(f"touch {marker}; vllm serve $(touch {marker}) `touch {marker}` > {marker}")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("vllm/vllm-openai:v0.22.1", "0.22.1"),
        ("docker.io/lmsysorg/sglang:v0.5.13.post1-cu130", "0.5.13"),
        ("nvcr.io/nvidia/tensorrt-llm/release:1.2.0rc6", "1.2.0"),
        ("vllm/vllm-openai:latest", None),
        ("nvcr.io/nvidia/ai-dynamo/vllm-runtime:0.9.0", "0.14.1"),
        ("nvcr.io/nvidia/ai-dynamo/sglang-runtime:1.2.1-cuda13", "0.5.11"),
        ("nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.2.0-deepseek-v4-dev.2", None),
        ("registry.example:5000/ml/vllm-openai:v0.11.0@sha256:0a", "0.11.0"),
        ("registry.example/vllm:0.20.1", "0.20.1"),
        ("registry.example/vllm:2.4.1", None),
        ("lmcache/vllm-openai:v0.3.9", None),
    ],
)
def test_version_is_read_from_image(image, version):
    programs = {"sglang": "sglang serve", "tensorrt": "trtllm-serve", "vllm": "vllm serve"}
    program = next(program for name, program in programs.items() if name in image)
    assert parse_server(f"docker run {image} {program} m").engine_version == version


def test_argv_and_environment_are_extracted():
    server = parse_server(
        "export A=1; B=2; C='x y' nohup python3 -u -m sglang.launch_server --tp $B &"
    )
    assert server.argv == ["python3", "-u", "-m", "sglang.launch_server", "--tp", "2"]
    assert server.environment == {"A": "1", "C": "x y"}
    assert parse_server("vllm serve m --port $PORT").argv is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vllm serve m \\ \n  -tp 2 \\\n --api-key KEY", "line 2 of the command, a flag stands"),
        ("vllm serve m \\\n# off\n  --api-key KEY", "line 3 of the command, a flag stands"),
        ("vllm serve m --api-key 'KEY", "syntax cannot be followed"),
        ('vllm serve m -sc {"method":"KEY"}', "would not get valid JSON"),
        ("vllm serve m -tp KEY", "tensor_parallel_size must be a whole number"),
        ("vllm serve m \u2013tp 2", "not written as the engine takes it"),
        ("vllm serve m\xa0-tp\xa02", "not written as the engine takes it"),
        ("vllm serve m --Max-Model-Len 2", "not written as the engine takes it"),
        ('[\n"vllm", "serve", "m", "--max-model-len 2"]', "not written as the engine takes it"),
        ("vllm serve m --max-num KEY", "cut too short"),
        ("services:\n  a: [KEY\n", "YAML or JSON is not valid"),
        ("ollama serve KEY; bash -c --", "starts no server"),
        ("a: " + "[" * 50 + "]" * 50, "nests past 40"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "passes 20,000 values",
        ),
        ("a: &a [*a]", "no complete anchor"),
        ("A=xx\n" + "A=$A$A\n" * 60, "more than 20,000"),
        ("".join(f"f{i}() {{ f{i + 1}; f{i + 1}; }}\n" for i in range(40)) + "f0", "than 20,000"),
        ("( " * 2000 + "vllm serve m" + " )" * 2000, "nests too deeply"),
        ("cat " + "<<E " * 200, "too many here-documents"),
        ("vllm serve m &\n" * 65, "more than 64 servers"),
    ],
    ids=range(20),
)
def test_parse_error_names_cause_without_secret(text, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        _ = CommandText(text.replace("KEY", SECRET), {}).server
    assert raised.value.field == "command"
    assert SECRET not in str(raised.value)
