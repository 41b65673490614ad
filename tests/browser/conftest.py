"""A dashboard on a free loopback port, and Chromium to drive it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from dashboard import PATIENCE_MS, Dashboard, serving

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1600, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture(scope="session")
def dashboard(studied_home: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Dashboard]:
    """On a copy of the tiny study, which all browser tests share and may add to."""
    with serving(shutil.copytree(studied_home, tmp_path_factory.mktemp("dashboard") / "home")) as served:
        yield served
