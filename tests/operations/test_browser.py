import pytest

from tests.chromium import CHROMIUM_FLAGS
from tests.operations.common import GPU
from tests.requirements import require_module, require_program

SUBMIT_FORM_SCRIPT = """action => {
    const form = Object.assign(document.createElement('form'),
        {action, method: 'post', enctype: 'text/plain'});
    document.body.appendChild(form).submit();
}"""
SEND_GPU_SCRIPT = """async ([method, gpu]) => {
    const headers = {'Content-Type': 'application/json'};
    return (await fetch('/gpus/from-a-page', {method, headers, body: JSON.stringify(gpu)})).status;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    with require_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


def test_swagger_authorize_button_sends_key(tab, start_service):
    url = start_service(api_keys="typed-key", reads_need_key=True)
    tab.goto(f"{url}/docs")
    tab.locator(".auth-wrapper .authorize").click()
    tab.locator(".auth-container input").fill("typed-key")
    tab.locator(".auth-btn-wrapper .authorize").click()
    tab.locator(".auth-btn-wrapper .btn-done").click()
    tab.locator("[id$='-list_gpus'] .opblock-summary-control").click()
    with tab.expect_response("**/gpus?*") as response_info:
        tab.locator("[id$='-list_gpus'] .execute").click()
    assert response_info.value.status == 200


def test_only_same_origin_pages_can_write(tab, server_url):
    tab.goto(f"{server_url}/healthz")
    assert [tab.evaluate(SEND_GPU_SCRIPT, [method, GPU]) for method in ("PUT", "DELETE")] == [
        201,
        204,
    ]
    tab.goto(f"{server_url.replace('127.0.0.1', 'localhost')}/healthz")
    with tab.expect_response("**/observations") as response_info:
        tab.evaluate(SUBMIT_FORM_SCRIPT, f"{server_url}/observations")
    assert response_info.value.status == 403
