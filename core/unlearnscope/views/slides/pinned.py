"""A pinned exhibit as a slide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from unlearnscope.formatting import NOT_MEASURED
from unlearnscope.records import ExhibitRecord
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views.slide import Picture, Slide, Table
from unlearnscope.views.verdict.cards import VERDICTS, verdict_slide

Row = dict[str, str]

# What a table of texts is about.
_OUTCOMES = ("It says", "It said", "Its answer", "With these gates", "Result", "Called", "Verdict")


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
    """Its chart, else its bars, else its table."""
    headline, title, reading = exhibit["headline"], exhibit["title"], exhibit["caption"]
    slide = Slide(headline or title, _table(rows), title if headline not in ("", title) else "", reading)
    left_out = ""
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


def _table(rows: list[Row]) -> Picture:
    """Without its empty columns. A slide may hold only the first rows, so the urgent ones lead."""

    def urgent(row: Row) -> bool:
        return row.get("Result") == "FAILED" or "forget" in row.get("Metric", "").lower()

    named = rows[0] if rows else ()
    columns = [name for name in named if any(row[name] not in ("", NOT_MEASURED) for row in rows)]
    cells = [[row[name] for name in columns] for row in sorted(rows, key=urgent, reverse=True)]
    return Table(columns, cells, _OUTCOMES) if columns else []
