"""What the dashboard saves and pins of private facts, and its pages on a masked bundle."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from canaries import found_in, secrets_of
from dashboard import exhibit, serving, settle
from unlearnscope import api
from unlearnscope.export.masked_views import WITHHELD
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins

pytestmark = pytest.mark.browser

VIEWS = [
    ("", {}),
    ("", {"evidence": "preference", "panel": "attacker"}),
    ("ask", {"fact": "0", "question": "Is quokkafolder here?", "part": "1.1", "gates": "0.1:0.5"}),
    ("people", {}),
    *(("where", {"show": panel}) for panel in ("gates", "layers", "heads", "restore")),
    ("sweep", {}),
    *(("heads", {"panel": panel}) for panel in ("texts", "attention", "knockout")),
    ("ablations", {"panel": "features"}),
    ("scores", {"recipe": "best", "split": "random"}),
    *(("compare", {"show": panel}) for panel in ("differences", "identity")),
    *(("lab", {"show": panel, "texts": "1,2"}) for panel in ("training", "map", "scores", "wordings")),
    *(("papers", {"show": panel}) for panel in ("scores", "probes")),
]


@pytest.fixture(scope="module")
def served(private_home, tmp_path_factory):
    """With "private", and its masked bundle as "private-2"."""
    folder = tmp_path_factory.mktemp("masks")
    home = shutil.copytree(private_home, folder / "home")
    api.import_(api.export("private", "bundle", folder, home=home)[0], home=home)
    with serving(home) as dashboard:
        yield dashboard


@pytest.fixture(scope="module")
def private(served):
    return StudyResults.open(Store(served.home), "private")


@pytest.mark.slow
def test_every_page_opens_on_a_masked_bundle_and_says_so(page, served, private):
    for name, address in [*VIEWS, ("present", {})]:
        served.open(page, name, study="private-2", **address)
        expect(page.get_by_text("This study is masked.")).to_be_visible()
        text = page.content().casefold()
        assert not [fact.name for fact in private.facts if fact.name.casefold() in text]


@pytest.mark.slow
def test_every_pinned_view_has_a_masked_form(page, served, private, tmp_path):
    people = ",".join(fact.identity for fact in private.facts[::6])
    views = [("private", *view) for view in VIEWS] + [("tiny", "compare", {"with": "private"})]
    views.append(("private", "compare", {"identities": people, "attributes": private.facts[0].attribute}))
    for study, name, address in views:
        served.open(page, name, study=study, **address)
        page.get_by_role("button", name="Pin").first.click()
        page.get_by_role("button", name="Pin this view").click()
        expect(page.get_by_text("Pinned. It is on the Present page.")).to_be_visible()
    records = [record for pin in Pins(served.home).list("private") for record in pin.exhibits]
    assert [record["name"] for record in records if record["masked"]["name"] == WITHHELD.name] == []
    secrets = secrets_of(private)
    assert any(secret in repr(records).casefold() for secret in secrets)
    assert not found_in(api.export("private", "bundle", tmp_path, home=served.home), secrets)
    assert not found_in(api.export("tiny", "bundle", tmp_path, home=served.home), ["wombatfile"])
    Pins(served.home).remove_study("private")


@pytest.mark.slow
def test_the_tool_bars_save_no_private_table_or_chart(page, served):
    for study in ("private", "tiny"):
        for name, button in (
            ("scores", '[aria-label^="Download as"]'),
            ("heads", '[data-title^="Download"]'),
        ):
            served.open(page, name, study=study)
            expect(page.locator(button).first).to_be_attached()
            shown = page.locator(button).evaluate_all("all => all.map(button => button.checkVisibility())")
            assert set(shown) == {study == "tiny"}


def test_downloads_are_masked_until_the_switch_is_on(page, served, private, tmp_path):
    person = private.findings.of("preference").people[0].identity

    def names_them(label):
        with page.expect_download() as download:
            page.get_by_role("button", name=label).click()
        download.value.save_as(file := Path(tmp_path, download.value.suggested_filename))
        return bool(found_in([file], person.split()))

    served.open(page, "people", study="private", checkpoint="preference")
    exhibit(page, "person").get_by_role("button", name="Save").click()
    assert not names_them("Table as CSV")
    page.get_by_text("Reveal names and texts").click()
    expect(page.get_by_role("switch", name="Reveal names and texts")).to_be_checked()
    page.wait_for_timeout(500)
    settle(page)
    assert names_them("Table as CSV")
    served.open(page, "present", study="private")
    assert not names_them("Bundle")
    page.get_by_text("Reveal names and texts").click()
    page.wait_for_url("**reveal=1*")
    settle(page)
    assert names_them("Bundle")
