"""The Co-design page, and the current value of a what-if."""

import re

from draftwise.web.formatting import format_number
from tests.page.page_helpers import get_inner_html, get_page, get_text

CASE = {"model": "Qwen/Qwen3-32B", "gpu": "h200-sxm"}


def test_page_shows_scores_of_api(client):
    page = client.get("/pages/codesign", params=CASE | {"kv_heads": "2,5,8", "layers": "32,64"})
    space = {"kv_heads": [2, 5, 8], "layers": [32, 64]}
    designs = client.post("/codesign", json=CASE | {"design_space": space}).json()["designs"]
    expected = [
        format_number(design[score]["tokens_per_s_per_gpu"]) if design[score] else "–"
        for score in ("baseline_score", "score")
        for design in designs
    ]
    assert re.findall(r'<td class="shade-[^>]*>([^<]*)', page.text) == expected
    assert get_inner_html(page, "frontiers").count('<polyline class="curve') == 4


def test_what_if_at_shown_vocabulary_changes_nothing(client):
    def get_rows(size):
        page = get_page(client, **CASE, drafter_vocab_size=size)
        rows = re.findall(
            r'<th scope="row">(.*?)</th>(.*?)</tr>', get_inner_html(page, "what-ifs"), re.S
        )
        return get_text(page, "what-ifs"), [
            re.findall(r'"Speedup">([^<]*)', row) for _, row in rows
        ]

    text, (unchanged, changed) = get_rows("151936")
    assert "32,000 → 151,936" in text
    assert unchanged != changed
    _, (unchanged, changed) = get_rows("32000")
    assert unchanged == changed
