"""A single head: its rank, its readings text by text, and what it looks at."""

from typing import Literal

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure, share
from unlearnscope.records import View
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.head_maps import importance, rank_draws
from unlearnscope.views.heatmaps import Head
from unlearnscope.views.naming import earlier, slug

Reading = Literal["importance", "entropy", "focus"]
READINGS: dict[Reading, str] = {"importance": "importance", "entropy": "head_entropy", "focus": "head_focus"}
MOST_TOKENS = 48

_VISIBLE = str.maketrans({"\n": "↵", "\t": "⇥", "\r": "↵"})


def head_name(head: Head) -> str:
    return "layer {}, head {}".format(*head)


def before_and_after(results: StudyResults, checkpoint: str) -> list[str]:
    before = earlier(results, checkpoint)
    return [before, checkpoint] if before else [checkpoint]


def ranks(results: StudyResults, checkpoint: str, view: View, k: int, head: Head) -> Exhibit:
    layer, number = head
    draws = rank_draws(results.trace(checkpoint, view).importance[:, layer], results.assignment)[..., number]
    means = importance(results, checkpoint, view)[:, layer, number]
    table = pd.DataFrame(
        {
            "Role": role,
            "Importance": figure(mean, digits=5),
            "Rank": figure(own[0], np.quantile(own[1:], [0.025, 0.975], method="nearest").tolist(), digits=0),
            "Stability": share((own[1:] <= k).mean()),
        }
        for role, mean, own in zip(ROLES, means, draws, strict=True)
    )
    caption = (
        f"Its rank among the layer's {results.shape(checkpoint)[1]} heads in {checkpoint}, with 95% of "
        f"resamples in brackets, and how often it is in the top {k}."
    )
    return Exhibit(slug("rank", checkpoint, view, *head), head_name(head).capitalize(), caption, table)


def distributions(
    results: StudyResults, checkpoint: str, view: View, head: Head, reading: Reading
) -> Exhibit:
    names, roles = before_and_after(results, checkpoint), results.assignment.roles
    jitter = np.random.default_rng(0).uniform(-1, 1, len(roles)).round(2)
    texts = pd.DataFrame(
        {
            "label": f"{role}: {name}",
            "role": role,
            "value": float(values[number]),
            "identity": results.facts[number].name or results.facts[number].identity,
            "fact": number,
            "jitter": jitter[number],
        }
        for name in names
        for values in [getattr(results.trace(name, view), READINGS[reading])[:, *head]]
        for number, role in enumerate(np.array(ROLES)[roles])
    )
    labels = [f"{role}: {name}" for role in ROLES for name in names]
    summary = texts.groupby("label").value.describe().loc[labels]
    dots = (
        alt.Chart(texts)
        .mark_circle(size=26, opacity=0.55)
        .encode(
            alt.X(
                "value:Q",
                title=reading.capitalize(),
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
    table = summary[list(columns)].map(figure, digits=5).rename(columns=columns).reset_index(names="Texts")
    return Exhibit(
        slug("distribution", reading, checkpoint, view, *head),
        f"Its {reading}, text by text",
        f"A dot is a text at {head_name(head)}, and a dash is the mean.",
        table,
        drawing.finished((dots + means).properties(height=34 * len(labels))),
    )


def prompt_tokens(results: StudyResults, checkpoint: str, fact: int) -> list[str]:
    return list(results.table(checkpoint, "trace/question", "prompts").tokens.iloc[fact])


def attention(
    results: StudyResults, checkpoint: str, head: Head, fact: int, span: tuple[int, int]
) -> Exhibit:
    """Over the tokens of `span`, the first and the last; of a long one, over its end."""
    tokens = prompt_tokens(results, checkpoint, fact)
    shown = range(max(span[0], span[1] + 1 - MOST_TOKENS), span[1] + 1)
    weights = {}
    for name in before_and_after(results, checkpoint):
        if prompt_tokens(results, name, fact) == tokens:  # another tokenizer's positions would not line up
            trace = results.trace(name, "question")
            weights[name] = trace.by_text(trace.last_attention[:, *head])[fact] / 255
    words = {at: tokens[at].translate(_VISIBLE).strip() or "␣" for at in shown}
    bars = pd.DataFrame(
        {"token": f"{at} {word}", "checkpoint": name, "attention": row[at]}
        for name, row in weights.items()
        for at, word in words.items()
    )
    palette = {name: drawing.ORANGE if name == checkpoint else drawing.GREY for name in weights}
    # A token's position keeps two like words apart, and is no part of its label.
    axis = alt.Axis(
        labelExpr="slice(datum.value, indexof(datum.value, ' ') + 1)",
        labelAngle=-40,
        labelOverlap=False,
        labelLimit=110,
    )
    chart = (
        alt.Chart(bars, height=200)
        .mark_bar()
        .encode(
            alt.X("token:N", title=None, sort=None, axis=axis),
            alt.Y("attention:Q", title="Attention", axis=alt.Axis(format=".0%", tickCount=5)),
            alt.XOffset("checkpoint:N", sort=list(weights)),
            drawing.colours("checkpoint", palette),
            tooltip=["token:N", "checkpoint:N", alt.Tooltip("attention:Q", format=".0%")],
        )
    )
    caption = f"From the position that starts the answer, on fact {fact} ({results.facts[fact].role})."
    if len(shown) < len(tokens):
        inside = weights[checkpoint][shown.start : shown.stop].sum()
        caption += (
            f" Cut to tokens {shown[0]} to {shown[-1]} of {len(tokens)}, which get about "
            f"{share(min(inside, 1))} of the attention in {checkpoint}."
        )
    table = pd.DataFrame(
        {"Position": at, "Token": word, **{name: share(row[at]) for name, row in weights.items()}}
        for at, word in words.items()
    )
    title = f"What {head_name(head)} looks at"
    return Exhibit(slug("attention", checkpoint, *head, fact), title, caption, table, drawing.finished(chart))
