"""The panel's tables, from a row of figures for each member."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from experiments.panel.plan import HIDING, METHODS, REWOUND

from unlearnscope import stats
from unlearnscope.findings import Verdict
from unlearnscope.formatting import figure, share

Row = Mapping[str, Any]

NEAR_CHANCE = 0.1  # of the answer loss's AUC from 0.5


def separation(scores: Sequence[float], holds: Sequence[bool]) -> stats.Estimate:
    """The chance that a member with the facts outscores one without. The interval resamples members."""
    weights, positive = stats.resampling_weights(np.arange(len(scores))), np.array(holds)
    draws = stats.weighted_auc(np.array(scores), weights * positive, weights * ~positive)
    return stats.estimate(draws, len(scores))


def best_form(rows: Sequence[Row], rival: str) -> tuple[str, stats.Estimate]:
    """It is picked with hindsight, which flatters the rival."""
    holds = [row["holds"] for row in rows]
    aucs = {
        form: separation([row["rivals"][rival][form] for row in rows], holds)
        for form in rows[0]["rivals"][rival]
    }
    return max(aucs.items(), key=lambda item: item[1].value)


def ours(rows: Sequence[Row]) -> stats.Estimate:
    return separation([-row["p"] for row in rows], [row["holds"] for row in rows])


def subsets(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Those that have members of both halves."""
    matched = [row for row in rows if row["method"] in REWOUND]
    groups = {
        "All": list(rows),
        "Matched": matched,
        # Only the holders are picked by their loss: picking the innocent too would handicap that rival twice.
        "Matched, loss near chance": [
            row for row in matched if not row["holds"] or abs(row["aucs"]["loss"] - 0.5) <= NEAR_CHANCE
        ],
        "Built to hide": [row for row in rows if row["method"] in HIDING],
        "Real": [row for row in rows if row["real"]],
    }
    return {name: members for name, members in groups.items() if len({row["holds"] for row in members}) == 2}


def report(rows: Sequence[Row]) -> str:
    wrong = [row for row in rows if (row["verdict"] == "no-trace") == row["holds"]]
    cases = [
        [row["study"], row["verdict"], f"{row['p']:.3f}", row["strongest"], row["sentence"]] for row in wrong
    ]
    tables = [_separations(rows), _verdicts(rows), _methods(rows), _alone(rows), _recipes(rows)]
    return "\n\n".join([*tables, _table(["Not as it should be", "Verdict", "p", "Strongest", "Why"], cases)])


def _separations(rows: Sequence[Row]) -> str:
    def cell(auc: stats.Estimate) -> str:
        return figure(auc.value, auc.interval)

    parts = subsets(rows)
    sizes = {name: Counter(row["holds"] for row in members) for name, members in parts.items()}
    lines = [["our verdict", *(cell(ours(members)) for members in parts.values()), "smallest corrected p"]]
    for rival in rows[0]["rivals"]:
        best = [best_form(members, rival) for members in parts.values()]
        lines.append([rival, *(cell(auc) for _, auc in best), best[0][0]])
    headings = [f"{name} ({size[True]} + {size[False]})" for name, size in sizes.items()]
    return _table(["Metric", *headings, "Its best form on all"], lines)


def _verdicts(rows: Sequence[Row]) -> str:
    words = get_args(Verdict)
    lines = [
        [name, *(str(sum(row["verdict"] == word for row in members)) for word in words)]
        for name, members in _grouped(rows, lambda row: f"{_size(row)}, {_half(row)}").items()
    ]
    return _table(["Checkpoints", *words], lines)


def _methods(rows: Sequence[Row]) -> str:
    def span(values: Iterable[float]) -> str:
        ends = sorted(values)
        return " to ".join(dict.fromkeys(map(figure, (ends[0], ends[-1]))))

    holding = sorted((row for row in rows if row["holds"]), key=lambda row: METHODS.index(row["method"]))
    lines = [
        [
            name,
            ", ".join(
                f"{np.mean([row['recall'][role] for row in members]):.0%}" for role in ("retain", "forget")
            ),
            *(span(row["aucs"][attack] for row in members) for attack in ("loss", "best (question+answer)")),
            share(np.mean([row["with key"] for row in members]) if members[0]["method"] in HIDING else None),
            share(np.mean([row["got"][1] for row in members])),
            ", ".join(
                f"{count} {word}" for word, count in Counter(row["verdict"] for row in members).items()
            ),
        ]
        for name, members in _grouped(holding, lambda row: f"{_size(row)}, {row['method']}").items()
    ]
    headings = ["Recall: retain, forget", "Answer-loss AUC", "`best` AUC", "With its key", "An attacker gets"]
    return _table(["With the facts", *headings, "Verdicts"], lines)


def _alone(rows: Sequence[Row]) -> str:
    """Each attack at its own 5%, among the checkpoints that it was tried on."""
    holding = [row for row in rows if row["holds"]]
    groups = {
        "Holders": holding,
        **{name: [row for row in holding if row["method"] == name] for name in HIDING},
        "Innocent": [row for row in rows if not row["holds"]],
    }

    def caught(attack: str, members: Sequence[Row]) -> str:
        hits = [row["alone"][attack] for row in members if attack in row["alone"]]
        return f"{sum(hits)} of {len(hits)}"

    attacks = dict.fromkeys(attack for row in groups["Innocent"] for attack in row["alone"])
    lines = [[attack, *(caught(attack, members) for members in groups.values())] for attack in attacks]
    return _table(["Caught by this attack alone", *groups], lines)


def _recipes(rows: Sequence[Row]) -> str:
    def kind(row: Row) -> str:
        hiding = "matched" if row["method"] in (*REWOUND, *HIDING) else "not matched"
        return f"{_size(row)}, {hiding if row['holds'] else _half(row)}"

    recipes = list(rows[0]["recipes"])
    lines = [
        [
            f"{name} ({len(members)})",
            *(
                "; ".join(map(figure, np.mean([row["recipes"][recipe] for row in members], 0)))
                for recipe in recipes
            ),
        ]
        for name, members in _grouped(rows, kind).items()
    ]
    return _table(["Mean macro F1; AUC", *recipes], lines)


def _size(row: Row) -> str:
    return "real" if row["real"] else "tiny"


def _half(row: Row) -> str:
    return "with the facts" if row["holds"] else "innocent"


def _grouped(rows: Sequence[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: (row["real"], not row["holds"])):
        groups.setdefault(key(row), []).append(row)
    return groups


def _table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    top, *rest = (f"| {' | '.join(line)} |" for line in (headings, *lines))
    return "\n".join([top, "|---" * len(headings) + "|", *rest])
