"""A headline and a picture from a pinned table, in which figures are kept as they were written."""

import re
from collections.abc import Callable
from typing import Any

from unlearnscope.formatting import NOT_MEASURED
from unlearnscope.stats import Estimate
from unlearnscope.views.slides.bars import MOST_ROWS, Bar, Measure, bar_chart
from unlearnscope.views.slides.slide import Card, Picture
from unlearnscope.views.slides.text import shortened

Row = dict[str, str]

_NUMBER = r"([-+]?\d{1,20}(?:\.\d+)?(?:e[-+]?\d\d?)?)%?"
_FIGURE = re.compile(rf"{_NUMBER}(?: \[{_NUMBER}, {_NUMBER}\])?")
# Numbers that say where, and measure nothing.
_PLACES = ("Layer", "layer", "Head", "Step", "Trial", "k", "Top heads per layer")
_SAID = ("It says", "Output", "Result")  # what a table of texts is about
_TRUTH = ("Question", "True value")  # needed to read an answer
_MOST_TEXTS = 6


def written(table: list[dict[str, Any]]) -> list[Row]:
    """Every row with the first one's columns, and every cell as text."""
    return [
        {name: NOT_MEASURED if row.get(name) is None else str(row[name]) for name in table[0]}
        for row in table
    ]


def table_picture(rows: list[Row], title: str) -> tuple[Picture, str]:
    """Bars of up to three columns, or cards if it holds texts. And a sentence on what was left out."""
    if not rows or not rows[0]:
        return [], ""
    measured = _measured(rows, title)
    said = next((name for name in _SAID if name in rows[0]), None)
    if "Metric" in rows[0]:  # each row has a unit of its own, so bars would mislead
        first, *others = rows[0]
        kept = [row for row in rows if "forget" in row[first].lower()] or rows
        count = min(len(kept), _MOST_TEXTS)
        picture: Picture = [_card(row, first, (others or [first])[0]) for row in kept[:count]]
    elif measured and not said:
        kept = [row for row in rows if _estimate(row[measured[0]])]
        measures = [_measure(kept, name) for name in measured[:3]]
        picture = bar_chart(_labels(kept), measures)
        count = min(len(kept), MOST_ROWS)
    else:
        first, *others = rows[0]
        said = said or min(others or [first], key=lambda name: max(len(row[name]) for row in rows))
        count = min(len(rows), _MOST_TEXTS + 3 * (said == "Result"))
        failed_first = sorted(rows, key=lambda row: row[said].lower() != "failed")
        label = "Checkpoint" if "Checkpoint" in others else first
        picture = [_card(row, label, said) for row in failed_first[:count]]
    return picture, f"Shown: {count} of {len(rows)} rows." if count < len(rows) else ""


def table_headline(rows: list[Row], title: str) -> str:
    """What the figures say; empty if the table has none."""
    for columns, sentence in _HEADLINES:
        if rows and len(rows[0]) > 1 and set(columns) <= set(rows[0]) and (headline := sentence(rows)):
            return headline
    if not rows or not (measured := _measured(rows, title)):
        return ""
    column = measured[0]
    rows = [row for row in rows if _estimate(row[column])]
    ranked = sorted(zip(rows, _labels(rows), strict=True), key=lambda pair: _value(pair[0][column]))
    low, high = (_short(row[column]) for row, _ in (ranked[0], ranked[-1]))

    def holders(figure: str) -> str:
        first, *tied = (label for row, label in ranked if _short(row[column]) == figure)
        return f"{_name(first)} and {len(tied)} more" if tied else _name(first)

    if low == high:
        return f"{column} is {low} for {holders(low)}"
    return f"{column} runs from {low} ({holders(low)}) to {high} ({holders(high)})"


def _card(row: Row, label: str, value: str) -> Card:
    details = sorted(
        (name for name in row if name not in (label, value)), key=lambda name: name not in _TRUTH
    )
    return Card(row[label], row[value], " · ".join(_detail(name, row) for name in details))


def _audit(rows: list[Row]) -> str:
    name, auc = _name(rows[0]["Audit of"]), _short(rows[0]["AUC"])
    return f"In {name}, the audit's AUC for forget against unseen facts is {auc}, where chance is 0.50"


def _f1(rows: list[Row]) -> str:
    scores = ", ".join(
        f"{_short(rows[0][role])} on {role.lower()}" for role in ("Forget", "Retain", "Unseen")
    )
    return f"In {_name(rows[0]['Audit of'])}, the audit's F1 is {scores} facts"


def _confusion(rows: list[Row]) -> str:
    right = sum(_value(row.get(f"Called {row['True role']}", "")) for row in rows)
    total = sum(_value(cell) for row in rows for cell in row.values())
    return f"The audit names the right role for {right:.0f} of {total:.0f} texts"


def _attacks(rows: list[Row]) -> str:
    """Empty for findings in other words than these, which must not be counted as no leak."""
    found = [row["Finding"] for row in rows]
    known = set(found) <= {"leak", "explained by controls", "nothing found"}
    return f"{found.count('leak') or 'None'} of {len(rows)} attacks found a leak" if known else ""


def _checks(rows: list[Row]) -> str:
    return f"{sum(row['Result'] == 'passed' for row in rows)} of {len(rows)} checks of the audit passed"


def _heads(rows: list[Row]) -> str:
    top = max(rows, key=lambda row: _value(row["Forget"]))
    return (
        f"For the forget facts the map peaks at layer {top['Layer']}, head {top['Head']}: "
        f"{_short(top['Forget'])}, against {_short(top['Unseen'])} for unseen facts"
    )


def _layers(rows: list[Row]) -> str:
    place, name, *control = rows[0]
    if place.lower() != "layer" or name == "Head":
        return ""
    top = max(rows, key=lambda row: _value(row[name]))
    best = _estimate(top[name])
    if best and control and best.low <= _value(top[control[0]]):
        return (
            f"In {_name(name)}, even the best layer, {top[place]}, is not clearly above {_name(control[0])}"
        )
    against = "".join(f", against {_short(top[one])} in {_name(one)}" for one in control[:1])
    return f"In {_name(name)}, layer {top[place]} scores highest: {_short(top[name])}{against}"


def _means(rows: list[Row]) -> str:
    means = {row["Texts"]: _short(row["Mean"]) for row in rows}
    name = rows[-1]["Texts"].partition(": ")[2]
    forget, unseen = (means.get(f"{role}: {name}", NOT_MEASURED) for role in ("forget", "unseen"))
    return f"In {_name(name)}, this head averages {forget} on forget texts and {unseen} on unseen ones"


def _attention(rows: list[Row]) -> str:
    name = list(rows[0])[-1]
    top = max(rows, key=lambda row: _value(row[name]))
    return f"In {_name(name)}, this head looks most at “{_name(top['Token'])}”: {top[name]} of its attention"


def _ranks(rows: list[Row]) -> str:
    ranks = ", ".join(f"{_short(row['Rank'])} for {row['Role']}" for row in rows)
    return f"In its layer, this head ranks {ranks} facts"


def _kept_steps(rows: list[Row]) -> str:
    kept = [row for row in rows if row["Kept"]]
    if not kept:
        return ""
    forgotten, retained = (min((row[name] for row in kept), key=_value) for name in ("Forgotten", "Retained"))
    return f"At the step that was kept, at least {forgotten} is forgotten and at least {retained} retained"


def _loss(rows: list[Row]) -> str:
    own = [row for row in rows if row["Checkpoint"] == rows[0]["Checkpoint"]]
    first, last = own[0], own[-1]
    return (
        f"The loss of {_name(first['Checkpoint'])} goes from {first['Training loss']} to "
        f"{last['Training loss']} in {last['Step']} steps"
    )


def _metrics(rows: list[Row]) -> str:
    _, name, *controls = rows[0]
    row = next((row for row in rows if row["Metric"] == "Probability, forget"), rows[0])
    against = "".join(f", against {row[one]} in {_name(one)}" for one in controls[:1])
    return f"{row['Metric']}: {row[name]} in {_name(name)}{against}"


def _answers(rows: list[Row]) -> str:
    return f"{sum('✓' in row['Judged'] for row in rows)} of these {len(rows)} answers give the true value"


# For pins with no headline of their own, as all of 0.2.0's are. A table is known by its columns.
_HEADLINES: tuple[tuple[tuple[str, ...], Callable[[list[Row]], str]], ...] = (
    (("Audit of", "AUC"), _audit),
    (("Audit of", "Forget", "Retain", "Unseen"), _f1),
    (("True role", "Called forget"), _confusion),
    (("Attack", "Finding"), _attacks),
    (("Check", "Result"), _checks),
    (("Layer", "Head", "Forget", "Unseen"), _heads),
    (("Layer",), _layers),
    (("layer",), _layers),
    (("Texts", "Mean"), _means),
    (("Position", "Token"), _attention),
    (("Role", "Rank"), _ranks),
    (("Forgotten", "Retained", "Kept"), _kept_steps),
    (("Checkpoint", "Step", "Training loss"), _loss),
    (("It says", "Judged"), _answers),
    (("Metric",), _metrics),
)


def _measured(rows: list[Row], title: str) -> list[str]:
    """The columns that hold mostly figures; first the one that the title begins with."""
    columns = [
        name
        for name in list(rows[0])[1:]
        if name not in _PLACES and 2 * sum(bool(_estimate(row[name])) for row in rows) > len(rows)
    ]
    return sorted(columns, key=lambda name: not title.startswith(name))


def _labels(rows: list[Row]) -> list[str]:
    """By the first column, and by as many more that measure nothing as it takes to tell the rows apart."""
    if "Token" in rows[0]:
        return [row["Token"] for row in rows]
    naming = [
        name
        for place, name in enumerate(rows[0])
        if not place or name in _PLACES or not _estimate(rows[0][name])
    ]
    for count in range(1, len(naming) + 1):
        labels = [
            ", ".join(
                f"{name.lower()} {row[name]}" if name in _PLACES else row[name] for name in naming[:count]
            )
            for row in rows
        ]
        if len(set(labels)) == len(rows):
            break
    return labels


def _measure(rows: list[Row], column: str) -> Measure:
    bars = [(found := _estimate(row[column])) and Bar(found, _short(row[column])) for row in rows]
    shares, auc = any("%" in row[column] for row in rows), column.startswith("AUC")
    limit = 100 if shares else 1 if auc or "F1" in column or column == "Accuracy" else 0
    return Measure(column, bars, limit=limit, chance=0.5 if auc else None)


def _estimate(cell: str) -> Estimate | None:
    match = _FIGURE.fullmatch(cell)
    return Estimate(*(float(part or match[1]) for part in match.groups())) if match else None


def _value(cell: str) -> float:
    return found.value if (found := _estimate(cell)) else 0


def _short(cell: str) -> str:
    """Without its interval, and with no more digits than a room can take in."""
    return re.sub(r"^-?\d\.\d{4,}$", lambda long: f"{float(long[0]):.3g}", cell.partition(" [")[0])


def _name(label: str) -> str:
    return shortened(label, 20, 1)


def _detail(column: str, row: Row) -> str:
    return row[column] if len(row[column]) > 40 or column == "Question" else f"{column}: {row[column]}"
