"""Write a study's figures, tables, HTML report, slides and bundle as files."""

from unlearnscope.export.figure_files import figure_bytes
from unlearnscope.export.tables import table_text

__all__ = ["figure_bytes", "table_text"]
