"""The Monitor page, which plots stored observations."""

import re

from tests.page.page_helpers import get_inner_html, get_text

NAME = "<b>chat"
LENGTH_BY_HOUR = {1: 2.8, 2: 2.7, 3: 2.8, 9: 1.1}
OBSERVATION = {
    "model": "Qwen/Qwen3-8B",
    "gpu": "h100",
    "scope": "production",
    "deployment_name": NAME,
    "workload": {"concurrency": 64},
    "drafter": {"method": "eagle3"},
    "draft_length": 3,
}


def test_chart_marks_length_below_break_even_and_breaks_at_gap(isolated_client):
    for hour, length in LENGTH_BY_HOUR.items():
        run = {"acceptance_length": length}
        body = OBSERVATION | {"speculative": run, "observed_at": f"2025-01-01T0{hour}:00:00Z"}
        assert isolated_client.post("/observations", json=body).status_code == 201
    page = isolated_client.get("/pages/monitor?scope=production")
    chart = get_inner_html(page, "history-1")
    assert re.findall(r'class="dot (\w+)"', chart) == ["lead", "lead", "lead", "ring"]
    segments = re.findall(r'class="curve lead" points="(.*?)"', chart)
    assert [len(points.split()) for points in segments] == [3, 1]
    assert NAME not in page.text
    (history,) = isolated_client.get("/observations/history?scope=production").json()["items"]
    break_even = history["points"][-1]["break_even_acceptance_length"]
    assert f"{break_even:.2f}" in get_text(page, "latest-1")
    assert 'id="no-history"' in isolated_client.get("/pages/monitor?deployment_name=code").text
