"""Time a slider's refit against scikit-learn, and warm page changes against first ones, on the example study.

python experiments/responsiveness.py
"""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, sync_playwright
from speed.ablation import example_traces, with_scikit_learn

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.malto import malto
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import install_example

TEXTS, ROUNDS = 1000, 5
PAGES = (
    "People",
    "Where",
    "Sweep",
    "Heads",
    "Ablations",
    "Scores",
    "Compare",
    "Lab",
    "Present",
    "Data",
    "Run",
    "Verdict",
)
# Runs in the browser, so that the driver's own polling is not timed.
CHANGE_PAGE = """title => new Promise(done => {
    const started = performance.now(), find = query => document.querySelector(query);
    [...document.querySelectorAll('.st-key-menu a')]
        .find(link => link.textContent.endsWith(title)).click();
    const poll = () => find('h1')?.innerText === title && !find('[data-testid=stSkeleton]')
        && find('[data-testid=stApp]').dataset.testScriptState === 'notRunning'
        ? done((performance.now() - started) / 1000) : setTimeout(poll, 10);
    poll();
})"""


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def row(label: str, ours: list[float], baseline: float) -> None:
    spread = f"{median(ours):.2f} ({min(ours):.2f} to {max(ours):.2f})"
    print(f"| {label} | {spread} | {baseline:.2f} | {baseline / median(ours):.1f} |", flush=True)


def slider() -> None:
    assignment, (trace,) = example_traces(TEXTS, "preference")
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(timed(lambda: Predictions.fit(malto(trace), assignment).predicted))
        theirs.append(timed(lambda: with_scikit_learn(malto(trace), assignment, assignment.roles).argmax(0)))
    if (ours[0][1] == theirs[0][1]).mean() < 0.99:
        raise SystemExit("The two fits disagree.")
    row("A slider's refit", [seconds for seconds, _ in ours], median(seconds for seconds, _ in theirs))


def tour(page: Page) -> list[float]:
    times = []
    for title in PAGES:
        times.append(page.evaluate(CHANGE_PAGE, title))
        page.wait_for_timeout(1000)  # a user looks before moving on
    return times


def answer(page: Page, heading: str, action: Callable[[], None]) -> float:
    """Seconds until the heading of that exhibit changes. It includes the driver's own delay."""
    text = f"document.querySelector('[class*=st-key-exhibit-{heading}] h3')?.innerText"
    before, started = page.evaluate(text), time.perf_counter()
    action()
    page.wait_for_function(f"before => ({text} ?? before) !== before", arg=before)
    seconds = time.perf_counter() - started
    page.wait_for_timeout(1000)
    return seconds


def actions(page: Page, url: str) -> dict[str, list[float]]:
    """Each is done to and fro, so that all but the first are warm."""
    page.goto(f"{url}/people")
    bars = page.locator(".mark-rect.role-mark path")
    page.locator(".told").first.wait_for()
    clicks = [answer(page, "person", bars.nth(1 - turn % 2).click) for turn in range(ROUNDS + 1)]
    page.goto(f"{url}/where?show=restore")
    page.get_by_role("heading", name="Restore parts of your own choice").wait_for()
    keys, thumb = ("ArrowRight", "ArrowLeft"), page.get_by_role("slider")
    slides = [answer(page, "restoration", partial(thumb.press, keys[turn % 2])) for turn in range(ROUNDS + 1)]
    return {"Click a person": clicks, "Slide the restored parts": slides}


def pages(home: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "unlearnscope", "dashboard", "--home", home, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            assert server.stdout
            next(line for line in server.stdout if "http://" in line)
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"http://127.0.0.1:{port}")
            page.get_by_role("heading", name="About this study").wait_for(timeout=120_000)
            first, *warm = (tour(page) for _ in range(4))
            done = actions(page, f"http://127.0.0.1:{port}")
        finally:
            server.terminate()
            server.communicate()  # Streamlit does not stop if it cannot print that it is stopping
    for title, cold, *later in zip(PAGES, first, *warm, strict=True):
        row(f"Change to {title}", later, cold)
    for label, (cold, *later) in done.items():
        row(label, later, cold)


def main() -> None:
    print("| Work | Seconds: median (range) | Baseline | Ratio |\n|---|---|---|---|")
    slider()
    with TemporaryDirectory() as home:
        install_example(Store(home))
        pages(home)


if __name__ == "__main__":
    main()
