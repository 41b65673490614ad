"""A dashboard on a free loopback port, and Chromium to drive it."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from dashboard import MARKUP, PATIENCE_MS, Dashboard, serving
from unlearnscope.stages.finished import OpenedStudy, finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store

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


@pytest.fixture
def study(dashboard: Dashboard) -> OpenedStudy:
    return finished(StudyResults.open(Store(dashboard.home), "tiny"))


@pytest.fixture(scope="session")
def empty(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Dashboard]:
    """On a new home, which gets the example study."""
    with serving(tmp_path_factory.mktemp("empty")) as served:
        yield served


@pytest.fixture(scope="session")
def read_only(studied_home: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Dashboard]:
    """On the tiny study without its weights, marked as the example, with MARKUP as a method's name."""
    method, store = "gradient-difference", Store(tmp_path_factory.mktemp("read-only"))
    shutil.copy(studied_home / "store.duckdb", store.home)
    record = store.study("tiny")
    stages = {
        (MARKUP if owner == method else owner, slot): key for (owner, slot), key in record.stages.items()
    }
    (findings,) = store.get_many([stages["", "findings"]]).values()
    for named in (*findings.summary["checkpoints"], *findings.summary["sweep"]["points"]):
        named["name"] = named["name"].replace(method, MARKUP)
    for table in findings.tables.values():
        table.replace({"checkpoint": {method: MARKUP}}, inplace=True)
    store.put(stages["", "findings"], "findings", findings)
    record.settings["unlearn"][0]["name"] = MARKUP
    store.save_study(replace(record, stages=stages).amended(example=True))
    with serving(store.home, UNLEARNSCOPE_READ_ONLY="1") as served:
        yield served
