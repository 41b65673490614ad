"""Upload or generate facts, and see how they are read."""

import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.dashboard import fact_choice
from unlearnscope.facts import ROLES, FactSet, check_auditable, write_facts
from unlearnscope.facts.templates import Wordings
from unlearnscope.study.options import OPTIONS
from unlearnscope.study.settings import Auditing

PREVIEW_ROWS = 200
FORMATS = (
    "CSV, TSV, JSON, JSON Lines, Parquet or Excel. Give the columns identity, attribute and value, or "
    "question and answer."
)


def generator_controls() -> None:
    identities, facts, seed, level = st.columns([2, 2, 2, 3])
    with identities:
        fact_choice.number_input("Identities", "identities", dashboard.explain("identity"))
    with facts:
        fact_choice.number_input("Facts for each", "facts", "Birthplace, occupation and so on: up to 20.")
    with seed:
        fact_choice.number_input("Seed", "seed", "The same seed gives the same people, values and roles.")
    with level:
        dashboard.address.labelled(
            "Roles are drawn",
            "level",
            fact_choice.LEVELS,
            help="Per identity (entity level), a whole person is forgotten. Per fact (instance level), some "
            "of a person's facts are forgotten and others kept.",
        )
    dashboard.address.several(
        "Languages",
        "languages",
        list(fact_choice.LANGUAGES),
        ["en"],
        pills=True,
        format_func=fact_choice.LANGUAGES.__getitem__,
        help="Identities take the chosen languages in turn. With none chosen, they are English.",
    )


def upload_controls() -> None:
    layouts, rows = st.columns([2, 1])
    with layouts:
        layout = dashboard.address.labelled(
            "Roles come from",
            "layout",
            fact_choice.LAYOUTS,
            help=dashboard.explain("role"),
        )
    with rows:
        offered = OPTIONS["rows_per_identity"].offered
        fact_choice.number_input(offered.label, "rows", f"{offered.help} Otherwise 0.")
    fact_choice.reading_controls()
    if layout == "one":
        fact_choice.uploader("Facts", "file", FORMATS)
        return
    for role, column in zip(ROLES, st.columns(3), strict=True):
        with column:
            fact_choice.uploader(f"{role.capitalize()} facts", role, dashboard.explain(role))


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
    for (label, count, meaning), column in zip(figures, st.columns(len(figures)), strict=True):
        column.metric(label, f"{count:,}", help=meaning)


def preview(fact_set: FactSet) -> None:
    shown = [Wordings().complete(fact) for fact in fact_set.facts[:PREVIEW_ROWS]]
    fields = ("identity", "role", "attribute", "value", "question", "answer", "language")
    rows = pd.DataFrame(
        {field.capitalize(): [getattr(fact, field) or "" for fact in shown] for field in fields}
    )
    st.dataframe(rows.loc[:, (rows != "").any()], hide_index=True)
    if len(fact_set.facts) > PREVIEW_ROWS:
        dashboard.note(f"The first {PREVIEW_ROWS} of {len(fact_set.facts):,} facts.")


dashboard.header("Data", "Choose the facts that a model is taught, made to forget, and audited on.")
source = dashboard.address.segments(
    "Facts",
    "source",
    fact_choice.sources(),
    format_func=fact_choice.SOURCES.__getitem__,
    label_visibility="collapsed",
)
with st.container(border=True):
    if source == "generate":
        generator_controls()
    else:
        upload_controls()
if (choice := fact_choice.chosen()) is None:
    dashboard.empty_state(f"Upload a file to see how it is read. {FORMATS}", page=None)

fact_set = fact_choice.read(choice)
counts(fact_set)
if fact_set.system:
    dashboard.prose(f"System prompt: {fact_set.system}")
for remark in fact_set.notes:
    st.info(dashboard.escape(remark))
ready = False
with dashboard.plain_errors():
    check_auditable(fact_set, optional=["unseen"])
    ready = True  # too few identities are no obstacle: the Run page can set fewer folds
    if choice.files and "unseen" not in fact_set.role_counts():
        fact_choice.without_unseen()
    RoleAssignment.of(fact_set.facts, Auditing().folds)
with st.container(horizontal=True):
    if not dashboard.read_only():
        dashboard.link_button(
            "Use these facts in a run",
            "run",
            {"kind": dashboard.address.read("kind", ["study", "audit"])},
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
preview(fact_set)
