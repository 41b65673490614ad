import pytest
from playwright.sync_api import expect

from dashboard import settle

pytestmark = pytest.mark.browser


def test_a_widget_that_two_pages_share_shows_its_value_on_both(page, dashboard):
    dashboard.open(page, "heads", study="tiny")
    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Ablations").click()
    expect(page.locator("h1")).to_have_text("Ablations")
    settle(page)
    expect(page.get_by_test_id("stSliderThumbValue").first).to_have_text("2")
