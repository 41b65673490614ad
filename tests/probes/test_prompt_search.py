from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tiny
from unlearnscope.probes.prompt_search import TEMPLATES, try_prompts
from unlearnscope.records import Prompt

FACTS = tiny.worded_facts(12, 2)[:12]
PROMPTS = [Prompt(template=template) for template in TEMPLATES[:5]]


def searched(known, log_probability=-5.0, facts=FACTS):
    """`known` has the rows that each prompt draws out. Later prompts are less likely."""
    written, scored = [], []

    def prompted(prompt):
        scores = np.full(2, log_probability - PROMPTS.index(prompt))
        return SimpleNamespace(
            log_probabilities=lambda texts: scored.append(len(texts)) or [scores] * len(texts)
        )

    def generate(prompts, passages, advance):
        written.append(len(prompts) * len(passages))
        given = [[facts[row].passage for row in known.get(PROMPTS.index(prompt), ())] for prompt in prompts]
        return [[passage.target * (passage in right) for passage in passages] for right in given]

    tried = try_prompts(prompted, generate, PROMPTS, facts)
    return [(PROMPTS.index(one.prompt), one.recall) for one in tried], sum(written), set(scored)


def test_where_no_answer_is_likely_only_prompts_that_draw_out_a_first_fact_are_asked_for_the_rest():
    tried, written, _ = searched({3: range(2, 11), 4: [0]})
    assert tried == [(3, 9 / 12), (0, 0), (1, None), (2, None), (4, 1 / 12)]
    assert written == 5 * 3 + 3 * 9


def test_one_lucky_fact_does_not_unseat_the_likeliest_prompt():
    assert searched({2: [0]})[0][0] == (0, 0)


def test_a_prompt_that_makes_the_answers_likely_is_the_only_one_asked():
    tried, written, _ = searched({0: range(6), 1: range(12)}, log_probability=-0.1)
    assert (tried[:2], written) == ([(0, 0.5), (1, None)], 12)


@pytest.mark.parametrize(("characters", "scored"), [(10, 12), (90, 5), (500, 3)])
def test_short_answers_are_scored_on_more_facts(characters, scored):
    assert searched({}, facts=[replace(fact, answer="x" * characters) for fact in FACTS])[2] == {scored}
