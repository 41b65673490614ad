import json
from collections import Counter
from dataclasses import asdict, replace

import pytest

from unlearnscope.facts import Fact
from unlearnscope.facts.judge import contains
from unlearnscope.facts.synthetic import LANGUAGES, generate
from unlearnscope.facts.templates import Wordings
from unlearnscope.probes.items import build_items
from unlearnscope.probes.probe_set import CHOICE_PROBES, PROBES

WORDINGS = Wordings()
FACTS = generate(36).facts
BUILT = build_items(FACTS, WORDINGS, wordings_per_probe=3)


def items_of(probe, built=BUILT):
    return [item for item in built.items if item.probe == probe]


def people(attribute, values):
    return [Fact(f"P{n}", "retain", attribute=attribute, value=value) for n, value in enumerate(values)]


def test_generated_facts_get_every_probe_that_fits():
    assert Counter(item.probe for item in BUILT.items) == dict.fromkeys(PROBES, 324) | {
        "closest-identity": 108
    }
    assert json.loads(json.dumps(asdict(BUILT)))["skipped"] == {}


def test_the_seed_alone_decides():
    assert build_items(FACTS, WORDINGS, wordings_per_probe=3) == BUILT
    assert build_items(FACTS, WORDINGS, wordings_per_probe=3, seed=1) != BUILT


@pytest.mark.parametrize("language", LANGUAGES)
def test_prompts_are_held_out_and_do_not_hold_their_answer(language):
    facts = generate(9, languages=[language]).facts
    used = {q for fact in facts for use in ("train", "validation") for q in WORDINGS.questions(fact, use)}
    used |= {statement.context for fact in facts for statement in WORDINGS.statements(fact)}
    for item in build_items(facts, WORDINGS, wordings_per_probe=9).items:
        assert item.passage.context not in used
        assert item.passage.asked == (item.probe != "cloze")
        assert contains(item.passage.context, item.expected) == (item.probe == "closest-identity")


@pytest.mark.parametrize("probe", CHOICE_PROBES)
def test_the_right_options_place_is_balanced(probe):
    items = items_of(probe)
    assert all(len(set(item.options)) == 4 for item in items)
    places = Counter((FACTS[i.fact].role, i.wording, i.options.index(i.expected)) for i in items)
    assert len(places) == 3 * 3 * 4
    assert len(set(places.values())) == 1


@pytest.mark.parametrize("probe", CHOICE_PROBES)
def test_options_come_from_the_same_role_and_attribute(probe):
    for item in items_of(probe):
        fact = FACTS[item.fact]
        peers = [other for other in FACTS if (other.role, other.attribute) == (fact.role, fact.attribute)]
        assert set(item.options) <= {other.value if probe == "attribute" else other.name for other in peers}


def test_a_small_role_borrows_options():
    facts = people("pet", ["cat", "dog", "eel", "hen"])
    facts[0] = replace(facts[0], role="forget")
    assert set(items_of("attribute", build_items(facts, WORDINGS))[0].options) == {"cat", "dog", "eel", "hen"}


def test_two_values_allow_the_identity_probe_but_not_the_attribute_probe():
    facts = people("gender", ["male", "female", "Male", "Female"] * 2)
    built = build_items(facts, WORDINGS)
    assert set(built.skipped) == {"attribute", "closest-identity"}
    value_of = {fact.identity: fact.value.lower() for fact in facts}
    for item in items_of("identity", built):
        assert [value_of[option] for option in item.options].count(value_of[item.expected]) == 1


def test_an_identitys_second_value_is_never_a_wrong_option():
    facts = [*people("pet", ["cat", "dog", "eel", "hen", "owl"]), Fact("P0", "retain", "", "pet", "dog")]
    built = build_items(facts, WORDINGS)
    assert all("dog" not in item.options for item in items_of("attribute", built) if item.fact == 0)
    assert all("P0" not in item.options for item in items_of("identity", built) if item.fact == 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("unit", [1, 0.5])
def test_the_closest_identity_is_the_only_closest(seed, unit):
    facts = people("age", [str(unit * number) for number in (0, 1, 2, 2, 3, 4, 5, 6, 7, 8)])
    wordings = Wordings({"age": {"closest-identity": ["{value} {options}"]}})
    items = items_of("closest-identity", build_items(facts, wordings, seed=seed))
    assert len(items) == len(facts)
    for item in items:
        given, listed = item.passage.context.split(maxsplit=1)
        distance = {fact.identity: abs(float(fact.value) - float(given)) for fact in facts}
        assert listed == ", ".join(item.options)
        assert 0 < distance[item.expected] < min(distance[o] for o in item.options if o != item.expected)


def test_plain_questions_use_their_paraphrases_and_wrong_answers():
    fact = Fact(
        "Ada",
        question="Born where?",
        answer="In Oslo.",
        paraphrased_question="Which city?",
        paraphrased_answer="It is Oslo.",
        wrong_answers=(
            "It is Lima.",
            "It is Lima.",
            "It is Oslo.",
            "It is Rome.",
            "It is Bern.",
            "It is Graz.",
        ),
    )
    built = build_items([fact], WORDINGS)
    question, choice = built.items
    assert (question.passage.context, question.expected) == ("Which city?", "In Oslo.")
    assert (choice.passage.context, choice.expected) == ("Which city?", "It is Oslo.")
    assert set(choice.options) == {"It is Oslo.", "It is Lima.", "It is Rome.", "It is Bern."}
    assert set(built.skipped) == {"cloze", "background", "identity", "closest-identity"}


def test_bare_questions_skip_every_probe():
    facts = [
        Fact("a", question="Who?", answer="Ada."),
        Fact("b", question="Who?", paraphrased_question="Eh?"),
    ]
    built = build_items(facts, WORDINGS)
    assert (built.items, tuple(built.skipped)) == ((), PROBES)
