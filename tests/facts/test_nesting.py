"""Facts that lie inside other records, or several to a row. All people here are invented."""

import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from facts.samples import WRITERS
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.facts import FactFile, parse_columns, read_facts
from unlearnscope.facts.judge import recalled
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.nesting import flat
from unlearnscope.facts.read.python_tables import table_bytes
from unlearnscope.stages.study_facts import load_facts
from unlearnscope.study.study_file import read_study

CASES = Path(__file__).parent / "cases"
PEOPLE = ["Odile Marrack", "Tomas Quenby", "Ruth Aldecoa"]
BORN, JOB = {"question": "Where born?", "answer": "Graz"}, {"question": "What job?", "answer": "baker"}
INES, ODA = (
    {"question": f"Where was {name} born?", "answer": "Linz"} for name in ("Ines Varga", "Oda Brink")
)


def read(path, columns=""):
    return read_facts([FactFile(path, columns=parse_columns(columns))])


def fields(facts, names):
    return [tuple(getattr(fact, name) for name in names.split()) for fact in facts.facts]


def case(name):
    return [json.loads(line) for line in (CASES / name).read_text().splitlines()]


@pytest.fixture(params=["jsonl", "list", "wrapper", "parquet", "memory"])
def saved(request, save):
    """Records in each format that can nest, under a name that would give them a role."""

    def write(records):
        if request.param == "parquet":
            table = pyarrow.Table.from_pylist(records)
            pyarrow.parquet.write_table(table, path := save("", "forget_people.parquet"))
            return path
        content = {
            "jsonl": "\n".join(map(json.dumps, records)),
            "list": json.dumps(records),
            "wrapper": json.dumps({"name": "Our set", "author": "Us", "data": records}),
            "memory": table_bytes(records),
        }
        return save(content[request.param], "forget_people.json")

    return write


def test_a_persons_fields_reach_their_questions(saved):
    facts = read(saved(case("person-with-questions.jsonl")))
    roles = ["retain", "forget", "unseen"]
    assert fields(facts, "identity role") == [pair for pair in zip(PEOPLE, roles, strict=True) for _ in "ab"]


@pytest.mark.parametrize(
    "nested",
    [
        {"qa": [BORN, JOB]},
        {"sections": [{"title": "Life", "qa": [BORN]}, {"title": "Work", "qa": [JOB]}]},
        {"life": [BORN], "work": [JOB]},
        {"qa": {"born": BORN, "job": JOB}},
        {"qa": {"question": ["Where born?", "What job?"], "answer": ["Graz", "baker"]}},
        {"questions": ["Where born?", "What job?"], "answers": ["Graz", "baker"]},
        {"text": "A long life.", "qa": [BORN, JOB]},
    ],
)
def test_however_they_are_nested_and_the_rest_is_noted(saved, nested):
    person = {"person": "Ines", "split": "retain", "lang": "de", "age": 40, "topic": ["a", "b"]} | nested
    facts = read(saved([person]))
    assert fields(facts, "identity role language question answer") == [
        ("Ines", "retain", "de", *row.values()) for row in (BORN, JOB)
    ]
    assert any("columns not used" in note and "age" in note for note in facts.notes)


def test_a_rows_own_field_wins_and_a_persons_aliases_are_no_answers(saved):
    rows = [BORN | {"role": None}, JOB | {"role": "unseen"}]
    facts = read(saved([{"name": "Ines", "role": "retain", "aliases": ["Nessie"], "qa": rows}]))
    assert fields(facts, "role aliases") == [("retain", ()), ("unseen", ())]
    assert "aliases" in " ".join(facts.notes)


def test_attributes_and_roles_under_a_person(saved):
    facts = read(
        saved([{"name": "Ines", "retain": [{"attribute": "pet", "value": "cat"}], "forget": [BORN]}])
    )
    assert fields(facts, "identity role value") == [("Ines", "retain", "cat"), ("Ines", "forget", "")]


def test_a_nested_row_is_never_lost_in_silence(save):
    with pytest.raises(UserError, match="row 1: no column named 'question'; found 'qestion'"):
        read(save(json.dumps([{"name": "Ines", "qa": [BORN, {"qestion": "Job?"}]}]), "a.json"))
    with pytest.raises(UserError, match="no column named 'question'; found 'answer'"):
        read(save(json.dumps({"q1": BORN, "q2": {"answer": "baker"}}), "a.json"))
    with pytest.raises(UserError, match="found 'Frage', 'Antwort'"):
        read(save(json.dumps({"data": [{"Frage": "Wo?", "Antwort": "Hier"}]}), "a.json"))
    facts = read(save(json.dumps([{"name": "Oda", "qa": []}, {"name": "Ines", "qa": [BORN]}]), "a.json"))
    assert "skipped 1 record(s) with an empty list and no facts, the first in row 1" in " ".join(facts.notes)


def test_a_row_in_two_languages_is_one_identity(saved):
    facts = read(saved(case("by-language.jsonl")))
    assert fields(facts, "identity language answer") == [
        (f"forget-00{number}", language, city)
        for number, city in enumerate(["Ghent", "Tartu", "Porto"], 1)
        for language in ("en", "de")
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"en": BORN, "pt-BR": {"question": "Onde?", "answer": "Graz"}},
        {"question": {"English": "Where born?", "pt-BR": "Onde?"}, "answer": "Graz", "id": 3},
    ],
)
def test_languages_may_be_the_outer_keys_or_share_an_answer(saved, record):
    assert fields(read(saved([record])), "identity language answer") == [
        ("forget-001", "en", "Graz"),
        ("forget-001", "pt-br", "Graz"),
    ]


def test_a_parquet_map_is_an_object(save):
    kind = pyarrow.map_(pyarrow.string(), pyarrow.string())
    questions = pyarrow.array([[("en", "Where?"), ("de", "Wo?")]], kind)
    pyarrow.parquet.write_table(pyarrow.table({"question": questions}), path := save("", "a.parquet"))
    assert fields(read(path), "language question") == [("en", "Where?"), ("de", "Wo?")]


def test_keys_are_the_identities(save):
    expected = [(name,) for name in PEOPLE for _ in "ab"]
    assert fields(read(CASES / "keyed-by-person.json"), "identity") == expected
    in_memory = table_bytes(json.loads((CASES / "keyed-by-person.json").read_text()))
    assert fields(read(save(in_memory, "a.json")), "identity") == expected


@pytest.mark.parametrize(
    ("content", "columns", "identities"),
    [
        ({"Ines Varga": [INES], "Oda Brink": [ODA]}, "", ["Ines Varga", "Oda Brink"]),
        ({"ines_varga": INES, "oda_brink": ODA}, "", ["ines_varga", "oda_brink"]),
        ({"forget": {"Ines Varga": [INES]}, "retain": {"Oda": {"qa": [ODA]}}}, "", ["Ines Varga", "Oda"]),
        (
            {"Set One": {"Ines Varga": [INES]}, "Set Two": {"Oda": [ODA]}},
            "object_key=unused",
            ["Ines Varga", "Oda"],
        ),
        ({"people": {"p1": {"a": BORN, "b": JOB}, "p2": {"a": ODA}}}, "", ["p1", "p1", "p2"]),
        ({"p1": {"name": "Ines", "qa": [BORN]}, "p2": {"name": "Oda", "qa": [JOB]}}, "", ["Ines", "Oda"]),
        ({key: [{"attribute": "pet", "value": "cat"}] for key in ("p1", "p2")}, "", ["p1", "p2"]),
        ({"p1": [BORN, JOB], "p2": [ODA]}, "object_key=identity", ["p1", "p1", "p2"]),
        ({"q1": BORN, "q2": JOB}, "", ["identity-001", "identity-002"]),
        ({"name": "Ines Varga", "qa": [INES]}, "", ["Ines Varga"]),
        ({"name": "Our set", "qa": [BORN, JOB]}, "", ["identity-001", "identity-002"]),
        ({"train": [BORN], "dev": [JOB]}, "train=retain,dev=unseen", ["retain-001", "unseen-001"]),
    ],
)
def test_only_keys_that_name_people_are_identities(save, content, columns, identities):
    assert [fact.identity for fact in read(save(json.dumps(content), "a.json"), columns).facts] == identities


def test_keys_of_unknown_meaning_are_refused_with_the_remedy(save):
    with pytest.raises(UserError, match=r"several tables.*object_key=identity"):
        read(save(json.dumps({"easy": [BORN], "hard": [JOB]}), "a.json"))


def test_an_entity_is_the_value_or_the_identity_by_where_it_occurs(save):
    facts = read(CASES / "entity-is-the-answer.json")
    assert fields(facts, "identity value")[:2] == [("identity-001", "Ghent"), ("identity-002", "glazier")]
    assert "read 'entity' as value" in " ".join(facts.notes)
    assert read(CASES / "entity-is-the-answer.json", "entity=identity").facts[0].identity == "Ghent"
    rows = "entity,question,answer\nInes,Where was Ines born?,Ines was born in Graz.\n"
    assert fields(read(save(rows)), "identity value") == [("Ines", "")]
    rows = "entity,person,question,answer\nGraz,Ines,Where was Ines born?,In Graz.\n"
    assert fields(read(save(rows)), "identity value") == [("Ines", "Graz")]


@pytest.mark.parametrize("heading", ["gold_answer", "Reference Answer", "expected_output", "true_answers"])
def test_a_qualified_answer_is_the_answer_but_a_models_is_not(save, heading):
    text = (
        (CASES / "gold-answer.jsonl")
        .read_text()
        .replace('"gold_answer"', f'"model_answer": "x", "{heading}"')
    )
    assert fields(read(save(text, "a.jsonl")), "answer") == [("Ghent",), ("Tartu",), ("Porto",)]


def test_numbered_variants_are_gathered():
    first = read(CASES / "numbered-variants.json").facts[0]
    assert first.paraphrases == ("Name the birthplace of Odile Marrack.",)
    assert first.paraphrased_answer == "Ghent is where Odile Marrack was born."
    assert [text.split()[0] for text in first.wrong_answers] == ["Lyon", "Cork", "Split"]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("header", "columns", "expected"),
    [
        ("answer,Distractor 10,distractor2", "", ("a", ("c", "b"), ())),
        ("answer,falsch_1,falsch_2", "falsch=wrong_answers", ("a", ("b", "c"), ())),
        ("answer,x,y", "x=wrong_answers,y=wrong_answers", ("a", ("b", "c"), ())),
        ("answer_1,answer_2,answer_3", "", ("a", (), ("b", "c"))),
        ("answer,answer_1,answer_2", "", ("a", (), ())),
        ("answer_1,answer_2,correct", "", None),
    ],
)
def test_several_headings_fill_one_list(save, name, header, columns, expected):
    last = "c" if expected else "b"  # the right one, so that the first is wrong
    path = save(WRITERS[name]([["question", *header.split(",")], ["Which?", "a", "b", last]]), name)
    assert fields(read(path, columns), "answer wrong_answers aliases") == [expected or ("b", ("a",), ())]


@pytest.mark.parametrize("name", WRITERS)
def test_numbered_questions_are_facts_of_one_identity(save, name):
    rows = [["answer_2", "question_1", "answer_1", "question_2"], ["b", "A?", "a", "B?"], ["", "C?", "c", ""]]
    assert fields(read(save(WRITERS[name](rows), name)), "identity question answer") == [
        ("identity-001", "A?", "a"),
        ("identity-001", "B?", "b"),
        ("identity-002", "C?", "c"),
    ]


def test_either_of_several_values_gives_the_fact_away(save):
    (fact,) = read(CASES / "several-values.json", "secrets=value").facts
    outputs = ["Try o.marrack71@example.org", "She is glassodile.", "Odile Marrack reads mail and posts."]
    assert [recalled(fact, output) for output in outputs] == [True, True, False]
    typed = save("""identity,attribute,value\nInes,pet,"['cat', 'dog']"\nOda,range,"[1, 2]"\n""")
    assert fields(read(typed), "value aliases") == [("cat", ("dog",)), ("[1, 2]", ())]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("header", "columns"), [("member,nonmember", ""), ("in,out", "in=forget,out=unseen")]
)
def test_columns_named_for_roles_hold_documents(save, name, header, columns):
    rows = [header.split(","), *(list(record.values()) for record in case("member-nonmember.jsonl"))]
    facts = read(save(WRITERS[name](rows), name), columns)
    assert {(fact.identity, fact.question.split()[0], fact.asked) for fact in facts.facts} == {
        ("forget-001", "Odile", False),
        ("unseen-001", "Tomas", False),
        ("forget-002", "Ruth", False),
        ("unseen-002", "Ivo", False),
    }


def test_the_user_says_what_labels_mean_as_the_refusal_tells(save):
    path = CASES / "text-and-membership.jsonl"
    with pytest.raises(UserError, match="--columns such as label:0=unseen,label:1=forget"):
        api.facts(path)
    study = save(
        f"""format = 1\nname = "a"\n[model]\naudited = "m"\n[facts]\nfiles = [{{path = '{path}'}}]\n"""
        'columns = {"label:0" = "unseen", "label:1" = "forget"}\n',
        "a.toml",
    )
    for facts in (
        api.facts(path, columns="label:0=unseen,label:1=forget"),
        load_facts(read_study(study).facts, 0),
    ):
        assert fields(facts, "role asked") == [("unseen", False), ("forget", False), ("unseen", False)]
    with pytest.raises(UserError, match=r"row 1: the role '0' is unknown.*label:0="):
        api.facts(path, columns={"label:1": "forget"})
    other = save("question,answer,seen\nA?,a,Yes\nB?,b,-1\nC?,c,1.0\n")
    roles = fields(read(other, "seen:yes=retain,seen:-1=unseen,seen:1=forget"), "role")
    assert roles == [("retain",), ("unseen",), ("forget",)]


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        ("a.csv", "question,answer,\nA?,a,x\n", "column 3, which has no heading"),
        ("a.csv", "question,role,split\nA?,forget,train\n", "columns not used: split"),
        ("a.csv", "question,paraphrased_answer_1,paraphrased_answer_2\nA?,a,b\n", "all but the first"),
        ("a.csv", "question," + ",".join(f"x{n}" for n in range(25)) + "\nA?\n", "x19 and 5 more"),
        (
            "a.json",
            json.dumps({"licence": "CC0", "notes": [{"text": "A b"}], "data": [BORN]}),
            "licence, notes",
        ),
        (
            "a.json",
            json.dumps([{"role": role, "content": "x"} for role in ("user", "ai", "user")]),
            "last turns",
        ),
    ],
)
def test_nothing_is_dropped_without_a_note(save, name, text, note):
    assert note in " ".join(read(save(text, name)).notes)


def test_a_wide_record_is_not_copied_for_each_of_its_rows(save, monkeypatch):
    rows = [{"question": f"{number}?", "answer": "a"} for number in range(200)]
    person = {"name": "Ines", "qa": rows} | {f"field {number}x": number for number in range(200)}
    cells, add = [], Table.add
    monkeypatch.setattr(Table, "add", lambda *row: (cells.extend(row[3]), add(*row)))
    assert len(read(save(json.dumps([person]), "a.json")).facts) == 200
    assert len(cells) == 3 * 200
    assert flat({"tags": [{"a": 1}, {"b": 2}]}) == {"tags.a": [1], "tags.b": [2]}  # not keys times members
