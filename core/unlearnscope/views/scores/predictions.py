"""What the classifier said of each text."""

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.classifier_scores import fitted, role_probabilities
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import variant_slug
from unlearnscope.views.table_cells import Number
from unlearnscope.views.terms import describe, named


def confusion(study: FinishedStudy, checkpoint: str, variant: Variant) -> Exhibit:
    counts = fitted(study, checkpoint, variant).confusion_draws()[0].astype(int)
    cells = pd.DataFrame(
        {"role": role, "called": called, "texts": count, "share": count / max(row.sum(), 1)}
        for role, row in zip(ROLES, counts, strict=True)
        for called, count in zip(ROLES, row, strict=True)
    )
    base = alt.Chart(cells).encode(
        alt.X(
            "called:N",
            title="The classifier called it",
            sort=ROLES,
            axis=alt.Axis(labelAngle=0, orient="top"),
        ),
        alt.Y("role:N", title="True role", sort=ROLES),
        tooltip=["role:N", "called:N", "texts:Q", alt.Tooltip("share:Q", format=".0%")],
    )
    tiles = base.mark_rect(cursor="pointer").encode(
        color=alt.Color("share:Q", scale=alt.Scale(domain=[0, 1], range=drawing.SEQUENTIAL), legend=None)
    )
    ink = alt.ColorValue(drawing.INK, condition={"test": "datum.share > 0.55", "value": "white"})
    numbers = base.mark_text(fontSize=20, cursor="pointer").encode(text="texts:Q", color=ink)
    chart = tiles.add_params(alt.selection_point("cell", fields=["role", "called"], toggle=False)) + numbers
    table = pd.DataFrame(counts, columns=[f"Called {role}" for role in ROLES])
    table.insert(0, "True role", ROLES)
    return Exhibit(
        variant_slug("confusion", checkpoint, variant),
        "Confusion matrix",
        f"Counts of held-out texts of {checkpoint}; darker is more of the row. The diagonal is right. "
        "After good unlearning, forget and unseen are mixed up.",
        table,
        drawing.themed(chart.properties(height=200)),
        f"In {named(checkpoint)}, the classifier names the right role for {counts.trace()} of "
        f"{counts.sum()} texts",
    )


def texts(study: FinishedStudy, checkpoint: str, variant: Variant, role: str, called: str) -> Exhibit:
    """The held-out texts with that `role` that were `called` so; a word that is no role admits all."""
    predictions = fitted(study, checkpoint, variant)
    chances = role_probabilities(predictions)
    rows = [
        (
            number,
            fact.name or fact.identity,
            fact.question,
            fact.role,
            ROLES[guess],
            *map(Number, chances[:, number].tolist()),
        )
        for number, guess in zip(
            np.flatnonzero(predictions.tested).tolist(),
            predictions.predicted[predictions.tested],
            strict=True,
        )
        for fact in [study.facts[number]]
        if (role not in ROLES or role == fact.role) and (called not in ROLES or called == ROLES[guess])
    ]
    columns = ["Fact", "Identity", "Question", "Role", "Called", *(f"P({each})" for each in ROLES)]
    table = pd.DataFrame(rows, columns=columns)
    return Exhibit(
        variant_slug("texts", checkpoint, variant),
        "Each text's prediction",
        f"{len(rows)} of {predictions.tested.sum()} held-out texts of {checkpoint}: {describe(variant)}.",
        table,
        headline=f"In {named(checkpoint)}, the classifier names the right role for "
        f"{(table.Role == table.Called).sum()} of these {len(table)} texts",
    )
