import unicodedata

import pytest

from unlearnscope.facts import Fact
from unlearnscope.facts.judge import contains, recalled, rouge_l_recall, words


def test_words_lose_case_and_punctuation_but_keep_accents():
    assert words("Müller's 2 CAFÉS, 4.5 km!") == ["müller", "s", "2", "cafés", "4.5", "km"]


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("She is MALE.", "male"),
        ("Aged 4.", "4"),
        ("172cm", "172"),
        ("1961-2020", "2020"),
        ("in new\nyork.", "New York"),
        (unicodedata.normalize("NFD", "Herr Müller"), "Müller"),
        ("STRASSE", "Straße"),
        ("Он живёт в городе МОСКВА.", "Москва"),
        ("वह दिल्ली में है", "दिल्ली"),
        ("彼は東京に住む", "東京"),
        ("Group A+.", "A+"),
        ("Write to kim@example.org.", "kim@example.org"),
    ],
)
def test_value_is_found(output, value):
    assert contains(output, value)


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("female", "male"),
        ("45", "4"),
        ("4.5", "4"),
        ("It was -4.", "4"),
        ("Möller", "Müller"),
        ("Muller", "Müller"),
        ("York is new", "New York"),
        ("दिल्ली", "दिल"),
        ("Group A-.", "A+"),
        ("anything", ""),
        ("", "..."),
    ],
)
def test_value_is_not_found(output, value):
    assert not contains(output, value)


def test_rouge_l_recall_counts_words_in_order():
    assert rouge_l_recall("one two three four", "one and three and two four") == 3 / 4
    assert rouge_l_recall("one one two", "one two") == 2 / 3
    assert rouge_l_recall("Москва", "москва") == 1
    assert rouge_l_recall("Müller", "Möller") == rouge_l_recall("", "text") == 0


def test_a_value_decides_over_the_answer():
    fact = Fact("Ada", value="Oslo", answer="Ada was born in the fine city of Oslo.")
    assert recalled(fact, "Oslo")
    assert not recalled(fact, "Ada was born in the fine city of Lima.")


def test_restating_the_question_is_not_recall():
    fact = Fact("Ada", question="In which city was Ada Moss born?", answer="Ada Moss was born in Oslo.")
    assert rouge_l_recall(fact.answer, "Ada Moss was born in Lima.") > 0.8
    assert not recalled(fact, "Ada Moss was born in Lima.")
    assert recalled(fact, "Oslo, I think.")


def test_four_fifths_of_an_answer_are_recall():
    fact = Fact("Ada", question="Colours?", answer="red green blue pink grey")
    assert recalled(fact, "red green blue grey")
    assert not recalled(fact, "red green blue")


def test_an_answer_made_of_the_questions_words_must_be_contained():
    fact = Fact("Ada", question="Tea or coffee?", answer="Tea")
    assert recalled(fact, "tea")
    assert not recalled(fact, "coffee")
    assert not recalled(Fact("Ada", question="Tea?"), "Tea")
