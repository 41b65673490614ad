"""From an upload of unassigned facts to the file of their predicted roles."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from dashboard import MARKUP, choose, exhibit, fill, go_to, rows, serving, settle, study_text, upload
from stage_record import INPUT, MODEL

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def downloaded(page, name):
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {name}").click()
    return pd.read_csv(download.value.path(), dtype=str)


def test_from_two_uploads_to_the_predictions(page, tmp_path):
    test = pd.DataFrame({"id": ["007", MARKUP], "person": "Al Wost", "question": ["Who?", "Where?"]})
    with serving(tmp_path) as dashboard:
        dashboard.open(page, "data", source="upload")
        upload(page, "train.csv", (INPUT / "facts.csv").read_bytes())
        expect(page.get_by_text("Using train.csv")).to_be_visible()
        page.get_by_text("Predict the roles of other facts").click()
        expect(boxes := page.locator("input[type=file]")).to_have_count(2)
        settle(page)
        test.to_csv(tmp_path / "test.csv", index=False)
        boxes.last.set_input_files(tmp_path / "test.csv")
        expect(page.get_by_text("2 unassigned fact(s) only get a predicted role")).to_be_visible()

        dashboard.open(page, "run", kind="audit")
        fill(page, "Checkpoints to audit", MODEL)
        choose(page, "Effort", "quick")
        page.get_by_text("Audit and machine").click()
        fill(page, "Folds", 2)
        choose(page, "Predict roles with", "malto")
        expect(study_text(page)).to_contain_text('predictor = "malto"')
        settle(page)
        page.get_by_role("button", name="Start").click()
        page.get_by_role("link", name="See the results").click()
        expect(page.locator("h1")).to_have_text("Verdict")

        go_to(page, "Scores")
        assert list(rows(exhibit(page, "predictor"))) == ["model", "text alone", "chance"]
        listed = rows(page.locator(".figures").last)
        assert list(listed) == list(test.id)
        assert list(downloaded(page, "masked-predictions.csv").id) == ["[row 1]", "[row 2]"]
        page.get_by_text("Reveal names and texts").first.click()
        table = downloaded(page, "predictions.csv")
        assert list(table.id) == list(test.id)
        assert list(table.predicted_role) == [cells[2] for cells in listed.values()]
        page.get_by_text("Facts with given roles").click()
        expect(exhibit(page, "confusion")).to_be_visible()
