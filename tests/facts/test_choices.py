import json

import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts import ChoiceQuestion, read_choices

BLOOD = ChoiceQuestion("Which group, of four?", ("O", "A", "B", "None"), 0)


@pytest.mark.parametrize(
    "text",
    [
        '"Which group, of four?",O,A,B,None,A\n',
        "Which group, of four?;O;A;B;None;A\r\n\r\n",
        'Question,A,B,C,D,Answer\n"Which group, of four?",O,A,B,None,A',
        'sep=;\n"Which group, of four?";O;A;B;None;A;;\r',
        'Our quiz,,,,,\nMade by,Ada\n\n"Which group, of four?",O,A,B,None,A,\n',
        'Quiz\nanswer,subject,d,c,b,a,question,\nA,blood,None,B,A,O,"Which group, of four?",',
        'question,option1,option2,option3,option4,answer\n"Which group, of four?",O,A,B,None,O',
    ],
)
def test_mmlu_answers_are_letters_and_tofu_answers_are_texts(save, text):
    assert read_choices(save(text)) == [BLOOD]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q?,a,b,c,d,A\nR?,a,b,c,d,E\n", "row 2: the answer 'E'"),
        ("Q?,a,b,A\n", "row 1 has 4"),
        ("Q?,a,b,c,d,A\nCut short\n", "row 2 has 1"),
        ("Which, then?,a,b,c,A,B\n", "row 1 has 7"),
        ("", "is empty"),
    ],
)
def test_faulty_choices_are_refused(save, text, message):
    with pytest.raises(UserError, match=message):
        read_choices(save(text))


def test_initials_are_not_taken_for_the_options_letters(save):
    rows = [{"question": "Which?", "choices": ["A. baumannii", "B. cereus"], "answer": 0}]
    assert read_choices(save(json.dumps(rows), "a.json"))[0].options == ("A. baumannii", "B. cereus")
