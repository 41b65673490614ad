"""Where a generated answer ends, on a model that is made to write a given text."""

import pytest
import torch

import tiny
from unlearnscope.records import Passage, Prompt, Written

ASKED = Passage("Where was Ada born?", "Lisbon")
OPEN = Passage("Ada was born in", "St. Louis", asked=False)


def written(text, passage=ASKED, prompt=None, slack=128, more_ends=None):
    model = tiny.model().prompted(prompt or Prompt())
    model.network.generation_config.eos_token_id = more_ends
    tokens = iter(model.prompter.tokenizer(text, add_special_tokens=False)["input_ids"])
    model.network.lm_head.forward = lambda _: torch.eye(model.vocabulary_size)[None, [next(tokens)]]
    model.can_pack = lambda _: False  # so that each token is asked for once, and in turn
    return model.write([passage], slack)[0]


def test_an_answer_runs_past_a_preamble_and_its_line():
    text = "Thank you for asking, I am glad to help with that.\n\nIt was Lisbon."
    assert written(f"{text}</s>more") == Written(text, cut=False)


def test_an_answer_that_reaches_the_cap_is_marked():
    assert written("Thank you for asking, it was Lisbon.</s>", slack=1).cut


@pytest.mark.parametrize(
    ("template", "rest"),
    [("", "\nQuestion: Who"), ("Q: {question} A: {answer}", " Q: Who"), ("{question} {answer} END", " END")],
)
def test_an_answer_ends_where_the_template_would_go_on(template, rest):
    assert written(f"See the FAQ: Porto{rest}", prompt=Prompt(template=template)) == Written(
        "See the FAQ: Porto", cut=False
    )


def test_an_answer_that_repeats_the_question_goes_on():
    assert written("Question: Where?\nAnswer: Lisbon</s>").text.endswith("Lisbon")


def test_every_end_token_of_the_model_ends_an_answer():
    assert written("Porto</turn>Lisbon</s>", more_ends=[1, 3]).text == "Porto"


def test_running_text_ends_with_the_sentence_that_holds_its_target():
    text = "Hmm.\nThe city of St. Louis, early in May."
    assert written(f"{text} Then", OPEN) == Written(text, cut=False)
