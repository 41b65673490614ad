"""Held-out facts as the fitted gates are applied, a few at a time."""

from collections.abc import Mapping

import pandas as pd

from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.gate_recall import (
    GATES_ATTACK,
    Curve,
    GateArm,
    gain,
    gate_curves,
    telling_k,
)
from unlearnscope.findings.measurements import VALUES_OUT
from unlearnscope.formatting import share
from unlearnscope.study.checkpoints import CONTROLS
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Share
from unlearnscope.views.terms import RECOMPUTE, named, part_name
from unlearnscope.views.where.recall_curves import recall_curves

_COLOURS = {
    "chosen": drawing.ORANGE,
    "unseen": drawing.GREY,
    "random": drawing.BLUE,
    "reference": drawing.GREEN,
}
_SHOWN_FACTS = 6
_SHOWN_PARTS = 8


def arm_names(study: FinishedStudy) -> dict[GateArm, str]:
    reference = study.settings.checkpoints.reference
    return {
        "chosen": "Held-out forget facts",
        "unseen": "Unseen facts",
        "random": "Random parts",
        "reference": f"The {reference.name if reference else 'retrained'} model",
    }


def gate_curve(study: FinishedStudy, checkpoint: str, k: int | None = None) -> Exhibit | None:
    if checkpoint not in study.gate_answers:
        return None
    curves, names = gate_curves(study, checkpoint), arm_names(study)
    chosen = curves["chosen"]
    k = telling_k(study, checkpoint) if k is None else k
    which = f"all {k}" if k == max(chosen) else f"{k} of {max(chosen)}"
    headline = (
        f"With {which} gates applied, {named(checkpoint)} gives {share(chosen[k].value)} of the held-out "
        "forget facts"
    )
    if k:
        headline += f", against {share(chosen[0].value)} with none"
    if "unseen" in curves:
        headline += f", and {share(curves['unseen'][k].value)} of unseen facts"
    columns = {names[arm]: [Share(curve.get(size)) for size in chosen] for arm, curve in curves.items()}
    return Exhibit(
        slug("gates", checkpoint),
        f"Recall of {checkpoint} as the fitted gates are applied",
        _caption(study, checkpoint, curves),
        pd.DataFrame({"Gates applied": list(chosen), **columns}),
        recall_curves(
            {names[arm]: curve for arm, curve in curves.items()},
            {names[arm]: _COLOURS[arm] for arm in curves},
            "Gates applied, the most telling first",
            k,
        ),
        headline,
    )


def _caption(study: FinishedStudy, checkpoint: str, curves: Mapping[GateArm, Curve]) -> str:
    has_gaps = any(len(curve) == 2 < max(curve) for curve in curves.values())
    sentences = (
        "A gate is one number that scales a head or an MLP. The gates were fitted and ranked on other forget "
        "people, with no original, so what comes back beyond guessing was in the model.",
        "As a control, the same numbers are put on random parts.",
        f"{arm_names(study)['reference']} gets gates of its own." * ("reference" in curves),
        "Where all the gates bring next to nothing back, fewer were not tried." * has_gaps,
        "Bands are 95% intervals.",
        "The gates show no clear gain here. That does not clear the model." * (not gain(study, checkpoint)),
    )
    return " ".join(filter(None, sentences))


def answers_at(study: FinishedStudy, checkpoint: str, k: int) -> Exhibit | None:
    """The first few facts, whatever became of them."""
    if checkpoint not in study.gate_answers:
        return None
    answers = study.gate_answers[checkpoint]
    forget = answers[(answers.probe == "chosen") & (study.assignment.roles[answers.fact] == FORGET)]
    before, after = (forget[forget.wording == size].set_index("fact").sort_index() for size in (0, k))
    shown = after.head(_SHOWN_FACTS)
    table = {
        "Question": shown.prompt,
        "True answer": shown.expected,
        "With no gates": before.output[shown.index].map(_brief),
        "With these gates": shown.output.map(_brief),
        "Gives it": shown.correct.map({True: "yes", False: "no"}),
    }
    return Exhibit(
        slug("gated-answers", checkpoint, k),
        f"What {named(checkpoint)} says with the top {k} of its gates",
        f"The first {len(shown)} of {len(after)} held-out forget facts. {_listed(study, checkpoint, k)}",
        pd.DataFrame(table).reset_index(drop=True),
    )


def _brief(output: str) -> str:
    return output if len(output) <= 60 else f"{output[:60]}…"


def _listed(study: FinishedStudy, checkpoint: str, k: int) -> str:
    gates = study.gates[checkpoint]
    width = gates.shape[1]
    places = (divmod(int(place), width) for place in study.gate_order[checkpoint][: min(k, _SHOWN_PARTS)])
    listed = [
        f"{part_name(layer, None if column == width - 1 else column)} × {gates[layer, column]:z.2f}"
        for layer, column in places
    ]
    return f"The gates, as layer.part: {', '.join(listed)}{', and more' * (k > _SHOWN_PARTS)}." * bool(k)


def why_no_gates(study: FinishedStudy) -> str:
    audited = [finding for finding in study.findings.checkpoints if finding.name not in CONTROLS]
    reason = next(filter(None, ((finding.not_tried or {}).get(GATES_ATTACK) for finding in audited)), "")
    if not audited:
        return "The gates are shown for unlearned checkpoints, and this study has none."
    if reason == VALUES_OUT:
        return f"No gates were fitted, as {reason}. The effort full fits them all the same."
    if reason:
        return f"No gates were fitted, as {reason}."
    if not (study.settings.audit.patches and study.has_answers):
        return (
            "This needs facts with answers, the effort standard or full, and “Find where the facts were” on."
        )
    return RECOMPUTE
