"""Write a study's figures, tables, HTML report, slides and bundle as files."""

from unlearnscope.views.export.figures import figure_bytes
from unlearnscope.views.export.tables import table_text

__all__ = ["figure_bytes", "table_text"]
