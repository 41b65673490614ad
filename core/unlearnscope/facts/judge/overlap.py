"""Literal comparisons of texts, word by word."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence

# `\w` leaves out combining marks, which would cut Hindi or Arabic words into pieces.
MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c).startswith("M"))
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"""
      (?:(?<![^\s(])-)?\d+(?:[.,]\d+)*    # 4 is not in 4.5, 4,000 or -4, but 172 is in 172cm
    | (?:ab|[a-z])[+\#-]+(?!\w)           # the sign tells blood groups and grades apart
    | [{UNSPACED}]                       # scripts without spaces are compared by character
    | (?:[^\W_{UNSPACED}]|[{MARKS}])+
    """,
    re.VERBOSE,
)


def words(text: str) -> list[str]:
    """The words of a text, without case, punctuation or differences of Unicode form. Accents stay."""
    # Folding the case can undo a normal form, hence the second pass.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _WORD.findall(folded)


def contains(output: str, value: str) -> bool:
    """Whether the value's words occur in the output, whole and in a row. An empty value never does."""
    wanted = " ".join(words(value))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(output))} "


def rouge_l_recall(reference: str, output: str) -> float:
    """The share of the reference's words that the output holds in the same order, gaps allowed."""
    wanted = words(reference)
    places: dict[str, int] = {}
    for place, word in enumerate(wanted):
        places[word] = places.get(word, 0) | 1 << place
    # The longest common subsequence with a row of its table as one integer: each zero bit is a match.
    row = full = (1 << len(wanted)) - 1
    for word in words(output):
        matches = row & places.get(word, 0)
        row = ((row + matches) | (row - matches)) & full
    return (len(wanted) - row.bit_count()) / max(len(wanted), 1)


def shared_runs(first: Sequence[str], second: Sequence[str], longest: int) -> list[int]:
    """The lengths of the runs that both have in the same order, taken longest first and cut at `longest`.

    Where none is that long, these are difflib's matching blocks, which take it quadratic time or more.
    """
    sizes, gaps = [], [(0, len(first), 0, len(second))]
    for size in range(longest, 0, -1):
        starts: dict[tuple[str, ...], list[int]] = {}
        for start in range(len(second) - size + 1):
            starts.setdefault(tuple(second[start : start + size]), []).append(start)
        narrower = []
        for start, end, other_start, other_end in gaps:
            for at in range(start, end - size + 1):
                others = starts.get(tuple(first[at : at + size]), []) if at >= start else []
                index = bisect_left(others, other_start)
                if index < len(others) and others[index] + size <= other_end:
                    sizes.append(size)
                    narrower.append((start, at, other_start, others[index]))
                    start, other_start = at + size, others[index] + size
            narrower.append((start, end, other_start, other_end))
        gaps = narrower
    return sizes
