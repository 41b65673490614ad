"""The part of the Scores page that lists the predicted roles of unassigned facts."""

from functools import partial

import streamlit as st

from unlearnscope.dashboard import display, pickers
from unlearnscope.dashboard.access import cached
from unlearnscope.dashboard.escaping import escape, note
from unlearnscope.export.predictions import PREDICTIONS_FILE, predictions_csv
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.stages.masking.masked_study import MaskedStudy, shareable
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.scores import unassigned


def show(study: OpenedStudy) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        checkpoint = pickers.checkpoint(study, list(study.predicted_roles), width=320)
        _download(study, checkpoint)
    if scores := cached(unassigned.scores, study, checkpoint):
        display.show(scores)
    listed = cached(unassigned.listed, study, checkpoint)
    st.subheader(escape(listed.title), anchor=False)
    note(listed.caption)
    display.table(listed.table)


def _file(results: StudyResults, checkpoint: str, reveal: bool) -> str:
    study = results if reveal else shareable(results)
    return predictions_csv(study, study.labels[checkpoint] if isinstance(study, MaskedStudy) else checkpoint)


def _download(study: OpenedStudy, checkpoint: str) -> None:
    results, button = study.results, st.container(width="content")
    reveal = results.is_private and st.toggle(
        display.REVEAL, key=f"reveal-{results.name}-predictions", help=display.REVEAL_HELP
    )
    file = PREDICTIONS_FILE if reveal else f"masked-{PREDICTIONS_FILE}"
    button.download_button(
        f"Download {file}",
        partial(_file, results, checkpoint, reveal),
        file,
        icon=":material/download:",
        on_click="ignore",
    )
