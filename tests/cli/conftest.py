import pytest


@pytest.fixture(autouse=True)
def _isolated_settings(monkeypatch, tmp_path, database_url):
    """Isolate each test from the developer's database, API key and working directory."""
    monkeypatch.setenv("DRAFTWISE_DATABASE_URL", database_url)
    monkeypatch.delenv("DRAFTWISE_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
