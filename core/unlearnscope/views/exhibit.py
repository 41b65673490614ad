"""A figure with the table behind it: what pages show and exports write."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import pandas as pd

from unlearnscope.records import ExhibitRecord
from unlearnscope.views.table_cells import as_rows

Spec = dict[str, Any]  # Vega-Lite
T = TypeVar("T")


@dataclass(frozen=True)
class TableBars:
    """Says that each row of a table is a group of bars between 0 and 1, which LaTeX can draw by itself."""

    axis: str
    guide: float  # a dashed line


@dataclass(frozen=True)
class Exhibit:
    name: str  # unique in a study, and fit for a file name
    title: str
    caption: str  # how to read it, in plain text
    table: pd.DataFrame  # of `table_cells`
    chart: Any = None  # an Altair chart with its data inside
    headline: str = ""  # what it shows in this study, as one sentence with its figures; it heads a slide
    bars: Spec | None = None  # its main figures, for a slide that has no chart, or no room for it
    table_bars: TableBars | None = None
    # The view that made it and what that was given, so that it can be drawn again from a masked study.
    source: tuple[Callable[..., "Exhibit | None"], tuple[Any, ...]] | None = field(default=None, repr=False)

    @cached_property
    def spec(self) -> Spec | None:
        """The chart in Vega-Lite. Checking it against the schema would take longer than drawing a page."""
        return None if self.chart is None else self.chart.to_dict(validate=False)

    @cached_property
    def headed(self) -> "Exhibit":
        """With its finding as its title."""
        return replace(self, title=self.headline or self.title)


def made_by(view: Callable[..., T], *arguments: Any) -> T:
    """`view(*arguments)`, with its source if it is an exhibit. The facts reach it through its study alone."""
    made = view(*arguments)
    return cast(T, replace(made, source=(cast(Any, view), arguments))) if isinstance(made, Exhibit) else made


def as_record(exhibit: Exhibit) -> ExhibitRecord:
    return {
        "name": exhibit.name,
        "title": exhibit.title,
        "headline": exhibit.headline,
        "caption": exhibit.caption,
        "table": as_rows(exhibit.table),
        "spec": exhibit.spec,
        "bars": exhibit.bars,
    }
