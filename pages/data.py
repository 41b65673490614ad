"""Upload or generate facts, and see how they are read."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.dashboard import address, draft, fact_choice
from unlearnscope.facts import ROLES, UNASSIGNED, Fact, FactSet, check_auditable, facts_of, write_facts
from unlearnscope.facts.templates import Wordings
from unlearnscope.study.options import flags_as_fields
from unlearnscope.study.settings import Auditing, Facts, Generated

SOURCES = {"generate": "Generate invented people", "upload": "Upload my files"}
LEVELS = {"entity": "Per identity", "instance": "Per fact"}
LAYOUTS = {"one": "One file with a role column", "three": "One file for each role"}
PREVIEW_ROWS = 200
FORMATS = (
    "CSV, TSV, JSON, JSON Lines, Parquet or Excel. Give the columns identity, attribute and value, or "
    "question and answer."
)


def generator_controls() -> tuple[Facts, int]:
    usual = Generated()
    columns = st.columns([2, 2, 2, 3])
    with columns[0]:
        help = dashboard.explain("identity")
        identities = address.number("Identities", "identities", 1, 5000, usual.identities, help=help)
    with columns[1]:
        help = "Birthplace, occupation and so on: up to 20."
        facts = address.number("Facts for each", "facts", 1, 20, usual.facts_per_identity, help=help)
    with columns[2]:
        help = "The same seed gives the same people, values and roles."
        seed = address.number("Seed", "seed", 0, 2**32 - 1, 0, help=help)
    with columns[3]:
        level = address.labelled(
            "Roles are drawn",
            "level",
            LEVELS,
            help="Per identity (entity level), a whole person is forgotten. Per fact (instance level), some "
            "of a person's facts are forgotten and others kept.",
        )
    languages = address.several(
        "Languages",
        "languages",
        list(fact_choice.LANGUAGES),
        ["en"],
        pills=True,
        format_func=fact_choice.LANGUAGES.__getitem__,
        help="Identities take the chosen languages in turn. With none chosen, they are English.",
    )
    draft.note_view(
        "data", identities=identities, facts=facts, seed=seed, level=level, languages=",".join(languages)
    )
    return fact_choice.generated()


def upload_controls() -> Facts:
    layout = st.segmented_control(
        "Roles come from",
        LAYOUTS,
        format_func=LAYOUTS.__getitem__,
        required=True,
        help=dashboard.explain("role"),
        **draft.field("layout", "one"),
    )
    if layout == "one":
        fact_choice.uploader("Facts", "file", FORMATS)
    else:
        for role, column in zip(ROLES, st.columns(3), strict=True):
            with column:
                fact_choice.uploader(f"{role.capitalize()} facts", role, dashboard.explain(role))
    help = dashboard.explain(UNASSIGNED)
    if st.toggle("Predict the roles of other facts", help=help, **draft.field("predict", False)):
        fact_choice.uploader("Unassigned facts", UNASSIGNED, help)
    return fact_choice.as_read(Facts(files=fact_choice.uploads()))


def form_for(choice: Facts) -> str:
    """The form that the visitor came from, if it takes such facts."""
    kind = draft.view("run").get("kind", "")
    takes_files = kind == "audit" or (kind == "again" and draft.get(f"{draft.AGAIN}uploads"))
    return kind if choice.files and takes_files else "study"


def as_file(fact_set: FactSet) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        worded = replace(fact_set, facts=tuple(map(Wordings().complete, fact_set.facts)))
        write_facts(worded, path := Path(folder) / "facts.jsonl")
        return path.read_bytes()


def counts(fact_set: FactSet) -> None:
    by_role = Counter(fact.role for fact in fact_set.facts)
    figures = [
        ("Facts", len(fact_set.facts), "One thing that is true of one identity."),
        ("Identities", fact_set.identity_count(), dashboard.explain("identity")),
        *((f"{role.capitalize()} facts", by_role[role], dashboard.explain(role)) for role in ROLES),
    ]
    if fact_set.unassigned:
        figures.append(("Unassigned facts", len(fact_set.unassigned), dashboard.explain(UNASSIGNED)))
    for (label, count, meaning), column in zip(figures, st.columns(len(figures)), strict=True):
        column.metric(label, f"{count:,}", help=meaning)


def preview(facts: Sequence[Fact]) -> None:
    shown = [Wordings().complete(fact) for fact in facts[:PREVIEW_ROWS]]
    fields = ("identity", "role", "attribute", "value", "question", "answer", "language")
    rows = pd.DataFrame(
        {field.capitalize(): [getattr(fact, field) or "" for fact in shown] for field in fields}
    )
    st.dataframe(rows.loc[:, (rows != "").any()], hide_index=True)
    if len(facts) > PREVIEW_ROWS:
        dashboard.note(f"The first {PREVIEW_ROWS} of {len(facts):,} facts.")


dashboard.header("Data", "Choose the facts that a model is taught, made to forget, and audited on.")
sources = ["generate"] if dashboard.read_only() else list(SOURCES)
source = address.segments(
    "Facts", "source", sources, format_func=SOURCES.__getitem__, label_visibility="collapsed"
)
draft.note_view("data", source=source)
with st.container(border=True):
    choice, seed = generator_controls() if source == "generate" else (upload_controls(), 0)
if not choice.stated:
    dashboard.empty_state(f"Upload a file to see how it is read. {FORMATS}", page=None)

fact_set = fact_choice.read(choice, seed)
counts(fact_set)
if fact_set.system:
    dashboard.prose(f"System prompt: {fact_set.system}")
for remark in fact_set.notes:
    st.info(dashboard.escape(flags_as_fields(remark)))
ready = False
with dashboard.plain_errors():
    check_auditable(fact_set, optional=["unseen"])
    ready = True  # too few identities are no obstacle: the Run page can set fewer folds
    fact_choice.offer_strangers(choice)
    RoleAssignment.of(fact_set.facts, Auditing().folds)
with st.container(horizontal=True):
    if not dashboard.read_only():
        dashboard.link_button(
            "Use these facts in a run",
            "run",
            {"kind": form_for(choice)},
            primary=True,
            icon=":material/arrow_forward:",
            disabled=not ready,
        )
    st.download_button(
        "Download the facts",
        partial(as_file, fact_set),
        "facts.jsonl",
        icon=":material/download:",
        on_click="ignore",
        help="As JSON Lines, worded as a study words them. The command line reads this file.",
    )
if fact_set.facts:
    preview(fact_set.facts)
if fact_set.unassigned:
    st.subheader("Unassigned facts", anchor=False)
    preview(facts_of(fact_set.unassigned))
