"""Request the page, and extract elements from its HTML."""

import re
from html import unescape

from draftwise.web.formatting import remove_headline

CASE = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm", "concurrency": "16"}
BODY = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm", "workload": {"concurrency": 16}}


def get_page(client, **fields):
    return client.get("/", params=CASE | fields)


def submit_form(client, **fields):
    return client.post("/", data=CASE | fields)


def get_inner_html(page, element_id):
    """Return the HTML inside `element_id`, which must not nest an element of the same tag."""
    match = re.search(rf'<(\w+)[^>]* id="{element_id}"[^>]*>(.*?)</\1>', page.text, re.S)
    assert match, f"The page has no {element_id}."
    return match[2]


def get_raw_text(page, element_id):
    return unescape(get_inner_html(page, element_id))


def get_text(page, element_id):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", get_inner_html(page, element_id))).split())


def list_invalid_fields(page):
    return re.findall(r'name="(\w+)" aria-invalid', page.text)


def list_warnings(html):
    """Return the (code, severity) of each warning in `html`."""
    matches = re.findall(r'class="severity-(\w+)" data-code="(\w+)"', html)
    return [(code, severity) for severity, code in matches]


def format_verdict(answer):
    """Return the text that `#verdict` should have for a part of an API answer."""
    return f"{answer['headline']} {remove_headline(answer['summary'], answer['headline'])}"
