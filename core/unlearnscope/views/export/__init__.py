"""A study on its way out: figures, tables, the HTML report and bundles."""

from unlearnscope.views.export.figures import figure_bytes
from unlearnscope.views.export.tables import table_text

__all__ = ["figure_bytes", "table_text"]
