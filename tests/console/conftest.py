import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.console import Browser

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def chromium():
    """For one module, since Playwright keeps an event loop running in this thread, and commands need their own."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install chromium")
    flags = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=flags)
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium):
    browser = Browser(chromium)
    yield browser
    browser.close()
