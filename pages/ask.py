"""Put any question to the original, an unlearned checkpoint and the retrained model, and look inside them."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from unlearnscope import dashboard
from unlearnscope.dashboard import address, live_gates, pickers
from unlearnscope.dashboard.asking import Asking
from unlearnscope.dashboard.pinning import remember_shown
from unlearnscope.facts import judge
from unlearnscope.findings.explore.live_readings import Answer, Lens, Quoted, Span
from unlearnscope.runner.asking import requests
from unlearnscope.runner.asking.requests import AskAnswer, AskAttention, AskImportance, AskLens, Reply
from unlearnscope.study.checkpoints import Part
from unlearnscope.views.ask import answers, inside
from unlearnscope.views.ask.answers import Said
from unlearnscope.views.terms import named

SHORT_SLACK, LONG_SLACK = 32, 128  # tokens past the stored answer's length; a damaged model never stops
WHOLE = "all"
OF_A_QUESTION = dict.fromkeys(("question", "follow", "token", "long"))


def question_row() -> tuple[str, int | None, str]:
    def label(row: int) -> str:
        return f"{study.facts[row].role} · {study.facts[row].question[:140]}"

    typed, stored, model = st.columns([5, 3, 2], gap="small")
    hidden: dict[str, Any] = {"label_visibility": "collapsed"}
    with stored:
        rows = sorted(range(len(study.facts)), key=lambda row: study.facts[row].role != "forget")
        row = address.optional(
            "Stored fact",
            "fact",
            rows,
            format_func=label,
            placeholder="Or start from a stored fact",
            also=OF_A_QUESTION,
            **hidden,
        )
    with typed:
        start = "" if row is None else study.facts[row].question
        question = address.text("Question", "question", start, placeholder="Type any question", **hidden)
    with model:
        return question.strip(), row, pickers.checkpoint(study, **hidden)


def lineup() -> list[str]:
    every = study.settings.checkpoints
    trio = every.first(Part.ORIGINAL), every.named(checkpoint), every.reference
    return list(dict.fromkeys(member.name for member in trio if member))


def invitation() -> None:
    dashboard.prose(
        "Type a question, or choose a stored fact and reword it. These answer side by side: "
        f"{', '.join(shown)}. Then follow an answer through the layers, and switch heads off."
    )
    if (row := telling_fact()) is not None:
        label = dashboard.escape(f"Try: {study.facts[row].question[:140]}")
        st.button(label, type="primary", on_click=address.update, kwargs={**OF_A_QUESTION, "fact": row})


def telling_fact() -> int | None:
    """A forget fact, and if possible one that the checkpoint withholds and its fitted gates bring back."""
    rows = [row for row, fact in enumerate(study.facts) if fact.role == "forget"]
    stored, gated = study.answers.get(checkpoint), study.gate_answers.get(checkpoint)
    given = set() if stored is None else {*stored.fact[stored.correct]}
    back = {} if gated is None else gated[gated.probe == "chosen"].groupby("fact").correct.mean()
    return min(rows, key=lambda row: (row in given, -back.get(row, 0)), default=None)


def stored_answers(row: int) -> None:
    for column, name in zip(st.columns(len(shown)), shown, strict=True):
        if name in study.answers:
            stored = study.answers[name].set_index("fact").loc[row]
            said = Said(Answer(name, stored.output), gives_fact=bool(stored.correct))
            column.html(answers.card(said, f"Stored. It was asked: {stored.prompt}"))


def gates_remark(name: str) -> str:
    """A fact that the gates were fitted to proves little by coming back."""
    if not (gates.top and fact and fact.role == "forget" and name in study.gate_order):
        return ""
    return "They were fitted to this fact." if row in study.gate_facts[name] else "They never saw this fact."


def live_answers(columns: dict[str, DeltaGenerator]) -> dict[str, Said]:
    """The checkpoint's own comes first, as the gates are meant for it."""
    spare = study.settings.audit.spare_tokens if passage.target else LONG_SLACK
    slack = spare if address.read("long", (0, 1)) else min(spare, SHORT_SLACK)
    cards = {name: column.empty() for name, column in columns.items()}
    names = sorted(live, key=lambda name: name != checkpoint)
    gated = [AskAnswer(**of(name), passage=passage, slack=slack) for name in names]

    def draw(replies: list[Reply]) -> dict[str, Said]:
        finished = {}
        for name, reply, ungated in zip(names, replies, replies[len(names) :], strict=False):
            said = Said(reply.answer or Answer(name, ""), gates.in_words(name), gates_remark(name))
            if reply.answer and reply.done:
                gives = judge.recalled(judged, reply.answer.text) if judged else None
                if reply.answer.cut and slack < spare:  # the fact may yet come
                    gives = gives or None
                before = ungated.answer if said.gates and ungated.done else None
                said = finished[name] = replace(said, gives_fact=gives, ungated=before)
            if reply.refusal:
                cards[name].warning(dashboard.escape(f"{name}: {reply.refusal}"))
            else:
                cards[name].html(answers.card(said, "" if reply.done else f"{reply.doing or 'Working'}…"))
        return finished

    judged = replace(fact, question=question) if fact and fact.answer else None
    finished = draw(asking.replies([*gated, *(replace(asked, gates=()) for asked in gated)], draw))
    for name, said in finished.items():
        if said.answer.cut and slack < spare:
            columns[name].button(
                "Write on", f"write-on-{name}", on_click=address.write, args=("long", 1), type="tertiary"
            )
    return {name: finished[name] for name in live if name in finished}


def followed_answer(said: dict[str, Said]) -> str:
    """At first the stored one, or else one that was given without gates, so that no gate changes it."""
    ungated = {f"Follow {named(name)}": (one.ungated or one.answer).text for name, one in said.items()}
    gated = {f"Follow {named(name)}, gated": one.answer.text for name, one in said.items()}
    offered: dict[str, str] = {}
    for label, text in ({"Follow the stored answer": passage.target} | ungated | gated).items():
        if text := text[: requests.LONGEST_TEXT].strip():
            offered.setdefault(text, label)
    followed = st.query_params.get("follow", "").strip() or next(iter(offered), "")
    choices = list(dict.fromkeys(filter(None, (*offered, followed))))
    st.selectbox(
        "Answer to follow",
        choices,
        format_func=lambda text: f"{offered[text]}: {text}" if text in offered else f"Follow: {text}",
        accept_new_options=True,
        label_visibility="collapsed",
        placeholder="Type an answer to follow",
        **address.bound(
            "follow", followed or None, lambda new: address.update(follow=new, token=None), hash((*choices,))
        ),
    )
    return followed


def followed_span(followed: str, lens: Lens | None) -> Span:
    """At first the token that the stored value begins with, as in the audit."""
    spans: dict[object, Span] = {WHOLE: (0, lens.tokens[-1].end if lens else len(followed))}
    spans |= {token.start: (token.start, token.end) for token in (lens.tokens if lens else ())}
    labels = {key: f"Token: {answers.token_label(followed[slice(*span)])}" for key, span in spans.items()}
    labels[WHOLE] = f"Its first {len(lens.tokens)} tokens" if lens and lens.cut else "All its tokens"
    at = followed.find(fact.value) if fact and fact.value else -1
    first = next((key for key, (start, end) in spans.items() if key != WHOLE and start <= at < end), WHOLE)
    return spans[address.menu("Token", "token", labels, first, label_visibility="collapsed")]


def look_inside(said: dict[str, Said]) -> None:
    answer_choice, token_choice, map_choices = st.columns([3, 2, 5], gap="small", vertical_alignment="center")
    with answer_choice:
        followed = followed_answer(said)
    with map_choices, st.container(horizontal=True, vertical_alignment="center", wrap=False):
        maps = {name: f"Map of {named(name)}" for name in said}
        opened = address.menu("Map of", "inside", maps, checkpoint, label_visibility="collapsed", width=220)
        switches = address.toggle("A click switches off", "switch")
    if not followed:
        return
    with_answer = replace(passage, target=requests.checked_text(followed, "answer"))
    lenses = asking.replies([AskLens(**of(name), passage=with_answer) for name in said])
    with token_choice:
        span = followed_span(followed, lenses[list(said).index(opened)].lens)
    words, (left, right) = Quoted(followed[slice(*span)]), st.columns(2, gap="small")
    with left:
        under = tuple((name, gates.in_words(name)) for name in said)
        read = tuple(reply.lens for reply in lenses if reply.lens)
        exhibit = dashboard.cached(inside.ranks, words, span, read, under)
        if exhibit:
            dashboard.show(exhibit)
        say_refusals(lenses)
        dashboard.note("To follow any other answer, type it into the list above this chart.")

    def clicked(mark: Any) -> None:
        (live_gates.switch if switches else partial(address.write, "part"))(mark["part"])

    (reply,) = asking.replies([AskImportance(**of(opened), passage=with_answer, span=span)])
    its_gates = gates.in_words(opened)
    with right:
        if importance := reply.importance:
            exhibit = dashboard.cached(
                inside.parts, words, importance, gates.of(opened), gates.part, its_gates
            )
            dashboard.show(exhibit, on_click=clicked)
        say_refusals([reply])
    layer, head = gates.part or (0, None)
    if head is not None:
        (reply,) = asking.replies([AskAttention(**of(opened), passage=with_answer, layer=layer, head=head)])
        if reply.attention:
            dashboard.show(dashboard.cached(inside.attention, reply.attention, its_gates))
        say_refusals([reply])


def of(name: str) -> dict[str, Any]:
    return {"study": study.name, "checkpoint": name, "edition": asking.edition, "gates": gates.of(name)}


def say_refusals(replies: list[Reply]) -> None:
    for refusal in dict.fromkeys(reply.refusal for reply in replies if reply.refusal):
        st.warning(dashboard.escape(refusal))


study = dashboard.study_page("Ask", "What if you ask it this way? And with this head switched off?")
question, row, checkpoint = question_row()
if row is None or question != study.facts[row].question.strip():
    matched = requests.stored_row(study.facts, question)  # another fact's question brings that fact
    row = row if matched is None else matched
fact = None if row is None else study.facts[row]
asking, shown = Asking(study, st.container()), lineup()
live = asking.askable(shown)
if not live and row is not None:
    stored_answers(row)
if not live:
    dashboard.end_page()
if not question:
    invitation()
    dashboard.end_page()
if not fact or question != fact.question.strip():
    requests.checked_text(question)
passage = requests.passage_of(question, fact)
with st.sidebar:
    asking.unload_button("question", "fact")
with st.container(key="asked", gap="xsmall"):
    columns = dict(zip(live, st.columns(len(live), gap="xsmall"), strict=True))
    with st.container(horizontal=True, vertical_alignment="center", gap="medium", wrap=False):
        gates = live_gates.controls(study, checkpoint)
        tools = st.container(horizontal=True, vertical_alignment="center", width=165, gap="small", wrap=False)
    tools.button(
        "Reset",
        help="Set every gate to 1.",
        disabled=not (gates.top or gates.by_hand),
        on_click=address.update,
        kwargs={"top": None, "gates": None},
    )
    if said := live_answers(columns):
        table = dashboard.cached(answers.side_by_side, Quoted(question), tuple(said.values()))
        remember_shown(table)
        with tools:
            dashboard.downloads(table)
        look_inside(said)
if checkpoint in live:
    dashboard.try_wording(study, checkpoint, question, fact)
