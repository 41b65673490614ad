"""Faults that users of similar tools have met, where no other file's tests rule them out."""

import re

from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.views.table_cells import as_text
from unlearnscope.views.verdict import summaries


def test_forget_quality_is_never_shown_without_its_statistic_and_size(studied_home):
    exhibit = summaries.tofu(StudyResults.open(Store(studied_home), "tiny").findings, "gradient-difference")
    quality = as_text(exhibit.table).set_index("Metric").loc["Forget quality"]
    assert quality["retrained"] == "p = 1, KS = 0.00, n = 30"
    assert re.fullmatch(r"p = \S+, KS = [01]\.\d\d, n = 30", quality["gradient-difference"])
    assert "arithmetic mean" in exhibit.caption
