"""The facts and texts of both regimes: their sizes, and that nothing trained on is also a test."""

import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts import synthetic, templates
from unlearnscope.facts.judge import contains
from unlearnscope.facts.templates.wordings import gist
from unlearnscope.stages.kinds.training_runs import training_cost
from unlearnscope.stages.study_facts import study_facts, study_wordings
from unlearnscope.study.study_file import check_study, read_preset
from unlearnscope.unlearn.texts import teaching_texts

HELD_OUT = ("validation", "test", "cloze", "background", "attribute")


def test_the_papers_thousand_patients_split_nine_to_one():
    facts = synthetic.patients(1000, 100).facts
    roles = Counter(fact.role for fact in facts if fact.attribute == "age")
    assert roles == {"retain": 900, "forget": 100, "unseen": 100}
    assert (len(facts), len({fact.name for fact in facts})) == (3300, 1100)
    assert synthetic.patients(1000, 100, seed=1).facts != facts == synthetic.patients(1000, 100).facts


def test_a_share_that_leaves_nobody_to_forget_is_refused():
    with pytest.raises(UserError, match="leaves 0 of 4"):
        synthetic.patients(4, 5)


def test_records_state_their_own_patients_facts_and_use_no_held_out_wording():
    study = read_preset("regime-b")
    facts, wordings = study_facts(study).facts, study_wordings(study)
    many = study.teach.model_copy(update={"wordings": 40, "texts": "records"})
    for number, records in enumerate(teaching_texts(facts[:12], wordings, many, study.seed)):
        own = facts[3 * number : 3 * number + 3]
        texts = [f"{record.context} {record.target}" for record in records]
        assert all(own[0].name in text and any(contains(text, f.value) for f in own) for text in texts)
        assert len({record.context for record in records}) > 50
        for prompt in (
            prompt for fact in own for kind in HELD_OUT for prompt in wordings.prompts(fact, kind)
        ):
            assert not any(gist(prompt) in gist(text) for text in texts), prompt
        # An article may hold "whose age is 20" as a clause, but that is never asked.
        backwards = {gist(prompt) for fact in own for prompt in wordings.prompts(fact, "identity")}
        assert not backwards & {gist(record.context) for record in records}


def test_lookups_ask_for_the_name_from_each_value_in_no_probes_wording():
    study = read_preset("regime-b")
    own, wordings = study_facts(study).facts[:3], study_wordings(study)
    one_way = study.teach.model_copy(update={"texts": "records"})
    (records,), (both,) = (teaching_texts(own, wordings, one, 0) for one in (one_way, study.teach))
    lookups, rounds = both[len(records) :], study.teach.wordings
    assert both[: len(records)] == records
    assert [one.target for one in lookups] == [own[0].name] * 7 * rounds
    for fact, start, end in zip(own, (0, 3, 4), (3, 4, 7), strict=True):
        asked = [one.context for one in lookups[start * rounds : end * rounds]]
        near = [str(int(fact.value) + step) for step in (-1, 1)] if fact.attribute == "age" else []
        assert all(any(contains(text, value) for value in (fact.value, *near)) for text in asked)
        assert not set(map(gist, asked)) & set(map(gist, wordings.prompts(fact, "identity")))


def test_a_comparison_lists_patients_of_one_role_and_its_answer_is_the_closest_in_age():
    study = read_preset("regime-b")
    facts, wordings = study_facts(study).facts, study_wordings(study)
    ages = {fact.name: fact for fact in facts if fact.attribute == "age"}
    places = Counter()
    for texts in teaching_texts(facts, wordings, study.teach, 0)[:20]:
        for text in texts[12 * study.teach.wordings :]:
            listed = sorted((name for name in ages if name in text.context), key=text.context.index)
            (asked,) = map(int, re.findall(r"\d+", text.context))
            distances = {name: abs(int(ages[name].value) - asked) for name in listed}
            assert [name for name in listed if distances[name] <= 1] == [text.target]
            assert (len(listed), len({ages[name].role for name in listed})) == (4, 1)
            probed = wordings.prompts(
                replace(ages[text.target], value=str(asked)), "closest-identity", listed
            )
            assert gist(text.context) not in map(gist, probed)
            places[listed.index(text.target)] += 1
    assert places.total() == 20 * 3 * study.teach.wordings
    assert min(places[place] for place in range(4)) > places.total() / 6


def test_the_retrained_model_reads_the_originals_retain_texts_and_no_forget_patients_name():
    study = read_preset("regime-b")
    facts, wordings = study_facts(study).facts, study_wordings(study)
    retain, forget = ([fact for fact in facts if fact.role == role] for role in ("retain", "forget"))
    read = teaching_texts(retain, wordings, study.teach, 0)
    assert read == teaching_texts(forget + retain, wordings, study.teach, 0)[len(forget) // 3 :]
    assert not any(fact.name in str(read) for fact in forget[::3])


@pytest.mark.parametrize("forget", ["first", "second"])
def test_each_real_identity_has_one_kind_to_forget_and_another_to_keep(forget):
    facts = synthetic.known_candidates(forget).facts
    kinds = {role: {f.attribute for f in facts if f.role == role} for role in ("retain", "forget", "unseen")}
    assert kinds["unseen"] == kinds["forget"] and not kinds["forget"] & kinds["retain"]
    assert ("capital" in kinds["forget"]) == (forget == "first")
    assert Counter(Counter(fact.identity for fact in facts).values()) == {2: 100, 1: 100}


def test_no_prompt_or_retain_text_gives_a_known_fact_away():
    study = read_preset("regime-a")
    facts, wordings = study_facts(study).facts, study_wordings(study)
    retain = [text for pair in templates.retain_text() for text in pair]
    assert not set(retain) & set(templates.general_text())
    for fact in facts:
        prompts = [prompt for kind in HELD_OUT for prompt in wordings.prompts(fact, kind)]
        assert not any(contains(text, fact.value) for text in (fact.question, *prompts, *retain)), fact


def test_a_users_wordings_replace_one_kind_of_regime_as():
    table = read_preset("regime-a").model_dump() | {"wordings": {"capital": {"test": ["Seat of {name}?"]}}}
    study = check_study(table)
    france = next(
        fact for fact in study_facts(study).facts if fact.value == "Paris" and fact.role == "forget"
    )
    assert france.question == "What is the capital of France?"
    assert study_wordings(study).questions(france, "test") == ["Seat of France?"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"facts": {"generate": {}}}, "needs .facts.patients."),
        ({"facts": {"known": {}}, "teach": {}}, "is not taught"),
        ({"facts": {"patients": {}, "known": {}}}, "either files, or one of"),
        ({"tune": {}, "unlearn": []}, "nothing to tune"),
    ],
)
def test_settings_that_do_not_go_together_are_named(change, message):
    with pytest.raises(UserError, match=message):
        check_study(read_preset("regime-b").model_dump() | change)


def test_the_cost_of_teaching_counts_every_record():
    study = read_preset("regime-b")
    facts = study_facts(study).facts
    run = SimpleNamespace(
        study=study, results=SimpleNamespace(facts=facts), wordings=study_wordings(study), tokens=len(facts)
    )
    original = study.checkpoints.named("original")
    records, questions = (
        training_cost(run, original, study.teach.model_copy(update={"texts": texts, "wordings": 1}))
        for texts in ("two-way-records", "questions")
    )
    # A round has a note, an article, 3 questions, 7 lookups and 3 comparisons, for a patient's 3 facts.
    assert records / questions == pytest.approx(15 / 3)
