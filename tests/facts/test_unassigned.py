"""Rows whose roles are to be predicted are read apart from the others."""

import json
from dataclasses import replace

import pytest

from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.facts import (
    Fact,
    FactFile,
    FactSet,
    UnassignedRow,
    check_auditable,
    read_facts,
    write_facts,
)
from unlearnscope.stages.study_facts import fitted

GIVEN = "identity,question,answer,role\nO'Neil,Who?,A,retain\nBo,Why?,B,forget\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="test.csv", role="unassigned", **options):
        (tmp_path / name).write_text(text)
        return read_facts([FactFile(tmp_path / name, role, **options)])

    return read


def test_every_row_stays_in_order_and_as_it_was_spelt(read):
    facts = read("id,person,question\n007,12.0,Who?\n1e3,Bo,Why?\n007,12.0,Who?\n")
    assert [(row.id, row.identity, row.question) for row in facts.unassigned] == [
        ("007", "12.0", "Who?"),
        ("1e3", "Bo", "Why?"),
        ("007", "12.0", "Who?"),
    ]
    assert facts.facts == ()
    assert facts.notes == (
        "3 unassigned fact(s) only get a predicted role, and take no part in the verdict.",
    )


@pytest.mark.parametrize(
    ("heading", "columns", "ids", "identity"),
    [
        ("Row ID", {}, ["a7", "a7"], "unassigned-001"),
        ("index", {}, ["a7", "a7"], "unassigned-001"),
        ("Nummer", {"Nummer": "id"}, ["a7", "a7"], "unassigned-001"),
        ("Nummer", {}, ["1", "2"], "unassigned-001"),
        ("id", {"id": "identity"}, ["a7", "a7"], "a7"),
    ],
)
def test_where_the_id_comes_from(read, heading, columns, ids, identity):
    rows = read(f"{heading},question\na7,Who?\na7,Why?\n", columns=columns).unassigned
    assert ([row.id for row in rows], rows[0].identity) == (ids, identity)


@pytest.mark.parametrize("cells", ["label\nWho?,", "split\nWho?,test", "role\nWho?,Unassigned"])
def test_a_test_set_may_have_a_column_that_withholds_its_roles(read, cells):
    assert len(read(f"question,{cells}\n").unassigned) == 1


def test_a_label_that_says_unassigned_outweighs_the_files_name(read):
    facts = read("question,label\nWho?,unassigned\n", role=None)
    assert (len(facts.facts), len(facts.unassigned)) == (0, 1)


@pytest.mark.parametrize(("given", "cell"), [("unassigned", "forget"), ("forget", "unassigned")])
def test_a_cell_that_contradicts_its_file_is_refused(read, given, cell):
    with pytest.raises(UserError, match=f"the role is '{cell}', but the file was given as {given}"):
        read(f"question,role\nWho?,{cell}\n", role=given)


def test_a_file_that_only_lacks_roles_is_refused_even_once_it_is_written_again(read, tmp_path):
    write_facts(read("question\nWho?\n", "more.csv", None), tmp_path / "again.jsonl")
    with pytest.raises(UserError, match=r"1 of 1 facts have no role.*--unassigned"):
        check_auditable(api.facts(tmp_path / "again.jsonl"))


@pytest.mark.parametrize(
    ("alone", "mixed", "options"),
    [
        (GIVEN, GIVEN.replace("\n", "\nO’Neil,How?,,unassigned\n", 1), {}),
        (GIVEN, GIVEN.replace("\n", "\nCy,How?,,unassigned\n", 1), {"identities": 2}),
        (
            "question,answer,role\nWho?,A,forget\n",
            "question,answer,role\nHow?,,unassigned\nWho?,A,forget\n",
            {},
        ),
    ],
)
def test_the_other_facts_are_read_as_they_are_alone(read, alone, mixed, options):
    together = read(mixed, role=None, **options)
    assert together.facts == read(alone, role=None, **options).facts
    assert [row.question for row in together.unassigned] == ["How?"]


def test_written_rows_read_back(read, tmp_path):
    tables = {"forget": [{"person": "Al", "question": "Who?"}]}
    tables["unassigned"] = [{"id": "007", "person": "Bo", "question": "Why?"}]
    facts = read(json.dumps(tables), "all.json", None)
    write_facts(facts, tmp_path / "again.jsonl")
    again = api.facts(tmp_path / "again.jsonl")
    assert (again.facts, again.unassigned) == (facts.facts, facts.unassigned)
    assert [row.id for row in again.unassigned] == ["007"]


def test_a_long_document_is_one_row_and_cuts_no_other_fact():
    given = Fact("a", "forget", question="It began", answer="so " * 60, asked=False)
    long = replace(given, identity="b", role=None, answer="thus " * 300)
    whole = FactSet((given,), unassigned=(UnassignedRow("1", "b", (long,)),))
    cut = fitted(whole, [lambda passage: len(passage.target) < 200])
    (row,) = cut.unassigned
    assert cut.facts == (given,)
    assert len(row.facts) > 1 and all(len(fact.answer) < 200 for fact in row.facts)
