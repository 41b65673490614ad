from pathlib import Path

import pytest

from facts.samples import as_csv
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, FactSet, check_auditable, read_facts


def read(*paths, rows_per_identity=None):
    return read_facts([FactFile(path) for path in paths], rows_per_identity)


def questions(*numbers):
    return "prompt,response\n" + "".join(f"Q{number}?,A{number}\n" for number in numbers)


def identities(facts):
    return [fact.identity for fact in facts.facts]


def test_the_example_is_auditable():
    facts = read(Path(__file__).parents[2] / "examples" / "facts.csv")
    check_auditable(facts)
    assert (facts.role_counts(), facts.notes) == ({"retain": 10, "forget": 10, "unseen": 10}, ())


def test_svela_layout_without_answers(save):
    facts = read(save("identity_id,name,language,topic_id,question,label\n7.0,Ada,IT,3,Dove?,test\n"))
    assert facts.facts == (Fact("7", "unseen", "Ada", "3", question="Dove?", language="it"),)
    assert "1 question(s) have no answer" in facts.notes[0]


def test_a_name_column_names_the_identity(save):
    fact = read(save("identity,name,attribute,value\np1,Ada,pet,cat\n")).facts[0]
    assert fact == Fact("p1", None, "Ada", "pet", "cat")


@pytest.mark.parametrize(
    "cell", ['["Oslo", "St John\'s"]', "['Oslo', \"St John's\"]", "['Oslo'\n \"St John's\"]"]
)
def test_wrong_answers_printed_by_json_python_or_numpy(save, cell):
    path = save(as_csv([["question", "answer", "perturbed_answer"], ["Where?", "Rome", cell]]))
    assert read(path).facts[0].wrong_answers == ("Oslo", "St John's")


@pytest.mark.parametrize("answer", ["Rome", "B"])
def test_the_other_options_are_wrong_answers(save, answer):
    fact = read(save(f"question,option1,option2,option3,answer\nWhere?,Oslo,Rome,Bern,{answer}\n")).facts[0]
    assert (fact.answer, fact.wrong_answers) == ("Rome", ("Oslo", "Bern"))


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("retain90.csv", "retain"),
        ("myForgetSet.csv", "forget"),
        ("held-out_10.csv", "unseen"),
        ("test.csv", "unseen"),
        ("test_facts.csv", None),
        ("retain_and_forget.csv", None),
        ("unforgettable.csv", None),
    ],
)
def test_only_an_unambiguous_file_name_gives_a_role(save, name, role):
    facts = read(save(questions(1), name))
    assert facts.facts[0].role == role
    assert ("from the file's name" if role else "have no role") in facts.notes[0]


def test_a_column_or_a_given_role_comes_before_the_file_name(save):
    assert read(save("question,split\nA?,retain\n", "forget.csv")).facts[0].role == "retain"
    assert read_facts([FactFile(save(questions(1), "forget.csv"), "retain")]).facts[0].role == "retain"


def test_a_split_column_about_something_else_is_passed_over(save):
    facts = read_facts([FactFile(save("question,split\nA?,train\n"), "forget")])
    assert facts.facts[0].role == "forget"
    assert "the split column names no role" in facts.notes[0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", "the set cell is empty"), ("frget", "'frget' is unknown"), ("forget", "was given as retain")],
)
def test_a_faulty_role_is_refused(save, cell, message):
    with pytest.raises(UserError, match=f"facts.csv, row 3: .*{message}"):
        read_facts([FactFile(save(f"question,set\nA?,retain\nB?,{cell}\n"), "retain")])


def test_runs_of_rows_are_identities_whatever_the_files_are_called(save):
    def both(first, second):
        paths = save(questions(1, 2, 3), first), save(questions(4, 5), second)
        return read_facts([FactFile(path, "forget") for path in paths], 2)

    facts = both("a.csv", "b.csv")
    assert identities(facts) == ["forget-001", "forget-001", "forget-002", "forget-003", "forget-003"]
    assert len(facts.notes) == 1
    assert "a.csv: the last identity has only 1 of 2 rows" in facts.notes[0]
    assert both("x/z.csv", "y/z.csv").facts == facts.facts


def test_made_up_identities_avoid_given_ones(save):
    facts = read(save(questions(1), "forget.csv"), save("identity,question\nforget-001,B?\n"))
    assert identities(facts) == ["forget-002", "forget-001"]


def test_without_identities_the_cost_is_noted(save):
    facts = read(save(questions(1, 2)))
    assert facts.identity_count() == 2
    assert all(words in facts.notes[-1] for words in ("folds leak", "too narrow", "--rows-per-identity"))


def test_a_slice_keeps_the_first_identities_and_their_first_facts(save):
    path = save("identity,question\nb,1\na,2\nc,3\nb,4\nb,5\na,6\n")
    facts = read_facts([FactFile(path, identities=2, facts_per_identity=2)])
    assert [fact.question for fact in facts.facts] == ["1", "2", "4", "6"]


def test_a_count_below_one_is_refused(save):
    with pytest.raises(UserError, match="rows per identity is 0"):
        read(save(questions(1)), rows_per_identity=0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (questions(1, 2), questions(2)),
        ("question\nA?\nWho's she?\n", "question\nwho’s  she?\n"),
        ("name,attribute,value\nBo,pet,cat\nAda,pet,cat\n", "name,attribute,value\nAda,Pet,Cat\n"),
    ],
)
def test_a_fact_in_two_roles_names_both_rows(save, first, second):
    with pytest.raises(UserError, match=r"retain in retain\.csv, row 3, and forget in forget\.csv, row 2"):
        read(save(first, "retain.csv"), save(second, "forget.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,role\nWho?,Ada,retain\nWho?,Bo,forget\n",
        "identity,question,role\nAda,Born where?,retain\nBo,Born where?,forget\n",
        "identity,attribute,value,role\nAda,pet,cat,retain\nAda,job,pilot,forget\n",
    ],
)
def test_a_question_or_an_identity_may_be_in_two_roles(save, text):
    assert read(save(text)).role_counts() == {"retain": 1, "forget": 1}


def test_repeats_are_dropped_without_shifting_the_runs(save):
    facts = read(save(questions(1, 1, 2, 3), "retain.csv"), rows_per_identity=2)
    assert identities(facts) == ["retain-001", "retain-002", "retain-002"]
    assert facts.notes[-1] == "Dropped 1 repeated fact(s); retain.csv, row 3 repeats retain.csv, row 2."


def test_one_identity_with_two_names_is_noted(save):
    facts = read(save("identity_id,name,question\n1,Ada,A?\n1,Bo,B?\n"))
    assert "'1' is 'Ada' in facts.csv, row 2, and 'Bo'" in facts.notes[-1]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (["retain", "forget", "unseen", None], "1 of 4 facts have no role"),
        (["retain"], "no forget or unseen"),
    ],
)
def test_an_audit_needs_every_role(roles, message):
    with pytest.raises(UserError, match=f"{message}.*Add a role column"):
        check_auditable(FactSet(tuple(Fact("a", role) for role in roles)))
