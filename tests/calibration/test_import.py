"""`draftwise calibrate import`, and the files that it reads."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from draftwise.cli import app
from draftwise.core.errors import InvalidInputError
from draftwise.formats.samples_csv import read_samples_csv
from tests.calibration.synthetic_samples import (
    build_gemm_kernels,
    build_scaled_samples,
    post_calibration,
    post_timings,
)

SAMPLE = {"kernel": "gemm", "dtype": "bf16", "m": 64, "n": 4096, "k": 4096, "latency_us": 1234.5}
HEADER = "kernel,dtype,m,n,k,latency_us\n"


@pytest.fixture
def run_import(database_url):
    def invoke(*arguments, key="secret"):
        environment = {"DRAFTWISE_DATABASE_URL": database_url, "DRAFTWISE_API_KEY": key}
        return CliRunner().invoke(
            app, ["calibrate", "import", *map(str, arguments)], env=environment
        )

    return invoke


@pytest.fixture(scope="module")
def authenticated_url(start_service):
    return start_service(api_keys="secret")


@pytest.fixture
def samples(client):
    return build_scaled_samples(client, 1.3, build_gemm_kernels())


def format_csv(samples):
    return HEADER + "".join(",".join(map(str, sample.values())) + "\n" for sample in samples)


@pytest.mark.parametrize(
    "text",
    [
        "May\r\n\r\nKernel,Dtype,M,N,K,Latency"
        " (µs),Notes,\r\nGEMM,BF16,64,4096,4096,1234.5,warm,\r\n,,,,,,,\r\n",
        "sep=;\nkernel;dtype;m;n;k;latency_us\ngemm;bf16;64;4.096;4.096;1.234,5\n",
        'kernel,dtype,m,n,k,latency_us\ngemm,bfloat16,64.0,"4,096","4,096","1,234.50"\n',
        "latency_ms\tkernel\tdtype\tm\tn\tk\tbatch\n1,2345\tgemm\tbf16\t64\t4\u202f096\t4096\t\n",
        HEADER + "# a note\n gemm , bf16 ,64,4096,4096,1.2345E+03\nTotal,,64,,,1234.5",
    ],
)
def test_csv_spreadsheet_dialects(text):
    assert read_samples_csv(text).samples == [SAMPLE]


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        (
            "kernel;dtype;m;n;k;latency_us\ngemm;bf16;1;2;3;1.234\n",
            "Line 2: latency_us is 1.234, where the mark",
        ),
        (HEADER + "gemm,bf16,1,2,3,12,5\n", "Line 2 has more cells"),
        (HEADER + "gemm,bf16,1,2,3,#DIV/0!\n", "Line 2: latency_us is '#DIV/0!'"),
        (HEADER + "\n,bf16,1,2,3,4\n", "Line 3: kernel is ''"),
        ("kernel,dtype,m,n,k,latency\n", "named for its unit"),
        ("kernel,dtype,m,n,k,Latency (?s)\n", "unit cannot be read"),
        ("kernel,query_token,latency_us\n", "Rename it to query_tokens"),
        ("gemm,bf16,1,2,3,4\n", "no header row"),
        (HEADER, "no samples"),
    ],
)
def test_invalid_csv_error_names_line(text, fragment):
    with pytest.raises(InvalidInputError, match=fragment):
        read_samples_csv(text)


def test_cp1252_microsecond_header_is_rejected(run_import, samples, tmp_path):
    text = format_csv(samples).replace("latency_us", "Latency (µs)")
    (tmp_path / "a.csv").write_text(text, encoding="cp1252")
    result = run_import(tmp_path / "a.csv", "--gpu", "h100-pcie")
    assert result.exit_code == 2
    assert "unit cannot be read because the file is not saved as UTF-8" in result.stderr


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_ignored_columns_are_named(run_import, samples, tmp_path, isolated_client, options):
    header, *rows = format_csv(samples).splitlines()
    lines = [f"{header},q_len,Empty", *(f"{row},4," for row in rows)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    result = run_import(tmp_path / "a.csv", "--gpu", "h100-pcie", *options)
    assert result.exit_code == 0
    assert "These columns are ignored: 'q_len'." in result.output


def test_csv_and_json_samples_are_duplicates(run_import, samples, tmp_path, isolated_client):
    samples = [sample | {"latency_us": round(sample["latency_us"], 2)} for sample in samples]
    (tmp_path / "a.csv").write_text(format_csv(samples), encoding="utf-16")
    record = {
        "gpu": "NVIDIA H100 80GB HBM3",
        "samples": samples,
        "environment": {"device_type": "cuda"},
    }
    (tmp_path / "a.json").write_text(json.dumps(record))
    first = run_import(tmp_path / "a.csv", "--gpu", "h100")
    second = json.loads(run_import(tmp_path / "a.json", "--json").stdout)
    assert second["repeat"]
    assert f"Calibration {second['id']} (active)" in first.stdout
    isolated_client.app.state.store.refresh()
    assert post_timings(isolated_client, build_gemm_kernels())["evidence"]["calibrations"] == [
        second["id"]
    ]


def test_table_directory_uploads_with_api_key(run_import, samples, tmp_path, authenticated_url):
    rows = [
        item | {"gemm_dtype": "bfloat16", "latency": item["latency_us"] / 1000} for item in samples
    ]
    for system in ("h100_sxm", "l40s"):
        (directory := tmp_path / "data" / system / "gemm" / "vllm" / "0.24.0").mkdir(parents=True)
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(rows), directory / "gemm_perf.parquet"
        )
    answer = json.loads(
        run_import(tmp_path / "data", "--gpu", "H100", "--url", authenticated_url, "--json").stdout
    )
    assert answer["kernels"][0]["errors_before"]["median"] == pytest.approx(1 - 1 / 1.3, abs=1e-3)
    assert "Choose one with --system" in run_import(tmp_path / "data", "--gpu", "b200").stderr
    for url_options in ([], ["--url", authenticated_url]):
        unknown = run_import(tmp_path / "data", "--gpu", "h1000", *url_options)
        assert (unknown.exit_code, "Did you mean" in unknown.stderr) == (2, True)


def test_exit_codes_for_bad_samples_and_bad_key(run_import, samples, tmp_path, authenticated_url):
    samples[3]["latency_us"] = 0.02
    (tmp_path / "a.csv").write_text(format_csv(samples))
    arguments = (tmp_path / "a.csv", "--gpu", "h100", "--url", authenticated_url)
    bad, unauthorized = run_import(*arguments), run_import(*arguments, key="wrong")
    assert (bad.exit_code, "line 5 (gemm bf16)" in bad.stderr) == (2, True)
    assert (unauthorized.exit_code, "DRAFTWISE_API_KEY" in unauthorized.stderr) == (3, True)


def test_export_keeps_id_locally_and_remotely(
    run_import, samples, tmp_path, authenticated_url, isolated_client
):
    id = post_calibration(isolated_client, samples, "h100-pcie")["id"]
    (tmp_path / "export.json").write_bytes(
        isolated_client.get(f"/calibrations/{id}/export").content
    )
    answers = [
        json.loads(run_import(tmp_path / "export.json", "--json", *url_options).stdout)
        for url_options in ([], ["--url", authenticated_url])
    ]
    assert [(item["id"], item["repeat"]) for item in answers] == [(id, True), (id, False)]


@pytest.mark.parametrize(
    ("change", "options", "fragment"),
    [
        (
            {"latency_us": 0.02},
            ["--gpu", "h100"],
            "allows: line 5. line 5 (gemm bf16) took 0.02 µs",
        ),
        ({"m": 0}, ["--gpu", "h100"], "line 5, m: This should be greater"),
        ({}, [], "with --gpu"),
        ({}, ["--gpu", "h1000"], "Did you mean"),
        ({}, ["--gpu", "h100", "--engine", "tgi"], "Set --engine"),
        ({}, ["--gpu", "h100", "--url", "no-scheme"], "Cannot use --url"),
    ],
)
def test_import_error_is_one_line_with_location(
    run_import, samples, tmp_path, change, options, fragment
):
    samples[3] |= change
    (tmp_path / "a.csv").write_text(format_csv(samples))
    result = run_import(tmp_path / "a.csv", *options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert fragment in result.stderr
