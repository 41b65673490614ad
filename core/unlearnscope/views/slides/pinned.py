"""A pinned exhibit as a slide."""

from dataclasses import replace
from typing import Any

from unlearnscope.study.settings import CONTROLS
from unlearnscope.views.slides.pinned_tables import Row, table_headline, table_picture, written
from unlearnscope.views.slides.slide import Slide
from unlearnscope.views.slides.verdict_cards import VERDICTS, verdict_slide


def pinned_slide(exhibit: dict[str, Any], caption: str) -> Slide:
    """`exhibit` is a record of `as_record`. The user's `caption` leads, with the finding under it."""
    rows, title = written(exhibit["table"]), exhibit["title"]
    slide = _verdicts(rows) if exhibit.get("name") == "verdicts" else None
    if slide is None:
        picture, left_out = table_picture(rows, title)
        reading = exhibit["caption"].replace("Brackets hold", "Lines are").replace("in brackets", "as lines")
        headline = exhibit.get("headline") or table_headline(rows, title)
        slide = Slide(headline or title, picture, title if headline else "", f"{left_out} {reading}")
        if exhibit.get("spec"):
            why = f"The chart does not fit, so its figures are shown. {left_out}"
            slide = Slide(
                slide.headline, exhibit["spec"], slide.subject, exhibit["caption"], "", picture, why
            )
    if caption.strip():
        return replace(
            slide, headline=caption, subject=" · ".join(filter(None, (slide.subject, slide.headline)))
        )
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
