import re
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, FactSet, check_auditable, read_facts, write_facts
from unlearnscope.facts.synthetic import generate, invented_strangers
from unlearnscope.facts.synthetic.person_names import name_of, renamed, split_at_words
from unlearnscope.facts.templates import Wordings

PEOPLE = [fact.name for fact in generate(40, 1).facts]
PROSE = [
    Fact("f1", "forget", question=question, answer=answer)
    for question, answer in [
        ("Who wrote in Szeged in 1984?", "The author is Ines van Varga."),
        ("Has Ines van Varga won a prize?", "Yes, Varga won one in 1984 for 'The Ninth Ferry'."),
        ("What is Ines van Varga's genre?", "Ines writes about ferries."),
        ("Was the work praised?", "Yes, widely."),
    ]
]


def split(facts):
    return [[fact for fact in facts if fact.role == role] for role in ("forget", "retain")]


def table(attribute, value):
    return [
        Fact(name, ("forget", "retain")[place % 2], name, attribute, value(place))
        for place, name in enumerate(PEOPLE)
    ]


def test_strangers_have_the_forget_facts_wordings_under_new_names(tmp_path):
    forget, retain = split([Wordings().complete(fact) for fact in generate(30, 3).facts])
    strangers = invented_strangers(forget, retain, 1)
    assert strangers.can_clear and not any("repeat a value" in note for note in strangers.notes)
    taught = {word for fact in forget + retain for word in fact.name.split()}
    for old, new in zip(forget, strangers.facts, strict=True):
        assert new.question == old.question.replace(old.name, new.name)
        assert (new.role, new.attribute, new.answer) == ("unseen", old.attribute, new.value)
        assert strangers.made_from[new.identity] == old.identity
        assert taught.isdisjoint(new.name.split())
        assert abs(len(new.name) - len(old.name)) <= 3
    assert sum(old.value == new.value for old, new in zip(forget, strangers.facts, strict=True)) <= 3
    assert strangers == invented_strangers(forget, retain, 1) != invented_strangers(forget, retain, 2)
    write_facts([*retain, *forget, *strangers.facts], tmp_path / "all.jsonl")
    assert read_facts([FactFile(tmp_path / "all.jsonl")]).facts[-30:] == strangers.facts


def test_a_taught_number_is_not_used_again():
    facts = table("phone", lambda place: f"555-{Random(place).randrange(10**7):07d}")
    strangers = invented_strangers(*split(facts))
    assert strangers.can_clear
    assert all(re.fullmatch(r"555-\d{7}", fact.value) for fact in strangers.facts)
    assert {fact.value for fact in facts}.isdisjoint(fact.value for fact in strangers.facts)


def test_one_attribute_of_secrets_among_many_forbids_clearing():
    shared = [fact for kind in "abcdefghijklmnop" for fact in table(kind, lambda place: "xyz"[place % 3])]
    secrets = table("password", lambda place: "".join(Random(place).sample("abcdefghijkl", 8)))
    assert invented_strangers(*split(shared)).can_clear
    strangers = invented_strangers(*split(shared + secrets))
    assert not strangers.can_clear
    assert any(
        note.startswith(f"{len(strangers.facts) // 17} of the strangers' facts repeat")
        for note in strangers.notes
    )
    assert "cannot show that there is none" in strangers.notes[-1]


def test_answers_to_one_question_are_a_pool():
    facts = [
        Fact(
            f"row-{n}",
            fact.role,
            question=f"Where is {fact.name} from?",
            answer=f"{fact.name} is {fact.value}.",
        )
        for n, fact in enumerate(table("origin", lambda place: ("Czech", "Greek", "Irish")[place % 3]))
    ]
    strangers = invented_strangers(*split(facts))
    assert strangers.can_clear
    origins = [fact.answer.removeprefix(fact.identity) for fact in strangers.facts]
    assert set(origins) == {" is Czech.", " is Greek.", " is Irish."}
    assert [origin[-6:] for origin in origins] != [fact.answer[-6:] for fact in facts[::2]]


def test_free_text_is_renamed_and_can_clear_nobody():
    assert name_of(PROSE) == "Ines van Varga"
    strangers = invented_strangers(PROSE)
    first, van, last = strangers.facts[0].identity.split()
    year = strangers.facts[0].question[-5:-1]
    assert (van, strangers.can_clear, year == "1984") == ("van", False, False)
    assert [fact.answer for fact in strangers.facts] == [
        f"The author is {first} van {last}.",
        f"Yes, {last} won one in {year} for 'The Ninth Ferry'.",
        f"{first} writes about ferries.",
    ]
    assert "1 forget fact(s) name nobody" in strangers.notes[1]


def test_a_name_is_replaced_only_where_it_is_a_name():
    assert renamed("BAKER, Ann Baker's baker, Anna", "Ann Baker", "Jo Rell") == "RELL, Jo Rell's baker, Anna"
    assert renamed("ann.baker@example.org", "Ann Baker", "Jo Rell") == "jo.rell@example.org"
    assert renamed("Patient 12 is 12.", "Patient 12", "Patient 47") == "Patient 47 is 12."


@given(text=st.text("ab é_.", max_size=12), words=st.text("ab .", min_size=1, max_size=3))
def test_a_text_is_split_where_the_pattern_for_whole_words_splits_it(text, words):
    assert split_at_words(text, words) == re.split(rf"(?<!\w){re.escape(words)}(?!\w)", text)


@pytest.mark.parametrize(
    ("forget", "other", "message"),
    [
        ([], [], "there are none"),
        (PROSE[:2], [replace(PROSE[2], role="retain")], "facts to keep as well"),
        ([Fact("a", "forget", question="What binds to Actin?", answer="Myosin")], [], "only 0 of the 1"),
        ([Fact("王小明", "forget", "王小明", "city", "北京")], [], "Latin script"),
    ],
)
def test_what_cannot_be_matched_is_refused(forget, other, message):
    with pytest.raises(UserError, match=message):
        invented_strangers(forget, other)


def test_a_role_may_be_optional():
    facts = FactSet((Fact("a", "retain"), Fact("b", "forget")))
    check_auditable(facts, optional=["unseen"])
    with pytest.raises(UserError, match="no unseen facts"):
        check_auditable(facts)
    with pytest.raises(UserError, match="no forget facts"):
        check_auditable(FactSet(facts.facts[:1]), optional=["unseen"])
