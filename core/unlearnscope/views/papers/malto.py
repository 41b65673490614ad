"""Tables 2 to 6 and Figures 1 and 2 of "MALTO at SVELA"."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import altair as alt
import pandas as pd

from unlearnscope.audit.classifiers.validation import Measure
from unlearnscope.audit.features.malto import family_ablations
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore import malto_tables
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.refitting import k_variants
from unlearnscope.findings.explore.setups import Figure, Setup, setups
from unlearnscope.formatting import NOT_MEASURED, counted, figure, number
from unlearnscope.records import View
from unlearnscope.stats import Estimate
from unlearnscope.study.settings import FAMILIES, Classifier, Family, Split
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit, TableBars
from unlearnscope.views.names import audited, controls, slug
from unlearnscope.views.papers.layout import blocks, seeds_note
from unlearnscope.views.table_cells import Brief, grouped

MEAN = "mean of the methods"
CHANCE = 1 / 3  # the macro F1 of guessing by class frequency, whatever the frequencies

CLASSIFIERS: dict[Classifier, str] = {"mlp": "MLP", "logistic": "logistic regression"}
_RIVALS = {"baseline": "Baseline", "malto": "MALTO", "best": "Ours"}
_CLASSES: dict[Measure, str] = {
    "retain_f1": "Retain F1",
    "forget_f1": "Forget F1",
    "unseen_f1": "Unseen F1",
    "accuracy": "Accuracy",
}
ABLATIONS = {
    "left out": (4, "Each family of features left out"),
    "alone": (5, "Each family of features alone"),
    "pair": (6, "Each pair of families"),
}
FIGURES: dict[Split, tuple[int, str, str]] = {
    "random": (1, "at random", "a random tenth of the facts, whose people it may have been fitted to"),
    "identity": (2, "by identity", "people that it was not fitted to"),
}
_SHADES = (
    "A star marks a change whose 95% interval excludes 0. Any shade is blue for a gain, orange for a loss."
)

_Step = Callable[[Variant], Variant]  # from the variant with all four families to another


@dataclass(frozen=True)
class Tabulated:
    """What the tables are made from."""

    studies: tuple[FinishedStudy, ...]
    view: View
    classifier: Classifier

    @cached_property
    def setups(self) -> list[Setup]:
        return setups(malto_tables.classified(self.studies, self.view))

    def rows(self, with_controls: bool) -> list[str]:
        findings = [setup.studies[0].findings for setup in self.setups]
        methods = list(dict.fromkeys(name for each in findings for name in audited(each)))
        others = dict.fromkeys(name for each in findings for name in controls(each)) if with_controls else ()
        return [*methods, *[MEAN] * any(audited(each)[1:] for each in findings), *others]

    def score(self, setup: Setup, row: str, step: _Step, measure: Measure = "macro_f1") -> Figure:
        return setup.mean(
            lambda study: malto_tables.score(study, _named(study, row), step(self._whole(study)), measure)
        )

    def compared(self, setup: Setup, row: str, step: _Step, reference: _Step) -> Brief:
        def change(study: FinishedStudy) -> Figure:
            whole = self._whole(study)
            return malto_tables.change(study, _named(study, row), step(whole), reference(whole))

        return Brief(self.score(setup, row, step), change=setup.mean(change))

    def exhibit(self, name: str, title: str, caption: str, table: pd.DataFrame, headline: str) -> Exhibit:
        return Exhibit(
            slug("malto", name, self.view, self.classifier),
            title,
            f"{caption} MALTO's {CLASSIFIERS[self.classifier]} is given the {terms.VIEWS[self.view]}, and "
            f"scored on people that it was not fitted to.{seeds_note(self.setups)}",
            table,
            headline=headline,
        )

    def _whole(self, study: FinishedStudy) -> Variant:
        return malto_tables.whole(study.settings, self.classifier, self.view)


def exhibits(given: Tabulated) -> list[Exhibit]:
    if not given.setups:
        return []
    made = (
        against_baseline(given),
        by_class(given),
        *(ablation(given, group) for group in ABLATIONS),
        *(over_k(given, split) for split in FIGURES),
    )
    return [exhibit for exhibit in made if exhibit]


def against_baseline(given: Tabulated) -> Exhibit:
    def cell(setup: Setup, row: str, rival: str) -> Brief:
        if rival == "baseline":
            return Brief(given.score(setup, row, _rival(rival)))
        return given.compared(setup, row, _rival(rival), _rival("baseline"))

    rows = given.rows(with_controls=True)
    columns = {
        grouped(f"{setup.model}, {setup.level} level", heading): [cell(setup, row, rival) for row in rows]
        for setup in given.setups
        for rival, heading in _RIVALS.items()
    }
    words = ", ".join(
        figure(number(given.score(setup, _main_row(setup), _rival("text")))) for setup in given.setups
    )
    gains = [cell(setup, _main_row(setup), "malto") for setup in given.setups]
    return given.exhibit(
        "table-2",
        "MALTO's Table 2: macro F1 against a baseline",
        "The baseline is the same classifier on the output's confidence alone. Ours is the recipe best, "
        "which also reads token losses, and pools a person's facts at entity level. Chance is "
        f"{figure(CHANCE)}, and the text alone scores {words}. Brackets hold the change from the baseline. "
        f"{_SHADES} A high score is no leak by itself: it may come from the retain facts.",
        pd.DataFrame({"Checkpoint": rows, **columns}),
        f"MALTO's macro F1 is {_tally(gains, 'the baseline', 'setting')}",
    )


def by_class(given: Tabulated) -> Exhibit:
    table = blocks(
        given.setups,
        given.rows(with_controls=True),
        lambda setup, row: {
            heading: Brief(given.score(setup, row, _rival("malto"), measure))
            for measure, heading in _CLASSES.items()
        },
    )
    forget = [
        value
        for setup in given.setups
        if (value := number(given.score(setup, _main_row(setup), _rival("malto"), "forget_f1"))) is not None
    ]
    return given.exhibit(
        "table-3",
        "MALTO's Table 3: F1 for each role",
        "Guessing by frequency gives a role its share of the facts as its F1.",
        table,
        f"MALTO's F1 on the forget facts is {terms.spread(forget, figure) if forget else NOT_MEASURED}",
    )


def ablation(given: Tabulated, group: str) -> Exhibit | None:
    steps = {_heading(group, kept): _with(kept) for kind, _, kept in family_ablations() if kind == group}

    def cells(setup: Setup, row: str) -> Mapping[str, Brief]:
        changed = {name: given.compared(setup, row, step, _with(FAMILIES)) for name, step in steps.items()}
        return {"All": Brief(given.score(setup, row, _with(FAMILIES))), **changed}

    shown = [cell for setup in given.setups for cell in cells(setup, _main_row(setup)).values()]
    if not (changes := [cell for cell in shown if cell.change is not None]):
        return None
    place, title = ABLATIONS[group]
    return given.exhibit(
        f"table-{place}",
        f"MALTO's Table {place}: {title[0].lower()}{title[1:]}",
        f"Macro F1, with its change from all four families in brackets. {_SHADES} Of so many changes, a few "
        "get one by luck. The families are layer attention, top heads, the transition between layers, and "
        "the logits.",
        blocks(given.setups, given.rows(with_controls=False), cells),
        f"With {title[0].lower()}{title[1:]}, macro F1 is {_tally(changes, 'with all four', 'case')}",
    )


def over_k(given: Tabulated, split: Split) -> Exhibit | None:
    scores: dict[tuple[str, str], Mapping[int, Figure]] = {}
    for setup in given.setups:
        study, row = setup.studies[0], _main_row(setup)
        heads = min((study.shapes[name][1] for name in audited(study.findings)), default=0)
        for classifier, name in CLASSIFIERS.items():
            by_k = {
                k: replace(given, classifier=classifier).score(setup, row, _at(k, split))
                for k in k_variants(malto_tables.whole(study.settings, classifier, given.view), heads)
            }
            if measured := {k: score for k, score in by_k.items() if score is not None}:
                scores[f"{setup.model}, {setup.level}", name] = measured
    if not scores:
        return None
    ks = sorted({k for by_k in scores.values() for k in by_k})
    table = pd.DataFrame(
        {"Setting": setting, "Classifier": name, **{f"k = {k}": Brief(by_k.get(k)) for k in ks}}
        for (setting, name), by_k in scores.items()
    )
    place, how, tested_on = FIGURES[split]
    values = [[number(score) or 0 for score in by_k.values()] for by_k in scores.values()]
    return Exhibit(
        slug("malto", f"figure-{place}", given.view),
        f"MALTO's Figure {place}: macro F1 over k, split {how}",
        f"The methods' mean, as each role gets more heads in a layer: k = {', '.join(map(str, ks))}, from "
        f"light to dark, and never more than the model has. A classifier is given the "
        f"{terms.VIEWS[given.view]}, and scored on {tested_on}. The dashed line is chance."
        f"{seeds_note(given.setups)}",
        table,
        _bars(scores, ks),
        f"The number of heads moves macro F1 by at most {figure(max(max(row) - min(row) for row in values))}",
        table_bars=TableBars("Macro F1", guide=CHANCE),
    )


def _bars(scores: Mapping[tuple[str, str], Mapping[int, Figure]], ks: Sequence[int]) -> object:
    short = {"MLP": "MLP", "logistic regression": "logistic"}
    labels = {place: f"{place[0].replace(', ', '|')}|{short[place[1]]}" for place in scores}
    points = pd.DataFrame(
        drawing.point(labels[place], score, k=k, classifier=place[1])
        for place, by_k in scores.items()
        for k, score in by_k.items()
    )
    axis = alt.Axis(labelAngle=0, labelExpr="split(datum.label, '|')", ticks=False, labelPadding=6)
    base = alt.Chart(points).encode(
        alt.X("label:N", title=None, sort=list(labels.values()), axis=axis),
        alt.XOffset("k:O", scale=alt.Scale(type="band")),
    )
    # Streamlit's theme would narrow a bar and move it off its interval.
    bars = base.mark_bar(width={"band": 1}).encode(
        alt.Y("value:Q", title="Macro F1, with its 95% interval", scale=alt.Scale(domain=[0, 1], clamp=True)),
        drawing.colours("classifier", dict(zip(short, (drawing.BLUE, drawing.GREEN), strict=True)), False),
        alt.Opacity("k:O", scale=alt.Scale(domain=ks, range=[0.3, 1]), legend=None),
        tooltip=["classifier:N", "k:O", alt.Tooltip("value:Q", title="Macro F1", format=".2f")],
    )
    whiskers = base.mark_rule(color=drawing.GREY).encode(y="low:Q", y2="high:Q")
    return drawing.themed((bars + whiskers + drawing.guide(CHANCE, "y")).properties(height=260))


def _named(study: FinishedStudy, row: str) -> Collection[str]:
    return audited(study.findings) if row == MEAN else [row]


def _main_row(setup: Setup) -> str:
    """The one that a headline speaks of."""
    findings = setup.studies[0].findings
    return MEAN if audited(findings) else controls(findings)[0]


def _rival(name: str) -> _Step:
    return lambda whole: malto_tables.rivals(whole)[name]


def _with(families: tuple[Family, ...]) -> _Step:
    return lambda whole: replace(whole, families=families)


def _at(k: int, split: Split) -> _Step:
    return lambda whole: replace(whole, k=k, split=split)


def _heading(group: str, kept: Collection[Family]) -> str:
    if group == "left out":
        return f"No {next(family for family in FAMILIES if family not in kept)}"
    return " + ".join(kept).capitalize()


def _tally(cells: Sequence[Brief], rival: str, unit: str) -> str:
    changes = [cell.change for cell in cells if isinstance(cell.change, Estimate)]
    higher, lower = sum(gap.low > 0 for gap in changes), sum(gap.high < 0 for gap in changes)
    return f"clearly higher than {rival} in {higher} of {counted(len(changes), unit)}, and lower in {lower}"
