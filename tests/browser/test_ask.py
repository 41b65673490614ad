"""The Ask page, through the real model process."""

import os
import shutil
import signal

import psutil
import pytest
from playwright.sync_api import expect

from dashboard import MARKUP, exhibit, fill, parameters, rows, serving, settle, step
from unlearnscope import api
from unlearnscope.store import Store

pytestmark = pytest.mark.browser


def model_processes(dashboard):
    children = psutil.Process(dashboard.pid).children()
    return [child for child in children if "unlearnscope.runner.asking.worker" in child.cmdline()]


def written(page):
    """Each card's answer, by checkpoint."""
    script = """cards => cards.map(card => [
        card.querySelector('b').textContent,
        [...card.querySelectorAll('.written span')].map(token => token.firstChild.textContent).join(''),
    ])"""
    return {
        name: text.replace("↵", "\n").strip() for name, text in page.locator(".answer").evaluate_all(script)
    }


def click_part(page, name):
    exhibit(page, "live-parts").locator(f'[aria-label*="Layer.head: {name};"]').click()


def test_a_stored_fact_is_answered_and_a_click_switches_a_part_off(page, dashboard, study):
    row = next(row for row, fact in enumerate(study.facts) if fact.role == "forget")
    dashboard.open(page, "ask", study="tiny", checkpoint="preference", fact=row, switch=1)
    stored = {name: study.answers[name].output[row] for name in ("original", "preference", "retrained")}
    assert written(page) == stored
    expect(page.locator(".answer em").first).to_have_text("gives the fact")
    exhibit(page, "live-ranks").get_by_text("The numbers").click()
    ranks = rows(exhibit(page, "live-ranks"))
    assert {name: int(cells[2]) for name, cells in ranks.items()} == {
        name: study.traced[name, "question+answer"].trace.value_rank[row, -1] for name in stored
    }

    step(page, lambda: click_part(page, "0.mlp"), gates="0.mlp:0")
    expect(page.locator(".answer").first).to_contain_text("With MLP 0 off. Without:")
    question, home = study.facts[row].question, dashboard.home
    (gated,) = api.ask("tiny", question, checkpoint="original", heads={(0, "mlp"): 0}, home=home)
    assert written(page)["original"] == gated["output"] != stored["original"]
    step(page, lambda: click_part(page, "1.2"), gates="0.mlp:0,1.2:0", part="1.2")
    expect(page.get_by_role("heading", name="Where head 1.2 of preference looks")).to_be_visible()
    step(page, lambda: click_part(page, "1.2"), gates="0.mlp:0")
    for _ in range(3):
        page.go_back()
    expect(page.locator(".answer").first).not_to_contain_text("With MLP 0")
    settle(page)
    assert written(page) == stored
    assert not [part for part in psutil.Process(dashboard.pid).memory_maps() if "libtorch" in part.path]


@pytest.mark.slow
def test_the_top_gates_give_the_answers_of_the_stored_curve(page, dashboard, study):
    curve = study.gate_answers["preference"].query("probe == 'chosen'").set_index(["wording", "fact"]).output
    top = curve.index.get_level_values("wording").max()
    row = next(
        row for row, text in curve[top].items() if study.facts[row].role == "forget" and text != curve[0, row]
    )
    dashboard.open(page, "ask", study="tiny", checkpoint="preference", fact=row, top=top)
    assert written(page)["preference"].startswith(curve[top, row])
    expect(page.locator(".answer").nth(1)).to_contain_text("They never saw this fact.")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator(".answer").nth(1)).not_to_contain_text("fitted gate")
    assert "top" not in parameters(page)


@pytest.mark.slow
def test_a_stalled_or_killed_process_can_be_started_again_and_typed_text_stays_text(page, dashboard):
    dashboard.open(page, "ask", study="tiny", question="Who?", follow=MARKUP, gates="x,0.1:nan", top="-1")
    for sent, message in ((signal.SIGSTOP, "has stalled"), (signal.SIGKILL, "ended unexpectedly")):
        os.kill(model_processes(dashboard)[0].pid, sent)
        fill(page, "Question", f"{sent} {MARKUP}")
        expect(page.get_by_text(message)).to_be_visible()
        page.get_by_role("button", name="Start it again").click()
        expect(page.get_by_text(message)).to_have_count(0)
        expect(exhibit(page, "live-parts")).to_be_visible()
        settle(page)
    expect(page.get_by_role("heading", name="Ask for all the facts in this wording")).to_be_visible()
    assert page.get_by_test_id("stMain").locator("img[src=x], a[href=b]").count() == 0
    page.get_by_role("button", name="Unload the models").click()
    expect(page.get_by_role("button", name="Try:")).to_be_visible()
    assert not model_processes(dashboard)


@pytest.mark.slow
def test_a_read_only_dashboard_shows_the_stored_answers_and_starts_no_process(page, read_only, study):
    read_only.open(page, "ask", checkpoint=MARKUP, fact=0, question="Who?")
    expect(page.get_by_text("so it runs no model")).to_be_visible()
    expect(page.locator(".answer b")).to_have_text(["original", MARKUP, "retrained"])
    expect(page.locator(".answer .written").first).to_have_text(study.answers["original"].output[0])
    assert not model_processes(read_only)


@pytest.mark.slow
def test_a_link_neither_runs_a_models_code_nor_downloads_until_a_click(page, studied_home, tmp_path):
    store = Store(shutil.copytree(studied_home, tmp_path / "copy"))
    record = store.study("tiny")
    record.settings["model"] |= {"base": "owner/model", "trust_remote_code": True}
    store.save_study(record)
    with serving(store.home) as served:  # it is offline
        served.open(page, "ask", study="tiny", question="Who?")
        page.get_by_role("button", name="Run their code").click()
        expect(page.get_by_text("which must first be downloaded")).to_be_visible()
        assert not model_processes(served)
        page.get_by_role("button", name="Download").click()
        expect(page.get_by_text("could not be downloaded")).to_be_visible()
