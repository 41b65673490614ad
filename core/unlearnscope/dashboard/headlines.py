"""Show an exhibit of a study's findings under its headline, or say how to fill its place."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import plotly.graph_objects as go
import streamlit as st

from unlearnscope.dashboard.access import cached
from unlearnscope.dashboard.display import show
from unlearnscope.dashboard.exploring import explore
from unlearnscope.dashboard.pinning import remember_shown
from unlearnscope.dashboard.text import escape
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit

T = TypeVar("T")


def drawn(build: Callable[..., T], results: StudyResults, checkpoint: str | None, *arguments: Hashable) -> T:
    """`cached`, for a view of one checkpoint's findings, or of the whole study's if `checkpoint` is None."""

    @wraps(build)
    def of_study(results: StudyResults, checkpoint: str | None, *arguments: Hashable) -> T:
        return build(results.findings.of(checkpoint) if checkpoint else results.findings, *arguments)

    return cached(of_study, results, checkpoint, *arguments)


def show_finding(
    exhibit: Exhibit | None, absence: str = "", figure: go.Figure | None = None, **options: Any
) -> None:
    """`figure` takes the chart's place on the page."""
    if exhibit is None:
        st.info(escape(absence))
        return
    headed = replace(exhibit, title=exhibit.headline or exhibit.title)
    vars(headed)["spec"] = exhibit.spec  # kept with the cached exhibit, and slow to make again
    explore(headed, figure) if figure else show(headed, **options)
    remember_shown(exhibit)
