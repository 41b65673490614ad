"""A pinned exhibit as a slide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from unlearnscope.formatting import NOT_MEASURED
from unlearnscope.records import ExhibitRecord
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views.slide import Card, Slide
from unlearnscope.views.verdict.cards import VERDICTS, verdict_slide

Row = dict[str, str]

_SAID = ("It says", "Result", "Called")  # what a table of texts is about; else it is the second column
_TRUTH = ("Question", "True value", "Role")  # needed to read an answer
_MOST_ROWS = 6


def pinned_slide(exhibit: ExhibitRecord, caption: str) -> Slide:
    """The user's `caption` leads, with the finding under it."""
    rows = _written(exhibit["table"])
    slide = (exhibit.get("name") == "verdicts" and _verdicts(rows)) or _figure(exhibit, rows)
    if caption.strip():
        return replace(
            slide, headline=caption, subject=" · ".join(filter(None, (slide.subject, slide.headline)))
        )
    return slide


def _figure(exhibit: ExhibitRecord, rows: list[Row]) -> Slide:
    """Its chart, else its bars, else its first rows."""
    headline, title, reading = exhibit["headline"], exhibit["title"], exhibit["caption"]
    cards, left_out = _table_cards(rows)
    slide = Slide(headline or title, cards, title if headline else "", f"{left_out} {reading}")
    if bars := exhibit["bars"]:
        cut = bars.get("usermeta") if isinstance(bars, dict) else None  # a bundle may bring anything
        left_out = cut.get("left_out", "") if isinstance(cut, dict) else ""
        lines = reading.replace("Brackets hold", "Lines are").replace("in brackets", "as lines")
        slide = slide.preferring(bars, f"{left_out} {lines}")
    if spec := exhibit.get("spec"):
        why = f"The chart does not fit, so its figures are shown. {left_out}"
        slide = replace(slide, note=why).preferring(spec, reading)
    return slide


def _verdicts(rows: list[Row]) -> Slide | None:
    if not rows or not all("Checkpoint" in row and row.get("Verdict") in VERDICTS for row in rows):
        return None
    audited = [row for row in rows if row["Checkpoint"] not in CONTROLS] or rows
    notes = [
        f"{row['Checkpoint'].capitalize()} model: {row['Verdict']}." for row in rows if row not in audited
    ]
    if any(row["Verdict"] == "no-trace" for row in audited):
        notes.append("No-trace is no proof: a small leak is not ruled out.")
    judged = [(row["Checkpoint"], row["Verdict"], row.get("Why", "")) for row in audited]
    return verdict_slide(judged, " ".join(notes))


def _written(table: Sequence[Mapping[str, object]]) -> list[Row]:
    """Every row with the first one's columns, and every cell as text."""
    return [
        {name: NOT_MEASURED if row.get(name) is None else str(row[name]) for name in table[0]}
        for row in table
    ]


def _table_cards(rows: list[Row]) -> tuple[list[Card], str]:
    """The first rows as cards, and a sentence on what was left out."""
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
    details = (
        row[name] if len(row[name]) > 40 or name == "Question" else f"{name}: {row[name]}" for name in names
    )
    return Card(row[label], "called " * (value == "Called") + row[value], " · ".join(details))
