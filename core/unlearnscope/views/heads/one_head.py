"""A single head: its rank, its readings text by text, and what it looks at."""

from typing import Literal

import altair as alt
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.audit.traces.trace import Head
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import head_ranks, importance, quartiles_by_role, stability
from unlearnscope.formatting import figure, share
from unlearnscope.records import View
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.bars import MOST_ROWS, Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import head_name, named

HeadReading = Literal["importance", "entropy", "focus"]
_TRACE_FIELDS: dict[HeadReading, str] = {
    "importance": "importance",
    "entropy": "head_entropy",
    "focus": "head_focus",
}
MOST_TOKENS = 48
READING_NAMES: dict[HeadReading, str] = {
    "importance": "importance",
    "entropy": "spread of attention",
    "focus": "peak attention",
}

_AXES: dict[HeadReading, str] = {
    "importance": "Importance (high matters more)",
    "entropy": "Entropy in bits (high is spread out)",
    "focus": "Largest weight (high is focused)",
}
_VISIBLE = str.maketrans({"\n": "↵", "\t": "⇥", "\r": "↵"})


def _before_and_after(study: FinishedStudy, checkpoint: str) -> list[str]:
    before = study.earlier(checkpoint)
    return [before, checkpoint] if before else [checkpoint]


def ranks(study: FinishedStudy, checkpoint: str, view: View, k: int, head: Head) -> Exhibit:
    layer, number = head
    texts, assignment = study.traced[checkpoint, view].trace.importance[:, layer], study.assignment
    places = head_ranks(texts, assignment, number)
    shares = stability(texts[:, None], assignment, k)[:, 0, number]
    means = importance(study, checkpoint, view)[:, layer, number]
    table = pd.DataFrame(
        {
            "Role": role,
            "Importance": Number(float(mean), "z.5f"),
            "Rank in layer": Number(place, "z.0f"),
            "Stability": Share(stable),
        }
        for role, mean, place, stable in zip(ROLES, means, places, shares, strict=True)
    )
    caption = (
        f"Of {head_name(head)}, among the layer's {texts.shape[1]} heads in {checkpoint}, with 95% of "
        f"resamples in brackets, and how often it is in the top {k}."
    )
    retain, forget, unseen = (figure(place.value, digits=0) for place in places)
    measures = [
        Measure("Rank", bars(places, "{:.0f}".format), "1 is the top head", texts.shape[1]),
        Measure("Importance", bars(means, "{:.3g}".format), "high matters more"),
        Measure("Stability", bars(shares, share), "high is surer", 1),
    ]
    return Exhibit(
        slug("rank", checkpoint, view, *head),
        "Its rank in its layer",
        caption,
        table,
        headline=f"In its layer, {head_name(head)} ranks {forget} for forget facts, {retain} for retain "
        f"facts and {unseen} for unseen ones",
        bars=bar_chart(ROLES, measures),
    )


def distributions(
    study: FinishedStudy, checkpoint: str, view: View, head: Head, reading: HeadReading
) -> Exhibit:
    names, roles = _before_and_after(study, checkpoint), study.assignment.roles
    values = {
        name: getattr(study.traced[name, view].trace, _TRACE_FIELDS[reading])[:, *head] for name in names
    }
    jitter = np.random.default_rng(0).uniform(-1, 1, len(roles)).round(2)
    texts = pd.DataFrame(
        {
            "label": f"{role}: {name}",
            "role": role,
            "value": float(values[name][number]),
            "identity": study.facts[number].name or study.facts[number].identity,
            "fact": number,
            "jitter": jitter[number],
        }
        for name in names
        for number, role in enumerate(np.array(ROLES)[roles])
    )
    quartiles = {name: quartiles_by_role(values[name], roles) for name in names}
    summary = pd.DataFrame(
        {f"{role}: {name}": quartiles[name].loc[role] for role in ROLES for name in names}
    ).T
    labels = list(summary.index)
    dots = (
        alt.Chart(texts)
        .mark_circle(size=26, opacity=0.55)
        .encode(
            alt.X(
                "value:Q",
                title=_AXES[reading],
                scale=alt.Scale(type="sqrt") if reading == "importance" else alt.Scale(zero=False),
                axis=alt.Axis(tickCount=4),
            ),
            drawing.label_axis(labels),
            alt.YOffset("jitter:Q", scale=alt.Scale(domain=[-2, 2])),
            drawing.colours("role", drawing.ROLE_COLOURS, legend=False),
            tooltip=["identity:N", "fact:Q", alt.Tooltip("value:Q", format=".3~g")],
        )
    )
    means = drawing.ticks([{"label": label, "value": mean} for label, mean in summary["mean"].items()])
    columns = {"mean": "Mean", "25%": "Lower quartile", "50%": "Median", "75%": "Upper quartile"}
    table = summary.map(Number, style="z.5f").rename(columns=columns).reset_index(names="Texts")
    forget, unseen = quartiles[checkpoint]["mean"][["forget", "unseen"]]
    return Exhibit(
        slug("distribution", reading, checkpoint, view, *head),
        f"{READING_NAMES[reading].capitalize()} for each text",
        f"A dot is a text at {head_name(head)}, and a dash is the mean. After good unlearning, forget texts "
        "look like unseen ones.",
        table,
        drawing.themed((dots + means).properties(height=34 * len(labels))),
        f"In {named(checkpoint)}, this head's {READING_NAMES[reading]} averages {forget:.3g} on forget texts "
        f"and {unseen:.3g} on unseen ones",
    )


def prompt_tokens(study: FinishedStudy, checkpoint: str, fact: int) -> list[str]:
    return list(study.traced[checkpoint, "question"].prompts.tokens.iloc[fact])


def _attention_weights(study: FinishedStudy, checkpoint: str, head: Head, fact: int) -> dict[str, np.ndarray]:
    """On each token of the question, before and after."""
    tokens, weights = prompt_tokens(study, checkpoint, fact), {}
    for name in _before_and_after(study, checkpoint):
        if prompt_tokens(study, name, fact) == tokens:  # another tokenizer's positions would not line up
            trace = study.traced[name, "question"].trace
            weights[name] = trace.by_text(trace.last_attention[:, *head])[fact] / 255
    return weights


def attention(study: FinishedStudy, checkpoint: str, head: Head, fact: int, span: tuple[int, int]) -> Exhibit:
    """Over the tokens of `span`, the first and the last; of a long one, over its end."""
    tokens = prompt_tokens(study, checkpoint, fact)
    shown, weights = _shown(span), _attention_weights(study, checkpoint, head, fact)
    caption = f"From the position that starts the answer, on fact {fact} ({study.facts[fact].role})."
    if len(shown) < len(tokens):
        inside = weights[checkpoint][shown.start : shown.stop].sum()
        caption += (
            f" Cut to tokens {shown[0]} to {shown[-1]} of {len(tokens)}, which get about "
            f"{share(min(inside, 1))} of the attention in {checkpoint}."
        )
    table = pd.DataFrame(
        {
            "Position": at,
            "Token": _visible(tokens[at]),
            **{name: Share(row[at]) for name, row in weights.items()},
        }
        for at in shown
    )
    looks = weights[checkpoint]
    top, *_ = strongest = sorted(shown, key=looks.__getitem__, reverse=True)
    drawn = list(shown) if len(shown) <= MOST_ROWS else strongest
    names = [checkpoint, *(name for name in weights if name != checkpoint)]
    measures = [
        Measure(f"Attention in {named(name)}", bars(weights[name][drawn], share), limit=1) for name in names
    ]
    return Exhibit(
        slug("attention", checkpoint, *head, fact),
        f"What {head_name(head)} looks at",
        caption,
        table,
        headline=f"In {named(checkpoint)}, this head looks most at “{_visible(tokens[top])}” of these "
        f"tokens, with {share(looks[top])} of its attention",
        bars=bar_chart([_visible(tokens[at]) for at in drawn], measures),
    )


def attention_figure(
    study: FinishedStudy, checkpoint: str, head: Head, fact: int, span: tuple[int, int]
) -> go.Figure:
    tokens, shown = prompt_tokens(study, checkpoint, fact), _shown(span)
    words = [_visible(tokens[at]) for at in shown]
    traces = [
        go.Bar(
            x=list(shown),
            y=row[shown.start : shown.stop],
            name=plotly_figures.plain(name),
            marker={"color": drawing.ORANGE if name == checkpoint else drawing.GREY},
            hovertext=[
                plotly_figures.hover(f"Token {at}: {word}", f"{name}: {share(row[at])}")
                for at, word in zip(shown, words, strict=True)
            ],
            hoverinfo="text",
        )
        for name, row in _attention_weights(study, checkpoint, head, fact).items()
    ]
    labels = [plotly_figures.plain(word[:16]) for word in words]
    return plotly_figures.themed(
        traces,
        280,
        showlegend=True,
        xaxis={"tickvals": list(shown), "ticktext": labels, "tickangle": -60},
        yaxis={
            "title": {"text": "Share of attention", "standoff": 14},
            "tickformat": plotly_figures.SHARE_FORMAT,
        },
    )


def _shown(span: tuple[int, int]) -> range:
    return range(max(span[0], span[1] + 1 - MOST_TOKENS), span[1] + 1)


def _visible(token: str) -> str:
    return token.translate(_VISIBLE).strip() or "␣"
