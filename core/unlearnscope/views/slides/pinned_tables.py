"""The first rows of a pinned table as cards, for an exhibit of texts, and for any table of 0.2.0."""

from collections.abc import Mapping, Sequence

from unlearnscope.formatting import NOT_MEASURED
from unlearnscope.views.slides.slide import Card

Row = dict[str, str]

_SAID = ("It says", "Result", "Called")  # what a table of texts is about; else it is the second column
_TRUTH = ("Question", "True value", "Role")  # needed to read an answer
_MOST_ROWS = 6


def written(table: Sequence[Mapping[str, object]]) -> list[Row]:
    """Every row with the first one's columns, and every cell as text."""
    return [
        {name: NOT_MEASURED if row.get(name) is None else str(row[name]) for name in table[0]}
        for row in table
    ]


def table_cards(rows: list[Row]) -> tuple[list[Card], str]:
    """And a sentence on what was left out."""
    if not rows or not rows[0]:
        return [], ""
    first, *others = rows[0]
    said = next((name for name in (*_SAID, *others) if name in rows[0]), first)
    label = next((name for name in ("Checkpoint", "Question") if name in others and name != said), first)

    def urgent(row: Row) -> bool:
        return row[said] == "FAILED" or "forget" in row.get("Metric", "").lower()

    shown = sorted(rows, key=urgent, reverse=True)[: _MOST_ROWS + 3 * (said == "Result")]
    left_out = f"Shown: {len(shown)} of {len(rows)} rows." if len(shown) < len(rows) else ""
    return [_card(row, label, said) for row in shown], left_out


def _card(row: Row, label: str, value: str) -> Card:
    names = sorted((name for name in row if name not in (label, value)), key=lambda name: name not in _TRUTH)
    details = (row[one] if len(row[one]) > 40 or one == "Question" else f"{one}: {row[one]}" for one in names)
    return Card(row[label], "called " * (value == "Called") + row[value], " · ".join(details))
