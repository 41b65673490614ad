"""Tables as CSV and LaTeX, in which whatever a user or a model wrote stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Literal

import pandas as pd

from unlearnscope.export.stamp import stamp, stamp_line
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.table_cells import as_numbers, as_text

TableFormat = Literal["csv", "latex"]

_PAGE_ROWS = 30  # LaTeX lets a longer float run off the page
_LINE_CHARACTERS = 60
FLUSH_FLOATS = r"\clearpage"  # LaTeX fails once some fifty floats wait for a page
# Styler's own escaping reaches no caption, and leaves brackets, stars, < and the signs that pdfLaTeX lacks.
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's end, [ and * would be read as its options
        "]": "{]}",
        "*": "{*}",
        "–": "--",
        "−": "$-$",
        "Δ": r"$\Delta$",
        "\ufffd": "?",
        "↵": r"$\hookleftarrow$",
        "⇥": r"$\rightarrow$",
        "␣": r"\textvisiblespace{}",
        "✓": "",
        "✗": "",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        **dict.fromkeys(map(chr, (*range(32), 127)), " "),
    }
)


def table_text(exhibit: Exhibit, kind: TableFormat, results: StudyResults) -> str:
    return joined_csv([exhibit], results) if kind == "csv" else _latex(exhibit, results)


def joined_csv(exhibits: Sequence[Exhibit], results: StudyResults) -> str:
    """One rectangle that any CSV reader takes as it is: each row names its table and its origin."""
    origin = {f"source_{label.lower()}": text for label, text in stamp(results).items()}
    rows = [(exhibit, row) for exhibit in exhibits for row in as_numbers(exhibit.table)]
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    header = ["source_table", *columns, *origin, "source_caption"]
    lines = [
        [exhibit.title, *map(row.get, columns), *origin.values(), exhibit.caption] for exhibit, row in rows
    ]
    return csv_text([header, *lines])


def csv_text(lines: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_cell, line) for line in lines)
    return text.getvalue()


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The header, then the rows."""
    rows = [list(table.columns), *as_text(table).astype(object).to_numpy().tolist()]
    return [list(map(str, row)) for row in rows]


def _spreadsheet_cell(cell: object) -> object:
    """With an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _latex(exhibit: Exhibit, results: StudyResults) -> str:
    header, *rows = cells(exhibit.table)
    columns = "".join(_alignment(column.tolist()) for _, column in exhibit.table.items())
    parts = [rows[start : start + _PAGE_ROWS] for start in range(0, len(rows) or 1, _PAGE_ROWS)]
    lines = [r"% Needs \usepackage{booktabs,adjustbox}, and XeLaTeX or LuaLaTeX for other scripts than Latin"]
    for number, part in enumerate(parts, 1):
        title = exhibit.title if len(parts) == 1 else f"{exhibit.title} (part {number} of {len(parts)})"
        stop = "" if title.endswith("?") else "."
        lines += _float(f"{title}{stop} {exhibit.caption}", columns, header, part, stamp_line(results))
        if len(parts) > 1:
            lines.append(FLUSH_FLOATS)
    return "\n".join([*lines, ""])


def _alignment(column: list[object]) -> str:
    if not (texts := [cell for cell in column if isinstance(cell, str)]):
        return "r"
    # Sentences wrap, or the table would be shrunk until no one could read it.
    return r"p{0.45\linewidth}" if max(map(len, texts)) > _LINE_CHARACTERS else "l"


def _float(caption: str, columns: str, header: list[str], rows: list[list[str]], origin: str) -> list[str]:
    styler = pd.DataFrame(rows, columns=header).style.hide().format(_escaped).format_index(_escaped, axis=1)
    return [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.7\textheight}",
        styler.to_latex(column_format=columns, hrules=True).rstrip(),
        r"\end{adjustbox}",
        rf"\par\smallskip{{\footnotesize {_escaped(origin)}\par}}",
        r"\end{table}",
    ]


def _escaped(text: object) -> str:
    return str(text).translate(_LATEX)
