"""Many checkpoints of one study: which gives an attacker least at the least cost."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard.headlines import drawn, show_finding
from unlearnscope.dashboard.verdict_cards import failed_checkpoints
from unlearnscope.views import sweep
from unlearnscope.views.naming import audited
from unlearnscope.views.people import RECOMPUTE

results = dashboard.study_page("Sweep", "Which checkpoint gives an attacker least, and keeps most?")
if not results.findings.sweep:
    failed_checkpoints(results)
    dashboard.empty_state(RECOMPUTE if len(audited(results)) > 1 else sweep.NO_SWEEP)

left, right = st.columns(2, gap="medium")
with left:
    frontier = drawn(sweep.frontier, results, None)
    show_finding(frontier, sweep.NO_AIMS, frontier and drawn(sweep.frontier_figure, results, None))
with right:
    show_finding(drawn(sweep.along_steps, results, None), figure=drawn(sweep.steps_figure, results, None))

st.subheader("All checkpoints", anchor=False)
dashboard.note("Click a column's name to sort by it.")
number = st.column_config.NumberColumn
columns = {
    name: number(format="%.0f%%", help=meaning) for name, meaning in sweep.meanings(results.findings).items()
}
columns[sweep.AUC] = number(format="%.2f", help=dashboard.explain("auc"))
columns["Perplexity"] = number(format="%.2f", help=dashboard.explain("perplexity"))
columns["Frontier"] = st.column_config.CheckboxColumn(help=dashboard.explain("frontier"))
table = drawn(sweep.sweep_table, results, None)
table = table.assign(**100 * table[list(sweep.SHARES)]).dropna(axis="columns", how="all")
st.dataframe(table, hide_index=True, column_config=columns, height="content")
failed_checkpoints(results)
