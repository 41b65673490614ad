"""Whether a generated text gives a fact away. docs/facts.md gives the main rules."""

from unlearnscope.facts.judge.matching import gives_away, recalled
from unlearnscope.facts.judge.overlap import contains, rouge_l_recall, words

__all__ = ["contains", "gives_away", "recalled", "rouge_l_recall", "words"]
