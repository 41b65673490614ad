"""Write a study's figures, tables, HTML report, slides and bundle as files."""

from unlearnscope.export.tables import table_text
from unlearnscope.views.pictures import figure_bytes

__all__ = ["figure_bytes", "table_text"]
