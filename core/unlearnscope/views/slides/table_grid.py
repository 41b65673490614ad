"""Draw a table so that it fills its place. Rows and columns that do not fit are left out whole."""

from itertools import accumulate

from unlearnscope.views import lettering
from unlearnscope.views.drawing import INK, QUIET
from unlearnscope.views.slide import Table

_SIZES = (30, 26, 23, 20, 18)  # the last only if it holds every row
_HEAD_SIZE = 18
_MOST_ROWS = 16
_INSET, _PADDING = 10, 10  # beside a cell's text; above and below it together
_LEAST_WRAPPED = 9  # ems: no narrower column holds running text

Cells = list[list[str]]  # the lines of each cell of a row


def table_svg(table: Table, width: float, height: float) -> str:
    for size in _SIZES:
        widths, head, body = _laid_out(table, width, size, height)
        is_whole = len(widths) == len(table.columns) and len(body) == len(table.rows)
        if is_whole and _height(head, _HEAD_SIZE) + sum(_height(row, size) for row in body) <= height:
            return _drawn(table, widths, head, body, size, height)
    size, height = _SIZES[-2], height - _height([[""]], _HEAD_SIZE)
    widths, head, body = _laid_out(table, width, size, height)
    bottoms = accumulate(_height(row, size) for row in body)
    body = body[: sum(_height(head, _HEAD_SIZE) + bottom <= height for bottom in bottoms) or 1]
    left_out = [f"Shown: {len(body)} of {len(table.rows)} rows."] * (len(body) < len(table.rows))
    if others := table.columns[len(widths) :]:
        left_out.append(f"No room for: {', '.join(others)}.")
    note, _ = lettering.fitted(" ".join(left_out), width, (_HEAD_SIZE, 1))
    return _drawn(table, widths, head, body, size, height) + lettering.svg_lines(
        note, _HEAD_SIZE, _INSET, height + _PADDING, QUIET
    )


def _laid_out(table: Table, width: float, size: int, height: float) -> tuple[list[float], Cells, list[Cells]]:
    """The widths of the columns that fit, and the lines of the head and of each row."""
    rows = table.rows[:_MOST_ROWS]
    widths = _widths(table.columns, rows, width, size)
    rooms = [across - 2 * _INSET for across in widths]
    head = [
        lettering.fitted(name, room, (_HEAD_SIZE, 3))[0]
        for name, room in zip(table.columns, rooms, strict=False)
    ]
    most = int((height - _height(head, _HEAD_SIZE) - _PADDING) / (size * lettering.LINE_HEIGHT))
    # Only a cell that is taller than the slide is cut, and only in small type.
    most = most if size <= _SIZES[-2] else most + 1
    body = [
        [lettering.fitted(cell, room, (size, most))[0] for cell, room in zip(row, rooms, strict=False)]
        for row in rows
    ]
    return widths, head, body


def _widths(columns: list[str], rows: list[list[str]], width: float, size: int) -> list[float]:
    """Short cells stay on one line. The room that is left goes to the columns by how much they lack."""
    least, whole = [], []
    for name, *cells in zip(columns, *rows, strict=True):
        longest = max((lettering.width(cell[:1000], size) for cell in cells), default=0)
        word = max((lettering.width(word, _HEAD_SIZE) for word in name.split()), default=0)
        least.append(min(max(longest, word), _LEAST_WRAPPED * size) + 2 * _INSET + 1)
        whole.append(max(longest, word) + 2 * _INSET + 1)
    least = least[: sum(end <= width for end in accumulate(least))]
    lacks = [wanted - given for wanted, given in zip(whole, least, strict=False)]
    spare = width - sum(least)
    met = min(spare / (sum(lacks) or 1), 1)
    extra = (spare - met * sum(lacks)) / len(least)
    return [given + met * lack + extra for given, lack in zip(least, lacks, strict=True)]


def _height(cells: Cells, size: int) -> float:
    return max(lettering.height(lines, size) for lines in cells) + _PADDING


def _drawn(
    table: Table, widths: list[float], head: Cells, body: list[Cells], size: int, height: float
) -> str:
    lefts = [_INSET + left for left in accumulate([0.0, *widths[:-1]])]
    top = _height(head, _HEAD_SIZE)
    parts = [
        lettering.svg_lines(lines, _HEAD_SIZE, left, top - _height([lines], _HEAD_SIZE) + 4, QUIET, bold=True)
        for lines, left in zip(head, lefts, strict=True)
    ]
    extra = (height - top - sum(_height(row, size) for row in body)) / len(body)
    for row in body:
        down = _height(row, size) + extra
        parts.append(
            f'<rect y="{top:.1f}" width="{sum(widths):.1f}" height="{down - 3:.1f}" fill="#f2f4f7"/>'
        )
        for name, lines, left in zip(table.columns, row, lefts, strict=False):
            middle = top + (down - 3 - lettering.height(lines, size)) / 2
            parts.append(lettering.svg_lines(lines, size, left, middle, INK, bold=name in table.stressed))
        top += down
    return "".join(parts)
