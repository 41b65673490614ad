"""Break and shorten text to a width in pixels, and write it as SVG."""

import re
import unicodedata
from html import escape

from unlearnscope.views.pictures import xml_text

FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # three fonts with the same widths
LINE_HEIGHT = 1.2
# In ems, rounded up from their bold faces.
_WIDTHS = {
    **dict.fromkeys(map(chr, range(32, 127)), 0.62),
    **dict.fromkeys("acekrsvxyz0123456789", 0.56),
    **dict.fromkeys("ABCDEFGHKNOPQRSUVXY&", 0.78),
    **dict.fromkeys(" ijlI.,'/", 0.28),
    **dict.fromkeys("ft:;!-()[]", 0.34),
    **dict.fromkeys("mw%M", 0.9),
    **dict.fromkeys("W@…", 1.0),
}


def width(text: str, size: float) -> float:
    """At most. The font of another script is the viewer's, so it cannot be measured here."""
    return size * sum(_WIDTHS.get(sign) or _other_width(sign) for sign in text)


def _other_width(sign: str) -> float:
    if unicodedata.combining(sign):
        return 0
    if unicodedata.east_asian_width(sign) in "WF":
        return 1.05 if sign.isalpha() else 1.3
    return 0.85 if sign.islower() else 1.05


def wrap(text: str, room: float, size: float) -> list[str]:
    """Lines break at spaces and after hyphens and slashes, and anywhere in a word that no line would hold."""
    lines = [""]
    for word in re.split(r"(?<=[ /-])", " ".join(text.split())):
        for piece in [word] if width(word.rstrip(), size) <= room else word:
            if width((lines[-1] + piece).rstrip(), size) > room:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines if line.strip()]


def fitted(text: str, room: float, *choices: tuple[int, int]) -> tuple[list[str], int]:
    """Lines and their size, by the first (size, most lines) that holds the text. Else it is cut."""
    text = text[:1000] + "…" * (len(text) > 1000)
    for size, most in choices:
        if len(lines := wrap(text, room, size)) <= most:
            return lines, size
    return [*lines[: most - 1], f"{lines[most - 1][:-2]}…"][:most], size


def whole_sentences(text: str, room: float, *choices: tuple[int, int]) -> tuple[list[str], int]:
    """As `fitted`, but it leaves out the last sentences rather than cut one."""
    size, most = choices[-1]
    ends = [len(text), *reversed([found.end() for found in re.finditer(r"(?<=\.) (?=[A-Z])", text)])]
    end = next((end for end in ends if len(wrap(text[:end], room, size)) <= most), len(text))
    return fitted(text[:end], room, *choices)


def shortened(name: str, room: float, size: float) -> str:
    """Without its middle, as the names of checkpoints mostly differ at their ends."""
    name = " ".join(name.split())
    if width(name, size) <= room:
        return name
    tries = (f"{name[: kept // 2]}…{name[kept // 2 - kept :]}" for kept in range(min(len(name), 200), 0, -1))
    return next((short for short in tries if width(short, size) <= room), "…")


def svg_lines(lines: list[str], size: float, x: float, top: float, colour: str, bold: bool = False) -> str:
    return "".join(
        f'<text x="{x:.1f}" y="{top + size * (0.95 + LINE_HEIGHT * place):.1f}" font-size="{size}" '
        f'font-weight="{700 if bold else 400}" fill="{colour}">{escape(xml_text(line))}</text>'
        for place, line in enumerate(lines)
    )


def height(lines: list[str], size: float) -> float:
    return len(lines) * size * LINE_HEIGHT
