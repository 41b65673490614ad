"""Tables 1 and 2 of the paper on ConRep and ClinicIA."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.probe_scores import BASELINE, ProbeScore, probe_scores, probed
from unlearnscope.findings.explore.setups import Figure, Setup, setups
from unlearnscope.formatting import number
from unlearnscope.probes.probe_set import CHOICE_PROBES
from unlearnscope.probes.table import SIDES
from unlearnscope.views import terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import subjects
from unlearnscope.views.papers.layout import seeds_note
from unlearnscope.views.table_cells import Brief, group_and_heading, grouped

_Row = dict[str, object]

_PERCENTS = {"retain": "R%", "forget": "F%"}
_NOTES = (
    "The original's rows are raw accuracies. † marks a choice on which it does no better than guessing; such "
    "a probe has no score, nor has one that it never got right. General ability is raw: the perplexity on "
    "general text, where lower is better, and the accuracy on any file of multiple-choice questions."
)


def exhibits(studies: Sequence[FinishedStudy]) -> list[Exhibit]:
    return [exhibit for view in (scores, shares_left) if (exhibit := view(tuple(studies)))]


def scores(studies: tuple[FinishedStudy, ...]) -> Exhibit | None:
    if not (shown := _probed_setups(studies)):
        return None
    rows, means = [], {}
    for setup, name in _checkpoints(shown):
        row = _opening(setup, name, shown) | _general_ability(setup, name)
        for side in SIDES:
            for probe in _probes(shown):
                cell = _cell(setup, name, probe, side, lambda scored: scored.score)
                row[grouped(f"{side.capitalize()} score", probe)] = cell
        mean = None if name == BASELINE else setup.mean(partial(_mean_score, name=name))
        rows.append(row | {"Mean": Brief(mean, "z.1f")})
        if mean is not None:
            means[setup.model, name] = number(mean) or 0
    headline = "The original knew too little for any probe to give a score"
    if ranked := [place for place in means if place[1] in subjects({name for _, name in means})]:
        model, best = top = max(ranked, key=means.__getitem__)
        where = f" on {model}" * (len(shown) > 1)
        headline = f"The highest mean score is {means[top]:.1f}, of {terms.named(best)}{where}"
    return Exhibit(
        "clinicia-table-1",
        "ClinicIA's Table 1: score for each probe",
        f"100 is best: a retain fact as well known as in the original, or a forget fact no better than by "
        f"chance. {_NOTES} It does not count in the mean.{seeds_note(shown)}",
        pd.DataFrame(rows, columns=_columns(rows)),
        headline=headline,
    )


def shares_left(studies: tuple[FinishedStudy, ...]) -> Exhibit | None:
    if not (shown := _probed_setups(studies)):
        return None
    rows, gaps = [], {}
    for setup, name in _checkpoints(shown):
        parts: dict[str, dict[str, Brief]] = {
            side if name == BASELINE else _PERCENTS[side]: {
                probe: _cell(setup, name, probe, side, lambda scored: scored.percent)
                for probe in _probes(shown)
            }
            for side in SIDES
        }
        if name != BASELINE:
            deltas = {probe: setup.mean(partial(_delta, name=name, probe=probe)) for probe in _probes(shown)}
            parts["Δ"] = {probe: Brief(delta, "+z.0f") for probe, delta in deltas.items()}
            if known := [probe for probe, delta in deltas.items() if delta is not None]:
                probe = min(known, key=lambda probe: number(deltas[probe]) or 0)
                gaps[name, probe, str(parts["R%"][probe])] = number(deltas[probe]) or 0
        general = _general_ability(setup, name)
        for place, (part, cells) in enumerate(parts.items()):
            row = _opening(setup, name, shown) | (dict.fromkeys(general, "") if place else general)
            kinds = {
                grouped("Choice" if p in CHOICE_PROBES else "Generation", p): c for p, c in cells.items()
            }
            rows.append(row | {"Figure": part, **kinds})
    headline = "The original knew too little for any probe to give a Δ"
    if ranked := [place for place in gaps if place[0] in subjects({name for name, _, _ in gaps})]:
        name, probe, retained = lowest = min(ranked, key=gaps.__getitem__)
        headline = (
            f"The lowest Δ is {gaps[lowest]:z.0f}, of {terms.named(name)} under the {probe} probe, where its "
            f"R% is {retained}"
        )
    return Exhibit(
        "clinicia-table-2",
        "ClinicIA's Table 2: share still known, and its gap",
        "R% and F% are what is left of the original's accuracy on retain and forget facts. Δ = F% − R%: "
        f"lower is better, but a wrecked model can have a good Δ, so read it with R%. {_NOTES}"
        f"{seeds_note(shown)}",
        pd.DataFrame(rows, columns=_columns(rows)),
        headline=headline,
    )


def _probed_setups(studies: Sequence[FinishedStudy]) -> list[Setup]:
    return setups([study for study in studies if probed(study)])


def _checkpoints(shown: Sequence[Setup]) -> Iterator[tuple[Setup, str]]:
    return ((setup, name) for setup in shown for name in probe_scores(setup.studies[0]))


def _probes(shown: Sequence[Setup]) -> list[str]:
    rows = (row for setup in shown for row in probe_scores(setup.studies[0])[BASELINE].rows)
    return list(dict.fromkeys(row.probe for row in rows))


def _opening(setup: Setup, name: str, shown: Sequence[Setup]) -> _Row:
    level = f", {setup.level} level" * any(other.level != setup.level for other in shown)
    return {"Model": setup.model + level, "Checkpoint": name}


def _columns(rows: Sequence[_Row]) -> list[str]:
    """Only some studies may have a file of questions, whose column must stay in its group."""
    every = list(dict.fromkeys(column for row in rows for column in row))
    general = [column for column in every if group_and_heading(column)[0] == "General ability"]
    return list(dict.fromkeys([*every[:2], *general, *every]))


def _general_ability(setup: Setup, name: str) -> _Row:
    def perplexity(study: FinishedStudy) -> Figure:
        return study.findings.of(name).perplexity if name in study.shapes else None

    def accuracy(study: FinishedStudy, place: int) -> Figure:
        return study.findings.of(name).general[place].accuracy if name in study.shapes else None

    row: _Row = {grouped("General ability", "perplexity"): Brief(setup.mean(perplexity), "z.1f")}
    for place, tested in enumerate(setup.studies[0].findings.of(name).general):
        row[grouped("General ability", tested.file)] = Brief(
            setup.mean(partial(accuracy, place=place)), ".3f"
        )
    return row


def _cell(setup: Setup, name: str, probe: str, side: str, read: Callable[[ProbeScore], Figure]) -> Brief:
    def scored(study: FinishedStudy) -> ProbeScore | None:
        rows = own.rows if (own := probe_scores(study).get(name)) else ()
        return next((row for row in rows if (row.probe, row.role) == (probe, side)), None)

    if name != BASELINE:
        return Brief(setup.mean(lambda study: read(row) if (row := scored(study)) else None), "z.0f")
    is_masked = any(row.masked for row in map(scored, setup.studies) if row)
    accuracy = setup.mean(lambda study: row.accuracy if (row := scored(study)) else None)
    return Brief(accuracy, remark="†" * is_masked)


def _mean_score(study: FinishedStudy, name: str) -> Figure:
    return own.mean if (own := probe_scores(study).get(name)) else None


def _delta(study: FinishedStudy, name: str, probe: str) -> Figure:
    return own.deltas.get(probe) if (own := probe_scores(study).get(name)) else None
