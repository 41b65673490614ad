"""The predicted roles of unassigned facts, as a file that can be submitted."""

import pandas as pd

from unlearnscope.export.tables import csv_text
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.scores.unassigned import PROBABILITIES
from unlearnscope.views.table_cells import as_numbers
from unlearnscope.views.tidy import tidy_table

PREDICTIONS_FILE = "predictions.csv"


def predictions_csv(results: StudyResults, checkpoint: str | None = None) -> str:
    """The table "predictions", with none of the columns that tell another table's origin."""
    table = _table(results)
    rows = as_numbers(table[table.checkpoint == checkpoint] if checkpoint else table)
    return csv_text([list(table.columns), *(list(row.values()) for row in rows)])


def prediction_exhibits(results: StudyResults) -> list[Exhibit]:
    """For the CSV file that joins all tables. A report has no room for thousands of rows."""
    if not results.unassigned:
        return []
    return [Exhibit("predictions", "Predicted roles", PROBABILITIES, _table(results))]


def _table(results: StudyResults) -> pd.DataFrame:
    return tidy_table(finished(results), "predictions")
