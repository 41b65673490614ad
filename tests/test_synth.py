import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts.judge import words
from unlearnscope.facts.synthetic import ATTRIBUTES, LANGUAGES, generate


def content(fact_set):
    return [replace(fact, role=None) for fact in fact_set.facts]


def test_the_seed_alone_decides():
    assert generate(9, seed=1) == generate(9, seed=1) != generate(9, seed=2)


def test_another_process_generates_the_same():
    code = "from unlearnscope.facts.synthetic import *; print(ascii(generate(10, 20, languages=LANGUAGES)))"
    env = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == ascii(generate(10, 20, languages=LANGUAGES))


def test_facts_are_filled_in_every_language():
    facts = generate(10, 20, languages=LANGUAGES).facts
    assert Counter(fact.language for fact in facts) == dict.fromkeys(LANGUAGES, 40)
    assert tuple(fact.attribute for fact in facts[:20]) == ATTRIBUTES
    assert all(f.identity == f.name and f.value and not f.question and not f.answer for f in facts)
    assert all("@example." in fact.value for fact in facts if fact.attribute == "email")


def test_no_name_is_part_of_another_or_holds_a_value():
    facts = generate(1000, 9, languages=LANGUAGES).facts
    names = {fact.name.casefold() for fact in facts}
    everyone = "\n".join(names)
    assert len(names) == 1000
    assert all(len(name.split()) == 2 and everyone.count(name) == 1 for name in names)
    assert not set(words(everyone)) & {fact.value.casefold() for fact in facts}


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_first_attributes_are_single_words_from_large_pools(language):
    facts = generate(500, languages=[language]).facts
    for attribute in ("birthplace", "occupation", "birth_year"):
        values = {fact.value for fact in facts if fact.attribute == attribute}
        assert len(values) >= 40
        assert all(len(words(value)) == 1 for value in values)


def test_entity_level_gives_exact_counts_and_one_role_per_identity():
    generated = generate(11, shares=(0.6, 0.25, 0.15))  # 6.6, 2.75 and 1.65 identities
    assert generated.role_counts() == {"retain": 18, "forget": 9, "unseen": 6}
    assert len({(fact.identity, fact.role) for fact in generated.facts}) == 11
    assert generate(10, 1, shares=(0.9, 0.1, 0)).role_counts() == {"retain": 9, "forget": 1}


def test_instance_level_spreads_roles_over_identities_and_attributes():
    facts = generate(300, level="instance").facts
    assert len({(fact.identity, fact.role) for fact in facts}) == 900
    cells = Counter((fact.attribute, fact.role) for fact in facts)
    assert len(cells) == 9
    assert all(70 < count < 130 for count in cells.values())


def test_roles_and_content_do_not_depend_on_each_other():
    assert content(generate(20)) == content(generate(20, level="instance", shares=(0.8, 0.1, 0.1)))
    english, german = generate(20), generate(20, languages=["de"])
    assert [fact.role for fact in english.facts] == [fact.role for fact in german.facts]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"identities": 0}, "at least 1"),
        ({"identities": 2}, "unseen would be empty"),
        ({"facts_per_identity": 21}, "1 to 20"),
        ({"languages": ["nl"]}, "en, de, es, fr, it"),
        ({"languages": []}, "one or more"),
        ({"level": "fact"}, "entity or instance"),
        ({"shares": (1, -1, 1)}, "none negative"),
        ({"shares": (0, 0, 0)}, "not all zero"),
    ],
)
def test_mistakes_name_their_remedy(settings, message):
    with pytest.raises(UserError, match=message):
        generate(**{"identities": 9} | settings)
