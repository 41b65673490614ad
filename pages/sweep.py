"""Many checkpoints of one study: which gives an attacker least at the least cost."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard.page_frame import failed_checkpoints
from unlearnscope.views.names import audited
from unlearnscope.views.sweep import trade_offs
from unlearnscope.views.terms import RECOMPUTE

study = dashboard.study_page("Sweep", "Which checkpoint gives an attacker least, and keeps most?")
if not study.findings.sweep:
    failed_checkpoints(study.results)
    dashboard.empty_state(RECOMPUTE if len(audited(study.findings)) > 1 else trade_offs.NO_SWEEP)

left, right = st.columns(2, gap="medium")
with left:
    dashboard.show_finding(dashboard.cached_on_findings(trade_offs.frontier, study), trade_offs.NO_AIMS)
with right:
    figure = dashboard.cached_on_findings(trade_offs.steps_figure, study)
    dashboard.show_finding(dashboard.cached_on_findings(trade_offs.along_steps, study), figure=figure)

st.subheader("All checkpoints", anchor=False)
dashboard.note("Click a column's name to sort by it.")
number = st.column_config.NumberColumn
columns = {
    name: number(format="%.0f%%", help=meaning)
    for name, meaning in trade_offs.meanings(study.findings).items()
}
columns[trade_offs.AUC] = number(format="%.2f", help=dashboard.explain("auc"))
columns["Perplexity"] = number(format="%.2f", help=dashboard.explain("perplexity"))
columns["Frontier"] = st.column_config.CheckboxColumn(help=dashboard.explain("frontier"))
table = trade_offs.sweep_table(study.findings)
table = table.assign(**100 * table[list(trade_offs.SHARES)]).dropna(axis="columns", how="all")
st.dataframe(table, hide_index=True, column_config=columns, height="content")
failed_checkpoints(study.results)
