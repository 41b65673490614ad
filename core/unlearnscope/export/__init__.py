"""A study on its way out: figures, tables, the HTML report and bundles."""

from unlearnscope.export.figures import figure_bytes
from unlearnscope.export.tables import table_text

__all__ = ["figure_bytes", "table_text"]
