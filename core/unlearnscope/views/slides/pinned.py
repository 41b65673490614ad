"""A pinned exhibit as a slide."""

from dataclasses import replace
from typing import Any

from unlearnscope.study.settings import CONTROLS
from unlearnscope.views.slides.pinned_tables import Row, table_cards, written
from unlearnscope.views.slides.slide import Slide
from unlearnscope.views.slides.verdict_cards import VERDICTS, verdict_slide


def pinned_slide(exhibit: dict[str, Any], caption: str) -> Slide:
    """`exhibit` is a record of `as_record`. The user's `caption` leads, with the finding under it."""
    rows = written(exhibit["table"])
    slide = (exhibit.get("name") == "verdicts" and _verdicts(rows)) or _figure(exhibit, rows)
    if caption.strip():
        return replace(
            slide, headline=caption, subject=" · ".join(filter(None, (slide.subject, slide.headline)))
        )
    return slide


def _figure(exhibit: dict[str, Any], rows: list[Row]) -> Slide:
    """Its chart, else its bars, else its first rows. A pin of 0.2.0 has no headline and no bars."""
    headline, title, reading = exhibit.get("headline"), exhibit["title"], exhibit["caption"]
    cards, left_out = table_cards(rows)
    slide = Slide(headline or title, cards, title if headline else "", f"{left_out} {reading}")
    if bars := exhibit.get("bars"):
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
