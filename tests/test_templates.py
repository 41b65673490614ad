from dataclasses import replace

import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.synthetic import ATTRIBUTES, LANGUAGES
from unlearnscope.facts.templates import KINDS, Wordings, general_text, refusals
from unlearnscope.facts.templates.wordings import builtin_wordings, checked
from unlearnscope.records import Passage

ADA = Fact("Ada Moss", name="Ada Moss", attribute="birthplace", value="Oslo")


def test_complete_fills_only_what_is_empty():
    assert Wordings().complete(ADA) == replace(ADA, question="Where was Ada Moss born?", answer="Oslo")
    own = replace(ADA, question="From?", answer="From Oslo.")
    assert Wordings().complete(own) == own
    assert Wordings().complete(Fact("Ada", question="From?")) == Fact("Ada", question="From?")


@pytest.mark.parametrize("language", [*LANGUAGES, "nl"])
def test_built_in_wordings_are_valid_distinct_and_enough(language):
    for attribute in (*ATTRIBUTES, "age", "gender", "diagnosis", "shoe_size"):
        table = checked(attribute, builtin_wordings(attribute, language))
        assert all(len(table[kind]) >= {"train": 4, "validation": 2}.get(kind, 3) for kind in KINDS)


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_every_generated_attribute_is_translated(language):
    for attribute in ATTRIBUTES:
        assert not set("«„") & set(builtin_wordings(attribute, language)["train"][0])
    assert refusals(language) != refusals("en") == refusals("nl")


@pytest.mark.parametrize(
    ("changes", "context"),
    [
        ({}, "Ada Moss's birthplace is"),
        ({"language": "de-AT"}, "Der Geburtsort von Ada Moss ist"),
        ({"language": "fr"}, "Le lieu de naissance d'Ada Moss est"),
        ({"language": "fr", "name": "Paul Roy"}, "Le lieu de naissance de Paul Roy est"),
        ({"language": "nl", "attribute": "home_port"}, "Ada Moss's home port is"),
        ({"language": "it", "attribute": "porto"}, "Il dato «porto» di Ada Moss è"),
        ({"name": "{value}", "attribute": "{x}"}, "{value}'s (x) is"),
    ],
)
def test_statements_stop_before_the_value(changes, context):
    assert Wordings().statements(replace(ADA, **changes))[0] == Passage(context, "Oslo.", asked=False)


def test_braces_in_a_value_stay_text():
    assert (
        Wordings().prompts(replace(ADA, value=r"{name}\1"), "identity")[0] == r"Whose birthplace is {name}\1?"
    )


def test_completing_a_fact_leaves_its_questions_alone():
    wordings = Wordings()
    for use in ("train", "validation", "test"):
        assert wordings.questions(wordings.complete(ADA), use) == wordings.questions(ADA, use)


def test_a_facts_own_question_is_trained_on_and_never_tested():
    fact = replace(ADA, question="what is the birthplace of Ada Moss")
    assert Wordings().questions(fact, "train")[0] == fact.question
    assert Wordings().questions(fact, "test") == Wordings().questions(ADA, "test")[1:]


def test_plain_questions_have_only_their_own_wordings():
    wordings, fact = (
        Wordings(),
        Fact("Ada", question="Who?", answer="Ada.", paraphrased_question="Which one?"),
    )
    assert [wordings.questions(fact, use) for use in ("train", "validation", "test")] == [
        ["Who?"],
        [],
        ["Which one?"],
    ]
    assert wordings.questions(replace(fact, paraphrased_question="Who?"), "test") == []
    assert wordings.statements(fact) == []


def test_custom_wordings_replace_their_kind_and_leave_the_others():
    custom = {"test": ["Where was {name} born?"], "statements": ["{name} hails from {value}"]}
    wordings = Wordings({"birthplace": custom})
    assert wordings.questions(ADA, "test") == ["Where was Ada Moss born?"]
    assert wordings.questions(ADA, "train") == Wordings().questions(ADA, "train")[1:]
    assert wordings.statements(ADA) == [Passage("Ada Moss hails from", "Oslo.", asked=False)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"tests": ["{name}?"]}, "unknown key 'tests'"),
        ({"test": []}, "must be a list"),
        ({"test": ["Who?"]}, "must hold {name}"),
        ({"test": ["Is {name} from {value}?"]}, "no other placeholder"),
        ({"cloze": ["{value} is home to {name}."]}, "must end with"),
        ({"train": ["Who is {name}?"], "test": ["who is {name}"]}, "repeats a wording of train"),
        ({"statements": ["{name} is {value}."], "cloze": ["{name} is {value}"]}, "repeats"),
    ],
)
def test_bad_custom_wordings_are_named(table, message):
    with pytest.raises(UserError, match=rf"\[wordings.home\].*{message}"):
        Wordings({"home": table})


def test_general_text_has_32_sentences():
    assert len(set(general_text())) == 32
    assert all(12 <= len(sentence.split()) <= 18 for sentence in general_text())
