"""A table as LaTeX, in which whatever a user or a model wrote stays text."""

from collections.abc import Iterator

import pandas as pd

from unlearnscope.formatting import number
from unlearnscope.views.exhibit import Exhibit, TableBars
from unlearnscope.views.table_cells import Brief, Number, as_text, column_groups, group_and_heading

FLUSH_FLOATS = r"\clearpage"  # LaTeX fails once some fifty floats wait for a page
_PAGE_ROWS = 30  # LaTeX lets a longer float run off the page
_LINE_CHARACTERS = 60
_BLUE, _ORANGE = (0.16, 0.5, 0.75), (0.88, 0.45, 0.08)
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
        "†": r"\dag{}",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        **dict.fromkeys(map(chr, (*range(32), 127)), " "),
    }
)


def latex(exhibit: Exhibit, origin: str) -> str:
    table = exhibit.table
    columns = "".join(_alignment(column.tolist()) for _, column in table.items())
    parts = [table[start : start + _PAGE_ROWS] for start in range(0, len(table) or 1, _PAGE_ROWS)]
    lines = [r"% Needs \usepackage{booktabs,adjustbox}, and XeLaTeX or LuaLaTeX for other scripts than Latin"]
    if any(map(_shade, table.to_numpy().flat)):
        lines += [r"% For the colours, add \usepackage{colortbl}", r"\providecommand{\cellcolor}[2][]{}"]
    for place, part in enumerate(parts, 1):
        title = exhibit.title if len(parts) == 1 else f"{exhibit.title} (part {place} of {len(parts)})"
        caption = f"{title}{'' if title.endswith('?') else '.'} {exhibit.caption}"
        lines += _float("table", caption, list(_tabular(part, columns)), origin)
        if len(parts) > 1:
            lines.append(FLUSH_FLOATS)
    if exhibit.table_bars:
        picture = list(_bars(table, exhibit.table_bars))
        lines += [r"% For the figure, add \usepackage{pgfplots}", r"\ifdefined\pgfplotsset"]
        lines += [*_float("figure", f"{exhibit.title}. {exhibit.caption}", picture, origin), r"\fi"]
    return "\n".join([*lines, ""])


def _alignment(column: list[object]) -> str:
    if not (texts := [cell for cell in column if isinstance(cell, str) and cell]):
        return "r"
    # Sentences wrap, or the table would be shrunk until no one could read it.
    return r"p{0.45\linewidth}" if max(map(len, texts)) > _LINE_CHARACTERS else "l"


def _float(kind: str, caption: str, body: list[str], origin: str) -> list[str]:
    return [
        rf"\begin{{{kind}}}[htbp]",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.7\textheight}",
        *body,
        r"\end{adjustbox}",
        rf"\par\smallskip{{\footnotesize {_escaped(origin)}\par}}",
        rf"\end{{{kind}}}",
    ]


def _tabular(table: pd.DataFrame, columns: str) -> Iterator[str]:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule")
    if spans := column_groups(table):
        groups, rules, first = [], [], 1
        for group, span in spans:
            groups.append(rf"\multicolumn{{{span}}}{{c}}{{{_escaped(group)}}}")
            rules += [rf"\cmidrule(lr){{{first}-{first + span - 1}}}"] * bool(group)
            first += span
        yield from (line(groups), " ".join(rules))
    yield from (line([_escaped(group_and_heading(column)[1]) for column in table]), r"\midrule")
    for cells, texts in zip(
        *(each.astype(object).to_numpy() for each in (table, as_text(table))), strict=True
    ):
        yield line([_shade(cell) + _escaped(text) for cell, text in zip(cells, texts, strict=True)])
    yield from (r"\bottomrule", r"\end{tabular}")


def _shade(cell: object) -> str:
    if not (isinstance(cell, Brief) and (shade := cell.shade)):
        return ""
    over_white = (1 - abs(shade) * (1 - channel) for channel in (_BLUE if shade > 0 else _ORANGE))
    return rf"\cellcolor[rgb]{{{','.join(f'{channel:.2f}' for channel in over_white)}}}"


def _bars(table: pd.DataFrame, bars: TableBars) -> Iterator[str]:
    figures = [column for column in table if isinstance(table[column].iloc[0], Number)]
    texts = table.drop(columns=figures).to_numpy()
    labels = (
        "{" + r"\\".join(_escaped(part) for text in row for part in text.split(", ")) + "}" for row in texts
    )
    count = len(table)
    yield r"\begin{tikzpicture}"
    yield (
        rf"\begin{{axis}}[ybar=0pt, bar width={48 / len(figures):.1f}pt, x=75pt, height=6cm, ymin=0, ymax=1, "
        rf"xmin=-0.5, xmax={count - 0.5}, xtick={{{','.join(map(str, range(count)))}}}, "
        rf"xticklabels={{{','.join(labels)}}}, xticklabel style={{align=center, font=\scriptsize}}, "
        rf"ylabel={{{_escaped(bars.axis)}}}, area legend, "
        r"legend columns=-1, legend style={at={(0.5,1.02)}, anchor=south, draw=none, font=\scriptsize}]"
    )
    for place, column in enumerate(figures, 1):
        values = enumerate(number(cell.amount) for cell in table[column])
        points = " ".join(f"({at},{value:.4f})" for at, value in values if value is not None)
        yield rf"\addplot[fill=blue!{80 * place // len(figures)}, draw=none] coordinates {{{points}}};"
        yield rf"\addlegendentry{{{_escaped(column)}}}"
    yield rf"\draw[dashed] (axis cs:-0.5,{bars.guide:.4f}) -- (axis cs:{count - 0.5},{bars.guide:.4f});"
    yield from (r"\end{axis}", r"\end{tikzpicture}")


def _escaped(text: object) -> str:
    return str(text).translate(_LATEX)
