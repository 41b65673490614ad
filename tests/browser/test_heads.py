"""The Heads page has one chosen head, whatever is clicked."""

import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage

from dashboard import choose, click_head, exhibit, pixel, plot, serving, step

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]

LARGE_MODEL = f"""
import sys
from dataclasses import replace
from functools import cache

from unlearnscope.dashboard import access, page_frame

if page_frame.finished_study is access.finished_study:
    sys.path.append({str(ROOT / "tests")!r})
    import synthetic

    @cache
    def large(name):
        study = access.finished_study(name)
        trace = synthetic.noise_trace(len(study.facts), 80, 64)
        traced = {{place: replace(small, trace=trace) for place, small in study.traced.items()}}
        shapes = dict.fromkeys(study.shapes, (80, 64))
        return replace(study, traced=traced, shapes=shapes, restored={{}}, gates={{}})

    page_frame.finished_study = large
"""


def expect_marked(page, layer, head):
    """By what is on the screen: one pink dot in each of the three maps, on that head."""
    figure = plot(exhibit(page, "heads"))
    page.mouse.move(0, 0)
    wanted = np.array([pixel(figure, layer, head, panel) for panel in range(3)])
    for _ in range(20):
        pink = (
            np.abs(np.array(Image.open(BytesIO(page.screenshot())).convert("RGB")) - [230, 0, 126]).sum(-1)
            < 30
        )
        dots, count = ndimage.label(pink)
        centres = np.reshape(ndimage.center_of_mass(pink, dots, range(1, count + 1)), (-1, 2))[:, ::-1]
        if count == 3 and np.abs(wanted[:, None] - centres).max(-1).min(-1).max() < 3:
            return
        page.wait_for_timeout(250)
    pytest.fail(f"The marks are at {centres}, and not at {wanted}.")


def test_two_clicks_in_two_maps_leave_one_head_marked_in_all_three(page, dashboard):
    dashboard.open(page, "heads", study="tiny", map="roles", layer=0, head=0)
    click_head(page, 1, 2, panel=1)
    click_head(page, 0, 3, panel=2)
    expect_marked(page, 0, 3)
    page.go_back()
    expect(page.get_by_role("heading", name="Layer 1, head 2", exact=True)).to_be_visible()
    expect_marked(page, 1, 2)


@pytest.mark.slow
def test_so_they_do_at_80_layers_by_64_heads_and_the_zoom_stays(page, studied_home, tmp_path):
    for folder in (".streamlit", "pages"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (app := tmp_path / "app.py").write_text(LARGE_MODEL + (ROOT / "app.py").read_text())
    with serving(shutil.copytree(studied_home, tmp_path / "large"), app) as served:
        served.open(page, "heads", study="tiny", map="roles", layer=50, head=30)
        figure = plot(exhibit(page, "heads"))
        page.mouse.move(*pixel(figure, 40, 20))
        page.mouse.down()
        page.mouse.move(*pixel(figure, 70, 50), steps=3)
        page.mouse.up()
        click_head(page, 45, 25, panel=1)
        click_head(page, 63, 41, panel=2)
        expect_marked(page, 63, 41)
        assert figure.evaluate("f => f.layout.xaxis.range") == pytest.approx([40, 70], abs=1)


@pytest.mark.slow
def test_the_page_opens_on_its_finding_and_a_chosen_layer_keeps_its_head(page, dashboard):
    dashboard.open(page, "heads", study="tiny", checkpoint="original")
    expect(exhibit(page, "heads-differing").get_by_role("heading")).to_contain_text("In original, ")
    title = exhibit(page, "head-summary").get_by_role("heading")
    layer, head = (int(part.split()[1]) for part in title.inner_text().split(","))
    step(page, lambda: choose(page, "Layer", f"Layer {1 - layer}"), layer=str(1 - layer), head=str(head))
    step(page, lambda: choose(page, "Checkpoint", "base"), checkpoint="base")
    expect(exhibit(page, "head-summary-base")).to_contain_text(f"Layer {1 - layer}, head {head}")
    link = page.get_by_role("link", name="Ask with this head switched off")
    step(page, link.click, checkpoint="base", gates=f"{1 - layer}.{head}:0")
    expect(page.locator("h1")).to_have_text("Ask")
