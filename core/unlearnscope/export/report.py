"""One HTML file that needs no network: verdicts, every exhibit, and the pinned views."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.export.stamp import stamp
from unlearnscope.export.tables import cells
from unlearnscope.findings.results import AdviceView, Findings
from unlearnscope.records import ExhibitRecord
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin
from unlearnscope.views.attacker import details, worst_first
from unlearnscope.views.exhibit import Exhibit, Spec
from unlearnscope.views.names import audited, in_order, slug
from unlearnscope.views.pictures import UNDRAWABLE, draw
from unlearnscope.views.terms import NO_UNSEEN, with_plain_names
from unlearnscope.views.verdict.cards import VERDICTS, checks_passed, who_where_next

_TEMPLATE = Path(__file__).with_name("report.html.jinja")
_SVG_ID = re.compile(r'(?<=\bid=")(?=clip\d|gradient_\d)|(?<=url\(#)(?=clip\d|gradient_\d)')


@dataclass(frozen=True)
class _Section:
    anchor: str
    title: str
    headline: str
    caption: str
    rows: list[list[str]]  # the header first
    svg: Markup | None


def report_html(results: StudyResults, pinned: Sequence[Pin] = ()) -> str:
    findings, anchors = results.findings, (f"exhibit-{number}" for number in count(1))
    sections = {exhibit.name: _section(exhibit, next(anchors)) for exhibit in study_exhibits(results)}
    pins = [
        (pin.caption, [_pinned_section(record, next(anchors)) for record in pin.exhibits])
        for pin in pinned
        if pin.is_of(results.record)  # the report's statement of origin must be true of all it holds
    ]
    staircases = [
        (sections.pop(key), details(findings, finding.name))
        for finding in worst_first(map(findings.of, audited(findings)))
        if (key := slug("staircase", finding.name)) in sections
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        summary=results.summary(),
        overview=sections.pop("overview", None),
        no_overview="" if results.assignment.is_testable else NO_UNSEEN,
        verdicts=map(findings.of, in_order(findings)),
        styles=VERDICTS,
        checks_passed=checks_passed,
        explained={name: _explained(findings, name, sections) for name in audited(findings)},
        staircases=staircases,
        plain=with_plain_names,
        stamp=stamp(results),
        exhibits=sections.values(),
        pins=pins,
    )


def _section(exhibit: Exhibit, anchor: str) -> _Section:
    svg = _svg(exhibit.spec, anchor)
    return _Section(anchor, exhibit.title, exhibit.headline, exhibit.caption, cells(exhibit.table), svg)


def _pinned_section(record: ExhibitRecord, anchor: str) -> _Section:
    try:
        svg = _svg(record.get("spec"), anchor)
    except UNDRAWABLE:  # a bundle may bring any chart
        svg = None
    rows = cells(pd.DataFrame(record["table"]))
    return _Section(anchor, record["title"], record["headline"], record["caption"], rows, svg)


def _svg(spec: Spec | None, anchor: str) -> Markup | None:
    # Vega escapes the text it draws. Its ids start anew in every figure, and here they share a page.
    return Markup(_SVG_ID.sub(f"{anchor}-", draw(spec, "svg").decode())) if spec else None


def _explained(findings: Findings, name: str, sections: dict[str, _Section]) -> list[tuple[str, str, str]]:
    """Who, where and what next. Each line has the anchor of the exhibit behind it, if there is one."""
    behind: dict[AdviceView | None, str] = {
        "attacker": slug("extraction", name),
        "people": slug("people", name),
        "depth": "depth-erased",
        "sweep": "sweep-frontier",
        "scores": slug("attacks", "person", name),
    }
    anchors = {view: sections[key].anchor for view, key in behind.items() if key in sections}
    return [
        (title, sentence, anchors.get(view, ""))
        for title, lines in who_where_next(findings.of(name), findings).items()
        for sentence, view in lines
    ]
