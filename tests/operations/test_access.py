import pytest

from draftwise.api.guards.access import is_write
from draftwise.cli.commands.serve import is_loopback
from tests.operations.common import GPU, MINIMAL_REQUEST, create_test_client, parse_problem


def build_auth_header(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('access') / 'draftwise.db'}"


@pytest.fixture(scope="module")
def keyless(url):
    with create_test_client(url) as test_client:
        yield test_client


@pytest.fixture(scope="module")
def keyed(url):
    with create_test_client(
        url, api_keys="first-key, second-key", on_loopback=False
    ) as test_client:
        yield test_client


def test_only_read_routes_accept_post_without_key(keyed):
    paths = keyed.get("/openapi.json").json()["paths"]
    non_get_routes = [(method, path) for path in paths for method in paths[path] if method != "get"]
    allowed_paths = {
        path
        for method, path in non_get_routes
        if keyed.request(method, path, json={}).status_code != 401
    }
    assert allowed_paths == {
        "/recommend",
        "/timings",
        "/sweep",
        "/simulate",
        "/replay",
        "/codesign",
        "/training",
    }


@pytest.mark.parametrize(
    "headers",
    [
        {},
        build_auth_header("first"),
        build_auth_header("first-key,second-key"),
        {"Authorization": "Basic first-key"},
    ],
)
def test_missing_or_wrong_key_returns_401(keyed, headers):
    response = keyed.put("/gpus/refused", json=GPU, headers=headers)
    assert parse_problem(response) == (401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"
    assert "first" not in response.text
    assert keyed.get("/gpus/refused").status_code == 404


@pytest.mark.parametrize("key", ["first-key", "second-key"])
def test_any_key_writes_through_reverse_proxy(keyed, key):
    proxied = {"Host": "draftwise.internal", "Origin": "https://draftwise.example"}
    assert (
        keyed.put(f"/gpus/{key}", json=GPU, headers=build_auth_header(key) | proxied).status_code
        == 201
    )


def test_reads_need_key_exempts_probes_and_docs(url):
    with create_test_client(url, api_keys="a-key", reads_need_key=True) as private:
        for path in ("/", "/gpus", "/observations", "/metrics"):
            assert private.get(path).status_code == 401
            assert private.get(path, headers=build_auth_header("a-key")).status_code == 200
        assert private.post("/recommend", json=MINIMAL_REQUEST).status_code == 401
        for path in (
            "/healthz",
            "/readyz",
            "/docs",
            "/docs/assets/swagger-ui.css",
            "/openapi.json",
        ):
            assert private.get(path).status_code == 200


def test_openapi_declares_key_on_writes(keyless):
    writes = [
        operation
        for path, operations in keyless.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if is_write(method.upper(), path)
    ]
    assert writes
    for operation in writes:
        assert {"key": []} in operation["security"]
        assert {"401", "403", "503"} <= set(operation["responses"])


@pytest.mark.parametrize(
    ("host", "loopback"),
    [
        ("127.0.0.1", True),
        ("localhost", True),
        ("::1", True),
        ("0.0.0.0", False),
        ("::", False),
        ("", False),
    ],
)
def test_is_loopback(host, loopback):
    assert is_loopback(host) == loopback


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Referer": "https://other.example/127.0.0.1:8000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {
            "Host": "rebound.example:8000",
            "Origin": "http://rebound.example:8000",
            "Sec-Fetch-Site": "same-origin",
        },
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "[broken"},
    ],
    ids=str,
)
def test_cross_origin_write_without_keys_returns_403(keyless, headers):
    assert parse_problem(keyless.put("/gpus/planted", json=GPU, headers=headers)) == (
        403,
        "foreign-origin",
    )
    assert keyless.get("/gpus/planted").status_code == 404


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", None])
def test_simple_request_content_type_returns_400(keyless, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    assert parse_problem(keyless.post("/observations", content=b"{}", headers=headers)) == (
        400,
        "malformed-body",
    )


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "[::1]:8000"},
        {
            "Host": "localhost:9000",
            "Origin": "http://localhost:9000",
            "Sec-Fetch-Site": "same-origin",
        },
    ],
    ids=["curl", "ipv6", "swagger-ui-through-a-tunnel"],
)
def test_local_callers_write_without_keys(keyless, headers):
    assert keyless.put("/gpus/local", json=GPU, headers=headers).is_success


@pytest.mark.parametrize("host", ["rebound.example:8000", "127.0.0.1.rebound.example", "[broken"])
def test_keyless_loopback_read_with_foreign_host_returns_403(keyless, host):
    headers = {"Host": host}
    responses = [keyless.get(path, headers=headers) for path in ("/", "/observations", "/metrics")]
    responses.append(keyless.post("/recommend", json=MINIMAL_REQUEST, headers=headers))
    assert {parse_problem(response) for response in responses} == {(403, "foreign-origin")}
    assert "DRAFTWISE_ALLOWED_HOSTS" in responses[0].json()["detail"]
    assert keyless.get("/healthz", headers=headers).is_success


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:8000", "[::1]:8000"])
def test_local_callers_read_without_keys(keyless, host):
    assert keyless.get("/gpus", headers={"Host": host}).is_success


def test_proxy_host_is_allowed_by_setting_or_keys(url, keyed):
    proxied = {"Host": "Advice.Example:443"}
    assert keyed.get("/gpus", headers=proxied).is_success
    with create_test_client(url, allowed_hosts="other.example, advice.example") as client:
        assert client.get("/gpus", headers=proxied).is_success
        assert client.put("/gpus/proxied", json=GPU, headers=proxied).status_code == 403
    with create_test_client(url, on_loopback=False) as client:
        assert client.get("/gpus", headers=proxied).is_success
