"""One HTML file that needs no network: verdicts, every exhibit, and the pinned views."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.export.stamp import stamp
from unlearnscope.export.tables import cells
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin
from unlearnscope.views.names import audited, in_order, slug
from unlearnscope.views.people.exposed import who
from unlearnscope.views.pictures import UNDRAWABLE, Spec, draw
from unlearnscope.views.terms import NO_UNSEEN, with_plain_names
from unlearnscope.views.verdict.attacker import details, worst_first
from unlearnscope.views.where.suppression import where

_TEMPLATE = Path(__file__).with_name("report.html.jinja")
_SVG_ID = re.compile(r'(?<=\bid=")(?=clip\d|gradient_\d)|(?<=url\(#)(?=clip\d|gradient_\d)')


def report_html(results: StudyResults, pinned: Sequence[Pin] = ()) -> str:
    numbers = count(1)

    def section(title: str, caption: str, table: pd.DataFrame, spec: Spec | None) -> dict[str, Any]:
        anchor = f"exhibit-{next(numbers)}"
        # Vega escapes the text it draws. Its ids start anew in every figure, and here they share a page.
        svg = spec and Markup(_SVG_ID.sub(f"{anchor}-", draw(spec, "svg").decode()))
        return {"anchor": anchor, "title": title, "caption": caption, "rows": cells(table), "svg": svg}

    def pinned_section(record: dict[str, Any]) -> dict[str, Any]:
        parts = record["title"], record["caption"], pd.DataFrame(record["table"])
        try:
            return section(*parts, record.get("spec"))
        except UNDRAWABLE:  # a bundle may bring any chart
            return section(*parts, None)

    exhibits = {
        one.name: section(one.title, one.caption, one.table, one.spec) | {"headline": one.headline}
        for one in study_exhibits(results)
    }
    pins = [
        {
            "caption": pin.caption,
            "exhibits": [pinned_section(one) | {"headline": one.get("headline")} for one in pin.exhibits],
        }
        for pin in pinned
        if pin.is_of(results.record)  # the report's statement of origin must be true of all it holds
    ]
    staircases = [
        (exhibits.pop(key), details(results.findings, one.name))
        for one in worst_first(map(results.findings.of, audited(results.findings)))
        if (key := slug("staircase", one.name)) in exhibits
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        summary=results.summary(),
        overview=exhibits.pop("overview", None),
        no_overview="" if results.assignment.has_unseen else NO_UNSEEN,
        verdicts=map(results.findings.of, in_order(results.findings)),
        explained={name: _explained(results, name, exhibits) for name in audited(results.findings)},
        staircases=staircases,
        plain=with_plain_names,
        stamp=stamp(results),
        exhibits=exhibits.values(),
        pins=pins,
    )


def _explained(results: StudyResults, name: str, sections: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Who, where and what next. Each line has the anchor of the exhibit behind it, if there is one."""
    one = results.findings.of(name)
    behind = {
        "attacker": slug("extraction", name),
        "people": slug("people", name),
        "depth": "depth-erased",
        "sweep": "sweep-frontier",
        "scores": slug("attacks", "person", name),
    }
    lines = [("Who", who(one), "people"), ("Where", where(one, results.findings), "depth")]
    lines += [("Next", *pair) for pair in zip(one.advice or (), one.advice_views or (), strict=True)]
    return [
        (label, sentence.removesuffix("."), sections.get(behind.get(view, ""), {}).get("anchor", ""))
        for label, sentence, view in lines
    ]
