import json
import re

import pytest
from playwright.sync_api import expect

from draftwise.web.jobs import JOBS
from tests.reports.synthetic import API_KEY, build_vllm_json
from tests.request_builders import CONFIG

PHONE = {"width": 360, "height": 740}
# Swagger UI resolves the whole OpenAPI document in the browser, which is slow on a busy machine.
SWAGGER_TIMEOUT_MS = 120_000
CASES = [
    "/",
    "/?model=deepseek-ai/DeepSeek-R1&gpu=b200&engine=trtllm&concurrency=64&experts=128,4096&drafter_layers=2",
    "/?model=Qwen/Qwen3-0.6B&gpu=h100&concurrency=256",
    "/?model=meta-llama/Llama-3.1-8B-Instruct&gpu=l4&concurrency=4",
    "/?model=Qwen/Qwen3-8B&gpu=h100&concurrency=64&input_tokens=16000&tensor_parallel=1",
    f"/?model={'x' * 150}&gpu=h100",
]
CLIPPED_LABELS = """() => [...document.querySelectorAll("svg text")].filter(label => {
    const box = label.getBoundingClientRect();
    return box.left < 0 || box.right > innerWidth || box.height < 10;
}).map(label => label.textContent)"""

OVERLAPPING_LABELS = """() => [...document.querySelectorAll(".frame")].flatMap(chart => {
    const marks = [...chart.querySelectorAll(".tick, .badge, .label:not(.cross, .symbol)")];
    const overlap = (a, b) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    return marks.flatMap((mark, index) => marks.slice(0, index)
        .filter(other =>
            overlap(mark.getBoundingClientRect(), other.getBoundingClientRect()))
        .map(other => [mark.textContent, other.textContent]));
})"""


def click_recommend(tab):
    tab.get_by_role("button", name="Recommend").click()


def test_form_without_javascript_redirects_to_shareable_url(open_tab):
    tab = open_tab(java_script_enabled=False)
    tab.get_by_label("Model", exact=True).fill("Qwen/Qwen3-8B")
    tab.get_by_label("Engine", exact=True).select_option("SGLang")
    tab.get_by_text("Co-design what-ifs").click()
    tab.get_by_label("KV heads").fill("2, 4")
    click_recommend(tab)
    expect(tab.locator("#what-ifs table")).to_be_in_viewport(ratio=1)
    expect(tab.locator("#what-ifs tbody tr")).to_have_count(3)
    expect(tab.locator("#launch-command")).to_contain_text("sglang")
    expect(tab.get_by_role("button", name="Copy")).to_have_count(0)
    assert open_tab(tab.url).locator("main").text_content() == tab.locator("main").text_content()


def test_invalid_field_gets_keyboard_focus(open_tab):
    tab = open_tab()
    load = tab.get_by_role("textbox", name="Concurrency")
    # The skip link, two masthead links, the jobs, two switches, model, GPU and engine come first.
    for _ in range(9 + len(JOBS)):
        tab.keyboard.press("Tab")
    expect(load).to_be_focused()
    tab.keyboard.type("lots\n")
    expect(load).to_have_accessible_description(re.compile("Give a number"))
    expect(load).to_be_focused()
    expect(load).to_have_value("lots")
    tab.keyboard.press("ControlOrMeta+a")
    tab.keyboard.type("4\n")
    expect(tab.locator("#answer")).to_contain_text("concurrency 4")
    expect(tab.locator("#answer")).to_be_focused()


def test_pasted_config_is_preserved_and_escaped(open_tab):
    name, config = (
        '"><i>new</i> & co',
        json.dumps(CONFIG | {"notes": "</textarea><i>x</i>"}, indent=2),
    )
    tab = open_tab()
    tab.get_by_role("radio", name="Config").check()
    tab.get_by_label("config.json", exact=True).fill(config)
    tab.get_by_label("Name", exact=True).fill(name)
    click_recommend(tab)
    expect(tab.locator("#answer")).to_contain_text(name)
    expect(tab.get_by_label("config.json", exact=True)).to_have_value(config)
    expect(tab.locator("i")).to_have_count(0)

    tab.get_by_role("radio", name="Catalog").check()
    expect(tab.get_by_label("config.json", exact=True)).to_be_hidden()
    tab.get_by_label("Model", exact=True).fill("Qwen/Qwen3-32B")
    click_recommend(tab)
    expect(tab.locator(".case")).to_contain_text("Qwen/Qwen3-32B")


def open_job(tab, title):
    tab.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(tab.locator("nav [aria-current]")).to_have_text(title)
    tab.wait_for_load_state()


def test_pasted_text_survives_other_jobs_back_and_reload(open_tab):
    tab = open_tab("/pages/diagnose")
    urls = []
    tab.on("request", lambda request: urls.append(request.url))
    command, report = f"vllm serve Qwen/Qwen3-8B --api-key {API_KEY}", build_vllm_json()
    trace = f"arrival_s,input_tokens,output_tokens,note\n0,900,90,{API_KEY}"
    tab.get_by_role("radio", name="Command").check()
    tab.get_by_label("Launch command").fill(command)
    tab.get_by_label("Report with speculation").fill(report)
    open_job(tab, "Trace")
    tab.get_by_label("Requests to replay").fill(trace)
    tab.reload()
    expect(tab.get_by_label("Requests to replay")).to_have_value(trace)

    open_job(tab, "Cost")
    expect(tab.locator("#carried-model")).to_have_text("your command")
    tab.get_by_label("GPUs and their prices").fill("l40s 0.9")
    tab.get_by_role("button", name="Compare costs").click()
    expect(tab.locator("#edited-command")).to_contain_text(API_KEY)
    tab.go_back()
    expect(tab.get_by_label("GPUs and their prices")).to_have_value("l40s 0.9")
    tab.go_back()
    expect(tab.get_by_label("Requests to replay")).to_have_value(trace)
    open_job(tab, "Diagnosis")
    expect(tab.get_by_label("Report with speculation")).to_have_value(report)
    expect(tab.get_by_label("Launch command")).to_have_value(command)
    assert ([url for url in urls if API_KEY in url], tab.context.cookies()) == ([], [])


def test_gpu_and_answer_are_unchanged_after_cost(open_tab):
    tab = open_tab("/?model=Qwen/Qwen3-8B&gpu=h200-sxm&concurrency=4&tensor_parallel=1")
    open_job(tab, "Cost")
    expect(tab.get_by_label("Model", exact=True)).to_have_value("Qwen/Qwen3-8B")
    expect(tab.get_by_label("GPUs per replica")).to_have_value("")
    tab.get_by_label("GPUs and their prices").fill("l40s 0.9")
    tab.get_by_role("button", name="Compare costs").click()
    expect(tab.locator("#verdict")).to_contain_text("l40s")
    tab.reload()
    expect(tab.locator("#carried-gpu")).to_have_text("h200-sxm")
    open_job(tab, "Drafter")
    expect(tab.locator(".case")).to_contain_text(re.compile("1 × h200-sxm .* concurrency 4 "))


def test_edits_after_reload_are_flagged_and_can_be_undone(open_tab):
    tab = open_tab("/?model=Qwen/Qwen3-8B&gpu=h100-sxm&concurrency=4")
    load, notice = tab.get_by_role("textbox", name="Concurrency"), tab.locator("#modified-notice")
    expect(notice).to_be_hidden()
    load.fill("9")
    tab.reload()
    expect(load).to_have_value("9")
    notice.get_by_role("button").click()
    expect(load).to_have_value("4")
    expect(notice).to_be_hidden()


def test_suggestion_is_applied_by_click_not_enter(open_tab):
    tab = open_tab("/?model=Qwen/Qwen3-8B&gpu=h100-sxm&input_tokens=8k")
    tab.get_by_label("Input tokens").fill("4k")
    tab.keyboard.press("Enter")
    tab.locator("form").get_by_role("button", name="Use 4096").click()
    expect(tab.locator(".case")).to_contain_text("4,096 tokens in, 512 out")


def test_command_from_utf16_file_is_shown_as_diff(open_tab, tmp_path):
    script = tmp_path / "serve.sh"
    script.write_text("# <i>é</i>\nvllm serve Qwen/Qwen3-8B \\\n  --port 8001\n", "utf-16")
    tab = open_tab()
    tab.get_by_role("radio", name="Command").check()
    with tab.expect_file_chooser() as chooser:
        tab.get_by_role("button", name="Open a file").first.click()
    chooser.value.set_files(script)
    expect(tab.get_by_label("Launch command")).to_have_value(re.compile("é"))
    click_recommend(tab)
    expect(tab.locator(".diff .added").last).to_contain_text("--speculative-config")
    expect(tab.locator("i")).to_have_count(0)
    assert "?" not in tab.url


def test_copy_button_writes_clipboard(open_tab):
    tab = open_tab(permissions=["clipboard-read", "clipboard-write"])
    button = tab.get_by_role("button", name="Copy: With speculation")
    button.click()
    assert (
        tab.evaluate("navigator.clipboard.readText()")
        == tab.locator("#launch-command").text_content()
    )


@pytest.mark.parametrize(
    "path", CASES, ids=["dense", "experts", "none", "crowded", "alternatives", "error"]
)
def test_phone_layout_has_no_overflow_or_label_overlap(open_tab, path):
    tab = open_tab(path, viewport=PHONE)
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert tab.evaluate(CLIPPED_LABELS) == []
    for width in (PHONE["width"], 1280):
        tab.set_viewport_size(PHONE | {"width": width})
        assert tab.evaluate(OVERLAPPING_LABELS) == []


def test_alternative_button_keeps_pasted_command(open_tab):
    tab = open_tab(
        "/?model=Qwen/Qwen3-8B&gpu=h100&concurrency=64&input_tokens=16000&tensor_parallel=1"
    )
    tab.get_by_role("radio", name="Command").check()
    tab.get_by_label("Launch command").fill("vllm serve Qwen/Qwen3-8B --port 8001")
    click_recommend(tab)
    expect(tab.locator("#assessment")).to_be_in_viewport(ratio=1)
    tab.locator("#alternatives button").first.click()
    expect(tab.get_by_label("KV cache", exact=True)).to_have_value("fp8")
    expect(tab.locator("#edited-command")).to_contain_text("--port 8001")


def test_color_scheme_sets_brightness(open_tab):
    def get_brightness(tab, css_property):
        colour = tab.evaluate(f"getComputedStyle(document.body).{css_property}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    dark, light = open_tab(color_scheme="dark"), open_tab(color_scheme="light")
    assert get_brightness(dark, "backgroundColor") < 50 < 200 < get_brightness(dark, "color")
    assert get_brightness(light, "color") < 50 < 200 < get_brightness(light, "backgroundColor")


def test_swagger_ui_executes_recommend(open_tab):
    tab = open_tab("/pages/cost")
    tab.set_default_timeout(SWAGGER_TIMEOUT_MS)
    tab.goto(tab.get_by_role("link", name="API reference").get_attribute("href"))
    operation = tab.locator(".opblock", has=tab.locator('[data-path="/recommend"]'))
    # Unlike `click`, `dispatch_event` waits for no animation frame and no scheduled navigation.
    operation.locator(".opblock-summary-control").dispatch_event("click")
    expect(operation.locator("textarea")).to_have_value(
        re.compile('"model"'), timeout=SWAGGER_TIMEOUT_MS
    )
    operation.get_by_role("button", name="Execute").dispatch_event("click")
    response = operation.locator(".live-responses-table tbody")
    assert response.locator(".response-col_status").text_content() == "200"
    expect(response).to_contain_text('"recommendation"')
