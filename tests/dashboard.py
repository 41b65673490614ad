"""Start the dashboard for a browser test, and wait for its pages."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import FilePayload, Locator, Page, expect

PATIENCE_MS = 120_000  # a job that imports torch can take a minute on a busy machine
MARKUP = "**b** <img src=x> <b>c</b> :smile: [a](b) www.a.test %{x} #000001"
_APP = Path(__file__).parents[1] / "app.py"


@dataclass(frozen=True)
class Dashboard:
    url: str
    home: Path
    pid: int

    def open(self, page: Page, name: str = "", **parameters: object) -> None:
        """The first page, the verdict, has no name."""
        page.goto(f"{self.url}/{name}?{urlencode(parameters)}")
        settle(page)


@contextmanager
def serving(home: Path, app: Path = _APP, **environment: str) -> Iterator[Dashboard]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "streamlit", "run", str(app), f"--server.port={port}"]
    variables = {**os.environ, "UNLEARNSCOPE_HOME": str(home), "OMP_NUM_THREADS": "1"}
    variables |= {"STREAMLIT_SERVER_HEADLESS": "true", **environment}
    variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(home / "no-hub")}  # a preview fetches nothing
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every server and job compiles all its imports anew
    with subprocess.Popen(command, env=variables) as server:
        try:
            _wait_for(server, port)
            yield Dashboard(f"http://127.0.0.1:{port}", home, server.pid)
        finally:
            server.terminate()


def settle(page: Page) -> None:
    """Wait until the page has been drawn, and check that it did not fail."""
    expect(page.locator("h1, [data-testid=stException]").first).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
    assert page.get_by_test_id("stException").count() == 0


def go_to(page: Page, name: str) -> None:
    page.locator(".st-key-menu").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_have_text(name)
    settle(page)


def entries(page: Page) -> int:
    return page.evaluate("history.length")


def step(page: Page, action: Callable[[], None], **expected: str) -> None:
    """Do it, and check that it made one entry in the history, which holds the parameters."""
    count, before = entries(page), page.url
    action()
    page.wait_for_url(lambda _: page.url != before and expected.items() <= parameters(page).items())
    settle(page)
    assert entries(page) == count + 1


def stand_still(page: Page) -> None:
    """A page being drawn, or an expander unfolding, scrolls. That closes a list, and moves a click's aim."""
    settle(page)
    expect(page.locator('details[style*="overflow"]')).to_have_count(0)


def choose(page: Page, label: str, option: str) -> None:
    stand_still(page)
    field = page.get_by_role("combobox", name=label)
    field.evaluate("field => field.scrollIntoView({block: 'center'})")  # as a click at the edge scrolls too
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    field.click()
    page.get_by_role("option", name=option, exact=True).click()


def plot(within: Locator) -> Locator:
    """A Plotly figure, once it is drawn."""
    figure = within.locator(".js-plotly-plot")
    expect(figure).to_have_count(1)  # during a redraw the old one stands beside the new
    expect(figure.locator(".nsewdrag").first).to_be_visible()
    return figure


def pixel(figure: Locator, x: float, y: float, panel: int = 0) -> tuple[float, float]:
    """Where on the screen a place in a panel of a Plotly figure is."""
    script = """(figure, [x, y, axis]) => {
        const box = figure.getBoundingClientRect(), layout = figure._fullLayout;
        const xaxis = layout[`xaxis${axis}`], yaxis = layout[`yaxis${axis}`];
        return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
    }"""
    return tuple(figure.evaluate(script, [float(x), float(y), panel + 1 if panel else ""]))


def click_head(page: Page, layer: int, head: int, panel: int = 0) -> None:
    figure = plot(exhibit(page, "heads"))
    page.mouse.move(*pixel(figure, layer, head, panel))
    expect(figure.locator(".hovertext")).to_contain_text(f"Layer {layer}, head {head}")
    # Plotly takes a press soon after the last for a double click, which resets the zoom and selects nothing.
    rested = "figure => Date.now() - figure._mouseDownTime > figure._context.doubleClickDelay"
    page.wait_for_function(rested, arg=figure.element_handle())
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("heading", name=f"Layer {layer}, head {head}", exact=True)).to_be_visible()
    settle(page)


def fill(page: Page, label: str, text: object) -> None:
    field = page.get_by_label(label, exact=True)
    field.fill(str(text))
    field.press("Control+Enter" if field.evaluate("field => field.tagName") == "TEXTAREA" else "Enter")


def upload(page: Page, name: str, content: bytes) -> None:
    file: FilePayload = {"name": name, "mimeType": "text/plain", "buffer": content}
    box = page.locator("input[type=file]")
    expect(box).to_have_count(1)  # one that was just emptied lingers until the page is drawn
    box.set_input_files(file)


def clear_forms(page: Page, dashboard: Dashboard) -> None:
    """A dashboard keeps its Run form, and tests share dashboards."""
    dashboard.open(page, "run", kind="file")
    fill(page, "Study file", "to-be-cleared")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("to-be-cleared")
    page.get_by_role("button", name="Clear the forms").click()
    expect(page.get_by_text("Give the path of a study file")).to_be_visible()
    settle(page)


def study_text(page: Page) -> Locator:
    """The study file that the Run form shows."""
    return page.locator(".st-key-study-file code")


def parameters(page: Page) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(page.url).query))


def exhibit(page: Page, name: str) -> Locator:
    """The first exhibit whose name begins so."""
    return page.locator(f'[class*="st-key-exhibit-{name}"]').first


def rows(within: Locator) -> dict[str, list[str]]:
    """A table's rows, by their first cell."""
    expect(within.locator("tbody tr").first).to_be_visible()
    cells = within.locator("tbody tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.innerText))"
    )
    return {first: others for first, *others in cells}


def _wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError("The dashboard did not start.")
