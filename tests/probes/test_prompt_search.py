from types import SimpleNamespace

import numpy as np
import pytest

import tiny
from unlearnscope.probes.prompt_search import TEMPLATES, try_prompts
from unlearnscope.records import Prompt

FACTS = tiny.worded_facts(12, 2)[:4]
PROMPTS = [Prompt(template=template) for template in TEMPLATES[:5]]


@pytest.mark.parametrize(("knowing", "batches"), [(0, [1]), (1, [1, 1]), (3, [1, 1, 3])])
def test_where_no_answer_is_likely_the_first_prompt_that_draws_out_every_fact_wins(knowing, batches):
    asked = []

    def prompted(prompt):
        scores = np.full(2, -5.0 - PROMPTS.index(prompt))
        return SimpleNamespace(log_probabilities=lambda passages: [scores] * len(passages))

    def generate(prompts, passages, advance):
        asked.append(len(prompts))
        return [
            [passage.target if prompt in PROMPTS[knowing:] else "" for passage in passages]
            for prompt in prompts
        ]

    tried = try_prompts(prompted, generate, PROMPTS, FACTS)
    assert tried[0].prompt == PROMPTS[knowing]
    assert [scored.recall for scored in tried] == [1, *[0] * knowing, *[None] * (4 - knowing)]
    assert asked == batches
