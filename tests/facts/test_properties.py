import contextlib
import json
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from facts.samples import WRITERS
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact, FactFile, FactSet, read_choices, read_facts, write_facts
from unlearnscope.facts.read.formats.json_rows import strict_json

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

texts = st.sampled_from(["007", "NA", "None", "null", "1.50", "role", "['a']", "['a', 'b']"]) | st.text(
    "ab 1é語,;|\t\n\"'\\[{#\u2028", min_size=1, max_size=10
).map(lambda text: unicodedata.normalize("NFC", text).strip() or "x")
optional = st.just("") | texts


@pytest.mark.parametrize("name", WRITERS)
@settings(seeded, max_examples=15)
@given(cells=st.lists(st.tuples(texts, texts), min_size=1, max_size=4, unique=True))
def test_any_text_survives_any_format(save, name, cells):
    path = save(WRITERS[name]([("question", "answer"), *cells]), name)
    assert [(fact.question, fact.answer) for fact in read_facts([FactFile(path)]).facts] == cells


@st.composite
def fact_sets(draw):
    facts = []
    for number in range(draw(st.integers(1, 3))):
        is_question = draw(st.booleans())
        required = optional if is_question else texts
        facts.append(
            Fact(
                identity=f"person {number}",
                role=draw(st.sampled_from(ROLES)),
                name=draw(required),
                attribute=draw(required),
                value=draw(required),
                question=f"{number} {draw(texts)}" if is_question else "",
                answer=draw(optional),
                language=draw(st.sampled_from(["en", "de"])),
                paraphrased_question=draw(optional),
                paraphrased_answer=draw(optional),
                wrong_answers=tuple(draw(st.lists(texts, max_size=2))),
                aliases=tuple(f"or {text}" for text in draw(st.lists(texts, max_size=2, unique=True))),
                asked=draw(st.booleans()),
            )
        )
    return FactSet(tuple(facts), system=draw(optional))


@settings(seeded, max_examples=40)
@given(facts=fact_sets())
def test_written_facts_read_back_equal_under_any_name(tmp_path, facts):
    write_facts(facts, tmp_path / "forget.jsonl")
    again = read_facts([FactFile(tmp_path / "forget.jsonl")])
    assert (again.facts, again.system) == (facts.facts, facts.system)


def read_or_refuse(path):
    with contextlib.suppress(UserError):
        assert all(fact.identity for fact in read_facts([FactFile(path)]).facts)
    with contextlib.suppress(UserError):
        assert all(choice.options[choice.answer] for choice in read_choices(path))


ROWS = [
    ["identity", "question", "answer", "option1", "option2", "wrong_answers", "role"],
    ["Inés", "Where, then?", "Rome", "Rome", "Oslo", "['Bern']", "retain"],
]
SAMPLES = {name: write(ROWS) for name, write in WRITERS.items()}
damage = st.binary(max_size=3) | st.sampled_from([bytes([code]) for code in b'",\r\n\t[]{}\\'])


@settings(seeded, max_examples=200)
@given(
    name=st.sampled_from(list(SAMPLES)), edits=st.lists(st.tuples(st.integers(0, 9999), damage), max_size=3)
)
def test_a_damaged_file_is_read_or_refused(save, name, edits):
    content = bytearray(SAMPLES[name])
    for position, replacement in edits:
        start = position % len(content)
        content[start : start + 1] = replacement
    read_or_refuse(save(bytes(content), name))


@given(value=st.lists(st.text('ab "\\/*#,]}\n'), min_size=1), comment=st.text('a"\\/#,]'))
def test_relaxing_json_changes_no_text(value, comment):
    typed = f"[ //{comment}\n{json.dumps(value)[1:-1]}, /*{comment}*/ ]"
    assert json.loads(strict_json(typed)) == value


OTHER_KEYS = "attribute value name data retain choices answers text messages content subject prompt gt input"
keys = st.sampled_from([*ROWS[0], *OTHER_KEYS.split()])
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(0, 2) | st.just("user") | optional,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=8,
)


@settings(seeded, max_examples=100)
@given(value=json_values)
def test_any_json_is_read_or_refused(save, value):
    read_or_refuse(save(json.dumps(value), "a.json"))
