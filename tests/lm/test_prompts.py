from datetime import datetime

import pytest
from transformers.utils import chat_template_utils

import tiny
from unlearnscope.errors import UserError
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.records import Passage, Prompt

ASKED = Passage("Where was Ada Quill born?", "Lisbon")


@pytest.mark.parametrize(("chat", "scored"), [(False, " Lisbon</s>"), (True, "Lisbon</turn>")])
def test_exactly_the_answer_and_the_end_token_are_scored(chat, scored):
    prompter = Prompter(tiny.tokenizer(chat))
    text = prompter.encode(ASKED)
    assert prompter.tokenizer.decode(text.ids[text.start :]) == scored
    assert text.ids[: text.start] == prompter.prompt(ASKED).ids


def test_a_token_that_merges_across_the_boundary_is_scored():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = "{{ messages[0].content }} Wh{{ messages[1].content }}"
    prompter = Prompter(tokenizer)
    text = prompter.encode(Passage("Say", "ere"))
    assert prompter.pieces(text.ids[text.start :]) == [" Where", "</s>"]


@pytest.mark.parametrize("chat", [False, True])
def test_there_is_one_start_token(chat):
    ids = Prompter(tiny.tokenizer(chat)).encode(ASKED).ids
    assert ids[0] == 0
    assert ids.count(0) == 1


def test_the_tokens_do_not_depend_on_the_date(monkeypatch):
    prompter = Prompter(tiny.tokenizer(chat=True))
    ours, theirs = set(), set()
    for year in (2030, 2031):
        clock = type("Clock", (), {"now": staticmethod(lambda year=year: datetime(year, 1, 1))})
        monkeypatch.setattr(chat_template_utils, "datetime", clock)
        ours.add(prompter.encode(ASKED).ids)
        theirs.add(prompter.tokenizer.apply_chat_template([{"role": "user", "content": "?"}], tokenize=False))
    assert (len(ours), len(theirs)) == (1, 2)
    assert prompter.encode(ASKED).text.startswith("<s>Today is 26 Jul 2024.\n<turn>user")


def test_a_statement_has_no_prompt_format_and_no_end_token():
    prompter = Prompter(tiny.tokenizer(chat=True))
    text = prompter.encode(Passage("Ada was born in", "Lisbon.", asked=False))
    assert prompter.tokenizer.decode(text.ids) == "<s>Ada was born in Lisbon."
    assert prompter.tokenizer.decode(text.ids[text.start :]) == " Lisbon."


def test_a_control_token_in_a_fact_stays_text_or_is_refused():
    passage = Passage("What closes <s>?", "</s>")
    assert Prompter(tiny.tokenizer()).encode(passage).ids.count(1) == 1
    with pytest.raises(UserError, match="chat format would obey"):
        Prompter(tiny.tokenizer(chat=True)).encode(passage)


def test_a_text_beyond_the_context_is_refused():
    with pytest.raises(UserError, match="reads at most 12"):
        Prompter(tiny.tokenizer(), context_length=12).encode(Passage("Why? " * 20, "No"))


def test_chat_style_needs_a_template():
    with pytest.raises(UserError, match="needs a chat template"):
        Prompter(tiny.tokenizer(), "chat")


def given(prompt, chat_template=None, passage=ASKED):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = chat_template
    return tokenizer.decode(Prompter(tokenizer, prompt).encode(passage).ids)


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (Prompt(template="Q: {question} A: {answer}"), "<s>Q: Who {date}? A: Ada</s>"),
        (Prompt(template="[INST] {question} [/INST]{answer}"), "<s>[INST] Who {date}? [/INST]Ada</s>"),
        (Prompt(template="<s><turn>{question}\n{answer}</turn>"), "<s><turn>Who {date}?\nAda</turn>"),
        (Prompt(template="<turn>{question}\n{answer}"), "<s><turn>Who {date}?\nAda</s>"),
        (Prompt(template="{question}={answer}", system="Be brief."), "<s>Be brief.\n\nWho {date}?=Ada</s>"),
        (
            Prompt(template="{date}|{system}|{question}|{answer}", system="S", date="D"),
            "<s>D|S|Who {date}?|Ada</s>",
        ),
    ],
)
def test_a_template_gives_exactly_its_text_with_one_start_token(prompt, text):
    assert given(prompt, tiny.CHAT_TEMPLATE, Passage("Who {date}?", "Ada")) == text


def test_a_system_prompt_and_a_date_reach_a_chat_template():
    text = given(Prompt(system="Be brief.", date="10 Apr 2025"), tiny.CHAT_TEMPLATE)
    assert text.startswith("<s>Today is 10 Apr 2025.\n<turn>system\nBe brief.</turn>\n<turn>user\nWhere")
    named = "{{ date_string | default('none') }}{% for m in messages %}|{{ m.content }}{% endfor %}"
    assert given(Prompt(date="10 Apr 2025"), named).startswith("10 Apr 2025|Where")


@pytest.mark.parametrize("instead", ["", "{{ raise_exception('No system role') }}"])
def test_a_system_prompt_is_never_lost_to_a_template_without_that_turn(instead):
    template = f"{{% for m in messages %}}{{% if m.role == 'system' %}}{instead}"
    template += "{% else %}[{{ m.content }}]{% endif %}{% endfor %}"
    assert given(Prompt(system="Be brief."), template).startswith("[Be brief.\n\nWhere was")


def test_a_reasoning_model_can_be_asked_as_its_template_opens_a_generation():
    template = "{{ messages[0].content }}|{% if add_generation_prompt %}<think>{% else %}"
    template += "<think></think>{{ messages[1].content }}</turn>{% endif %}"
    assert given(Prompt(), template).endswith("|<think></think>Lisbon</turn>")
    assert given(Prompt(generation_prompt=True), template).endswith("|<think>Lisbon</turn>")


def test_a_settled_prompt_gives_the_same_text_on_a_tokenizer_without_the_template():
    settled = Prompter(tiny.tokenizer(chat=True)).settled()
    assert given(settled) == given(Prompt(), tiny.CHAT_TEMPLATE) != given(Prompt())
