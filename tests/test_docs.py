"""Check the manual's figures against the service. `mkdocs build --strict` checks its links."""

import json
import re

from tests.request_builders import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def parse_json_example(page):
    return json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])


def list_missing_texts(page, expected_texts):
    return [text for text in expected_texts if text not in " ".join(page.split())]


def read_accuracy_row(label):
    """Return the error and the share of slowdowns foreseen in the generated row `label`."""
    page = (ROOT / "docs/appendix/accuracy.md").read_text(encoding="utf-8")
    cells = re.search(rf"^\| {label} \|(.*)", page, re.M)[1].split("|")
    return cells[1].strip(), cells[4].strip()


def list_readme_links():
    """Return the path and the anchor of each link into the repository."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", README)
    return [(ROOT / path, anchor) for path, anchor in links]


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_step_model_example_matches_service(client):
    page = (ROOT / "docs/method/step.md").read_text(encoding="utf-8")
    answer = client.post("/recommend", json=parse_json_example(page)).json()
    best, baseline = answer["recommendation"], answer["baseline"]
    kinds = [kind for kind in best["breakdown"] if kind != "experts_ms"]
    expected = [
        *(
            f"| {best['baseline_breakdown'][kind]:.1f} | {best['breakdown'][kind]:.1f} |"
            for kind in kinds
        ),
        *(f"| D = {rule['draft_length']} |" for rule in answer["guidelines"][:4]),
        f"or {best['decode_speedup']:.2f}.",
        f"from {baseline['tpot_ms']:.1f} ms to {best['tpot_ms']:.1f} ms, a speedup of"
        f" {best['speedup']:.2f}",
        f"The optimum is D = {best['draft_length']}.",
        "interval is {:.2f} to {:.2f}".format(*best["speedup_interval"]),
    ]
    assert list_missing_texts(page, expected) == []


def test_readme_answer_matches_service(client):
    response = client.post("/recommend", json=json.loads(re.search(r"-d '(.*?)'", README)[1]))
    answer = json.loads(response.text, parse_float=lambda text: round(float(text), 2))
    expected = parse_json_example(README)
    actual = {part: {name: answer[part][name] for name in expected[part]} for part in expected}
    assert actual == expected


def test_readme_accuracy_matches_generated_tables():
    expected = [read_accuracy_row(f"{mode}, left out") for mode in ("cold", "warm", "learn")]
    assert re.findall(r"\| (\d+\.\d%) \| (\d+\.\d%)?", README) == expected
    peer_error, _ = read_accuracy_row("aisimulate")
    error, _ = read_accuracy_row("Draftwise, warm, left out")
    assert re.findall(r"by\s(\d+\.\d%)", README) == [peer_error, error]


def test_readme_links_resolve():
    broken = [
        (path, anchor)
        for path, anchor in list_readme_links()
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken == []


def test_readme_links_to_every_page():
    assert set((ROOT / "docs").rglob("*.md")) - {path for path, _ in list_readme_links()} == set()
