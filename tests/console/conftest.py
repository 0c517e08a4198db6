import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import reviewing
from support.clocks import PATIENCE
from support.console import Browser, Visitor

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its batches end up in the inbox. A module that needs another project has a `server` of its own."""
    with reviewing.served(tmp_path_factory.mktemp("reviewing") / "project") as server:
        yield server


@pytest.fixture
def ana(server):
    return Visitor(server, "reviewer", name="ana")


@pytest.fixture
def ben(server):
    return Visitor(server, "reviewer", name="ben")


@pytest.fixture
def admin(server):
    return Visitor(server, "admin")


UNWANTED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,"  # hidden pages that each window would load, at a second a test
    # Those that Playwright switches off, since this list replaces its own.
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,"
    "LensOverlay,MediaRouter,PaintHolding,SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning,AimEnabled,"
    "AvoidCorsURLLoaderRestartOnRedirect,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch"
)


@pytest.fixture(scope="module")
def chromium():
    """For one module, since Playwright keeps an event loop running in this thread, and commands need their own."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install chromium")
    flags = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=program, args=[*flags, f"--disable-features={UNWANTED_FEATURES}"]
        )
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium):
    browser = Browser(chromium)
    yield browser
    browser.close()
