"""Literal comparisons of texts, word by word."""

import re
import unicodedata
from functools import cache
from types import SimpleNamespace
from typing import Any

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
    return float(_rouge().score(reference, output)["rougeL"].recall)


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    # The library's own tokenizer drops every letter outside ASCII.
    return RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))
