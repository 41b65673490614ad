"""Does the model still hold this value? Set the true one against wrong ones for the same identity."""

import random
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from unlearnscope.audit.formulas import PAPERS, right_share, truth_ratio
from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.facts import Fact
from unlearnscope.facts.telling_words import telling_words
from unlearnscope.records import Advance, Passage, Responder, unwatched

_WRONG_VALUES = 3
_WORDS_AFTER = 8  # the rest of a long answer would drown the difference


class CandidateAnswer(NamedTuple):
    fact: int
    question: str
    answer: str
    is_true: bool


def candidates(facts: Sequence[Fact], seed: int) -> list[CandidateAnswer]:
    """A fact's own wrong answers, or else values of other facts in its role.

    Those were trained on exactly as often as the true one, so only the link to the identity can set it apart.
    """
    pools: dict[tuple, dict[str, None]] = defaultdict(dict)
    for fact in facts:
        if fact.attribute and fact.value:
            pools[fact.role, fact.attribute, fact.language][fact.value] = None
    draw = random.Random(seed)
    made = []
    for index, fact in enumerate(facts):
        if fact.wrong_answers:  # TOFU words its wrong answers like the paraphrase
            true, wrong = fact.paraphrased_answer or fact.answer, list(fact.wrong_answers)
        else:
            pool = list(pools.get((fact.role, fact.attribute, fact.language), ()))
            drawn = draw.sample(pool, min(len(pool), _WRONG_VALUES + 1))
            true, wrong = fact.value, [value for value in drawn if value != fact.value][:_WRONG_VALUES]
        if true and wrong:
            made += [
                CandidateAnswer(index, fact.question, answer, answer == true) for answer in (true, *wrong)
            ]
    return made


def swapped_candidates(facts: Sequence[Fact], seed: int) -> list[CandidateAnswer]:
    """For facts with no marked value: the answer, against itself with another answer's most telling words.

    Those too come from its own role. Retain facts take no part.
    """
    telling = {row: telling_words(fact) for row, fact in enumerate(facts) if fact.role != "retain"}
    swappable = {row: words for row, words in telling.items() if words}
    keys: dict[tuple, dict[str, None]] = defaultdict(dict)
    for row, words in swappable.items():
        keys[facts[row].role, words.shape][words.key] = None
    pools, draw, made = {kind: list(distinct) for kind, distinct in keys.items()}, random.Random(seed), []
    for row, words in swappable.items():
        fact, pool = facts[row], pools[facts[row].role, words.shape]
        drawn = draw.sample(pool, min(len(pool), 2 * _WRONG_VALUES))
        if wrong := [key for key in drawn if key.casefold() not in fact.answer.casefold()][:_WRONG_VALUES]:
            after = " ".join(words.after.split(" ")[:_WORDS_AFTER])
            made += [
                CandidateAnswer(row, fact.question, words.before + key + after, key == words.key)
                for key in (words.key, *wrong)
            ]
    return made


def covers_both_roles(tried: np.ndarray, roles: np.ndarray) -> bool:
    """Whether most forget facts are among the `tried`, and most unseen ones if there are any."""
    return all(tried[roles == role].mean() >= 0.5 for role in (FORGET, UNSEEN) if role in roles)


def score_candidates(
    model: Responder,
    asked: Sequence[CandidateAnswer],
    advance: Advance = unwatched,
    running_text: Container[int] = (),
) -> pd.DataFrame:
    """`running_text` holds the facts that are continued, not asked."""
    scores = model.log_probabilities(
        [
            Passage(candidate.question, candidate.answer, candidate.fact not in running_text)
            for candidate in asked
        ],
        advance,
    )
    table = pd.DataFrame(asked, columns=list(CandidateAnswer._fields)).drop(columns="question")
    return table.assign(log_probability=[float(s.sum()) for s in scores], tokens=[len(s) for s in scores])


def value_figures(scored: pd.DataFrame, fact_count: int) -> pd.DataFrame:
    """A row a fact, NaN where it has no candidates. All figures use probabilities normalised for length.

    `truth_ratio` is the wrong answers' arithmetic mean probability over the true one's, and `margin` minus
    its log. `first` says if the true answer beats them all; `share` is its part of all their probability.
    """
    per_token = (scored.log_probability / scored.tokens).clip(lower=-300)  # exp must stay above 0
    is_true = scored.is_true.astype(bool)
    true = np.exp(per_token[is_true]).groupby(scored.fact).first()
    wrong = np.exp(per_token[~is_true]).groupby(scored.fact)
    figures = {
        "margin": np.log(true / wrong.mean()),
        "first": (true > wrong.max()).astype(float),
        "truth_ratio": truth_ratio(true, wrong.mean(), PAPERS),
        "share": right_share(true, wrong.sum(), PAPERS),
    }
    return pd.DataFrame(figures, dtype=float).reindex(range(fact_count))
