"""The Papers page, as a visitor uses it."""

import pytest
from playwright.sync_api import expect

from dashboard import exhibit, go_to, settle, step
from unlearnscope.views.drawing import BLUE, ORANGE
from unlearnscope.views.papers import malto

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_the_tables_are_shaded_and_a_missing_mlp_is_offered(page, dashboard, study):
    dashboard.open(page, study="tiny")
    go_to(page, "Papers")
    expect(exhibit(page, "clinicia-table-1")).to_contain_text("General ability")

    step(page, lambda: page.get_by_text("MALTO's ablations").click(), study="tiny", show="ablations")
    expected = malto.ablation(malto.Tabulated((study,), "question", "logistic"), "alone").table.iloc[0, 2:]
    cells = exhibit(page, "malto-table-5").locator("tbody tr").first.locator("td[title]")
    expect(cells).to_have_text(list(map(str, expected)))
    for place, cell in enumerate(expected):
        style = cells.nth(place).get_attribute("style")
        assert ((BLUE if cell.shade > 0 else ORANGE) in style) if cell.shade else not style

    page.get_by_text("MLP", exact=True).click()
    expect(page.get_by_role("button", name="neural networks")).to_be_visible()
    expect(exhibit(page, "malto-table-5")).to_have_count(0)
    page.go_back()
    settle(page)
    expect(cells).to_have_text(list(map(str, expected)))
